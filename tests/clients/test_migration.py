"""A group of Java consumers is rolled to the consumer protocol and back, while it works."""

from contextlib import ExitStack

from harness import wait_for
from test_groups import Group


def test_a_group_changes_its_protocol_member_by_member(broker, clients, tmp_path):
    with ExitStack() as running:
        group = Group(broker, clients["java"], tmp_path, running)

        def check(protocol, *members):
            group.protocol = protocol
            group.check_that_work_is_shared_by(*members)

        cooperative = group.join("cooperative")
        check("classic", cooperative)
        new = group.join("consumer")
        check("consumer", cooperative, new)
        assert sorted(cooperative.revoked()) == sorted(new.partitions())

        cooperative.stop()
        eager = group.join("eager")
        check("consumer", new, eager)
        new.stop()
        check("classic", eager)

        def received():
            return cooperative.received() + new.received() + eager.received()

        # Each of the four checks wrote 100 records, and no handover repeated one.
        wait_for("the records", lambda: len(set(received())) == 400)
        assert len(received()) == 400
