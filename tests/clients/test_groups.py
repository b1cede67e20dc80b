"""Members of a group share a topic, hand it over, and go on from their committed offsets."""

from contextlib import ExitStack

import pytest

from clients import clients_with_each
from harness import wait_for
from harness.admin import create_topic, end_offsets
from helpers import committed_offsets, group_protocol, produce

PARTITIONS = {0, 1, 2, 3}


class Group:
    """One topic, and the group of the same name that reads it."""

    def __init__(self, broker, client, directory, members):
        self.broker, self.client, self.directory, self.members = broker, client, directory, members
        self.topic = create_topic(broker, len(PARTITIONS))
        self.joined, self.protocol = 0, None

    def join(self, protocol, instance=None):
        settings = {"group.instance.id": instance} if instance else {}
        self.joined += 1
        self.protocol = "consumer" if protocol == "consumer" else "classic"
        log = self.directory / f"member-{self.joined}.log"
        member = self.client.join(self.broker, self.topic, log, settings, protocol)
        self.members.enter_context(member)
        return member

    def write(self):
        """Adds records to every partition, and returns where they went."""
        return [
            (partition, offset)
            for partition in sorted(PARTITIONS)
            for offset in produce(self.broker, self.topic, [b"work"] * 25, partition)
        ]

    def wait_until_shared_by(self, *members):
        def shared():
            for member in members:
                member.check_running()
            shares = [member.partitions() for member in members]
            even = all(len(share) == len(PARTITIONS) // len(members) for share in shares)
            return even and set().union(*shares) == PARTITIONS

        wait_for("an even assignment", shared)
        # Some clients fall back to the classic protocol without a word.
        assert group_protocol(self.broker, self.topic) == self.protocol

    def wait_until_committed(self):
        end = end_offsets(self.broker, self.topic)
        wait_for("the commits", lambda: committed_offsets(self.broker, self.topic) == end)

    def check_that_work_is_shared_by(self, *members):
        """New records reach the owner of their partition, once and in order, and nobody else."""
        self.wait_until_shared_by(*members)
        seen_before = [len(member.received()) for member in members]
        written = self.write()
        self.wait_until_committed()
        for member, seen in zip(members, seen_before, strict=True):
            owned = member.partitions()
            check_received(member, [place for place in written if place[0] in owned], seen)


def check_received(member, expected, skip=0):
    wait_for("the records", lambda: len(member.received()) - skip >= len(expected))
    assert sorted(member.received()[skip:], key=lambda place: place[0]) == expected


@pytest.fixture
def group(broker, client, tmp_path):
    with ExitStack() as members:
        yield Group(broker, client, tmp_path, members)
    for log in sorted(tmp_path.glob("member-*.log")):  # pytest shows this if the test failed
        events = [line for line in log.read_text().splitlines() if '"offset"' not in line]
        print(log.name, *events[-20:], sep="\n")


def test_eager_members_share_work_and_resume_after_a_restart(broker, group):
    first, second = group.join("eager"), group.join("eager")
    group.check_that_work_is_shared_by(first, second)
    second.stop()
    group.check_that_work_is_shared_by(first)
    first.stop()

    unread = group.write()
    broker.restart()

    check_received(group.join("eager"), unread)


@clients_with_each("protocol", ["cooperative", "consumer"])
def test_an_incremental_member_gives_up_only_what_moves(broker, group, protocol):
    first = group.join(protocol)
    group.wait_until_shared_by(first)
    second = group.join(protocol)
    group.check_that_work_is_shared_by(first, second)
    moved = sorted(second.partitions())
    second.stop()
    group.check_that_work_is_shared_by(first)
    assert sorted(first.revoked()) == moved
    first.stop()

    unread = group.write()
    broker.restart()

    check_received(group.join(protocol), unread)


# franz-go does not name its instance when it leaves, so on Kafka too its successor is kept out.
@clients_with_each("protocol", ["eager", "consumer"], "static", but=[("franz-go", "consumer")])
def test_a_static_member_returns_without_a_rebalance(group, protocol):
    first = group.join(protocol, instance="first")
    group.wait_until_shared_by(first)
    second = group.join(protocol, instance="second")
    group.check_that_work_is_shared_by(first, second)
    revoked, share = first.revoked(), second.partitions()

    # The new protocol keeps an instance id for a member that has not said that it is away.
    second.stop() if protocol == "consumer" else second.kill()
    unread = group.write()
    returned = group.join(protocol, instance="second")

    check_received(returned, [place for place in unread if place[0] in share])
    group.wait_until_committed()
    assert returned.partitions() == share
    assert first.revoked() == revoked


@clients_with_each("protocol", ["eager", "consumer"])
def test_a_running_member_carries_on_when_the_broker_is_killed(broker, group, protocol):
    member = group.join(protocol)
    group.check_that_work_is_shared_by(member)
    seen = len(member.received())

    broker.process.kill()
    broker.start()
    written = group.write()

    # If it must rejoin before it can commit, it reads the new records twice, but never the old.
    group.wait_until_committed()
    wait_for("the records", lambda: set(member.received()) >= set(written))
    assert set(member.received()[seen:]) == set(written)
