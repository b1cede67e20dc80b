"""Members of a group share a topic, hand it over, and go on from their committed offsets."""

from contextlib import ExitStack

import pytest

from clients import NAMES
from harness import wait_for
from harness.admin import create_topic, end_offsets
from helpers import committed_offsets, produce

PARTITIONS = {0, 1, 2, 3}

# kafka-python 2.0.2 has neither cooperative rebalancing nor static members.
recent_clients = pytest.mark.parametrize(
    "client", [name for name in NAMES if name != "kafka-python-2.0.2"], indirect=True
)


class Group:
    """One topic, and the group of the same name that reads it."""

    def __init__(self, broker, client, directory, members):
        self.broker, self.client, self.directory, self.members = broker, client, directory, members
        self.topic = create_topic(broker, len(PARTITIONS))
        self.joined = 0

    def join(self, assignor, instance=None):
        settings = {"partition.assignment.strategy": assignor}
        if instance:
            settings["group.instance.id"] = instance
        self.joined += 1
        log = self.directory / f"member-{self.joined}.log"
        member = self.client.join(self.broker, self.topic, log, settings)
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


def test_eager_members_share_work_and_resume_after_a_restart(broker, client, group):
    first, second = group.join(client.eager), group.join(client.eager)
    group.check_that_work_is_shared_by(first, second)
    second.stop()
    group.check_that_work_is_shared_by(first)
    first.stop()

    unread = group.write()
    broker.restart()

    check_received(group.join(client.eager), unread)


@recent_clients
def test_a_cooperative_member_gives_up_only_what_moves(broker, client, group):
    first = group.join(client.cooperative)
    group.wait_until_shared_by(first)
    second = group.join(client.cooperative)
    group.check_that_work_is_shared_by(first, second)
    moved = sorted(second.partitions())
    second.stop()
    group.check_that_work_is_shared_by(first)
    assert sorted(first.revoked()) == moved
    first.stop()

    unread = group.write()
    broker.restart()

    check_received(group.join(client.cooperative), unread)


@recent_clients
def test_a_static_member_returns_without_a_rebalance(client, group):
    first = group.join(client.eager, instance="first")
    group.wait_until_shared_by(first)
    second = group.join(client.eager, instance="second")
    group.check_that_work_is_shared_by(first, second)
    revoked, share = first.revoked(), second.partitions()

    second.kill()
    unread = group.write()
    returned = group.join(client.eager, instance="second")

    check_received(returned, [place for place in unread if place[0] in share])
    group.wait_until_committed()
    assert returned.partitions() == share
    assert first.revoked() == revoked


def test_a_running_member_carries_on_when_the_broker_is_killed(broker, client, group):
    member = group.join(client.eager)
    group.check_that_work_is_shared_by(member)
    seen = len(member.received())

    broker.process.kill()
    broker.start()
    written = group.write()

    # If it must rejoin before it can commit, it reads the new records twice, but never the old.
    group.wait_until_committed()
    wait_for("the records", lambda: set(member.received()) >= set(written))
    assert set(member.received()[seen:]) == set(written)
