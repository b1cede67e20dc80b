"""A group is rolled to the consumer protocol and back while it works, and follows a pattern."""

from contextlib import ExitStack

import pytest

from harness import wait_for
from harness.admin import create_topic
from helpers import group_protocol, produce
from test_groups import Group


@pytest.mark.parametrize("client", ["java", "confluent-kafka"], indirect=True)
def test_a_group_changes_its_protocol_member_by_member(broker, clients, client, tmp_path):
    with ExitStack() as running:
        group = Group(broker, client, tmp_path, running)

        def check(protocol, *members):
            group.protocol = protocol
            group.check_that_work_is_shared_by(*members)

        cooperative = group.join("cooperative")
        group.wait_until_shared_by(cooperative)
        if client is clients["confluent-kafka"]:
            # From its second rebalance on, librdkafka puts data of its own in assignments.
            passer_by = group.join("cooperative")
            group.wait_until_shared_by(cooperative, passer_by)
            passer_by.stop()
        check("classic", cooperative)
        earlier = len(cooperative.revoked())
        new = group.join("consumer")
        check("consumer", cooperative, new)
        assert sorted(cooperative.revoked()[earlier:]) == sorted(new.partitions())

        cooperative.stop()
        group.wait_until_shared_by(new)
        eager = group.join("eager")
        check("consumer", new, eager)
        new.stop()
        check("classic", eager)

        def received():
            return cooperative.received() + new.received() + eager.received()

        # Each of the four checks wrote 100 records, and no handover repeated one.
        wait_for("the records", lambda: len(set(received())) == 400)
        assert len(received()) == 400


def test_the_broker_matches_a_real_clients_pattern(broker, clients, tmp_path):
    topic = create_topic(broker, 1)
    produce(broker, topic, [b"work"])
    pattern, log = f"^{topic}.*", tmp_path / "member.log"
    client = clients["confluent-kafka"]
    with client.join(broker, pattern, log, {"group.id": topic}, "consumer") as member:
        wait_for("the record", lambda: member.received() == [(0, 0)])
        assert group_protocol(broker, topic) == "consumer"
