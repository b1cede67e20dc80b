"""Kafka's tools and a consumer group, on a broker with three volumes."""

import json
import random
import re

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from harness import Ottla, wait_for
from harness.admin import connection, create_topic, placement
from helpers import committed_offsets, kafka_tool, produce, read_all

pytestmark = pytest.mark.ottla_only


@pytest.fixture
def broker(tmp_path):
    with Ottla(tmp_path, {"group.initial.rebalance.delay.ms": 0}, volumes=3) as broker:
        yield broker


def reassign(broker, *arguments, plan=None):
    if plan:
        file = broker.directory / "plan.json"
        file.write_text(json.dumps(plan))
        arguments += ("--reassignment-json-file", file)
    return kafka_tool("kafka-reassign-partitions", broker, *arguments)


def throttles(broker, kind, name):
    """Those that are set."""
    admin, resource = AdminClient(connection(broker)), ConfigResource(kind, name)
    configs = admin.describe_configs([resource])[resource].result().values()
    return {it.name: it.value for it in configs if "throttled" in it.name and not it.is_default}


def await_replicas(broker, topic, partition, replicas):
    def has_settled():
        now = placement(broker, topic, partition)
        return (now.replicas, now.in_sync) == (replicas, sorted(replicas))

    wait_for(f"partition {partition} to be in sync on {replicas}", has_settled)


def test_kafka_reassign_partitions_carries_out_its_own_plan_and_rolls_it_back(broker):
    topic = create_topic(broker, replicas=[[1, 2], [2, 1]])
    values = [b"%d" % number * 1000 for number in range(100)]
    produce(broker, topic, values)
    topics = broker.directory / "topics.json"
    topics.write_text(json.dumps({"version": 1, "topics": [{"topic": topic}]}))
    output = reassign(
        broker, "--generate", "--topics-to-move-json-file", topics, "--broker-list", "2,3"
    )
    present, proposed = (json.loads(line) for line in output.splitlines() if line.startswith("{"))

    def execute(plan, *arguments):
        assert "Successfully started" in reassign(broker, "--execute", *arguments, plan=plan)
        for it in plan["partitions"]:
            await_replicas(broker, topic, it["partition"], it["replicas"])
        assert list(read_all(broker, topic)) == values

    execute(proposed, "--throttle", "10000000")
    assert throttles(broker, "broker", "3")["follower.replication.throttled.rate"] == "10000000"
    assert reassign(broker, "--verify", plan=proposed).count("is completed") == 2
    assert throttles(broker, "broker", "3") == throttles(broker, "topic", topic) == {}

    output = kafka_tool("kafka-log-dirs", broker, "--describe", "--topic-list", topic)
    sizes = {
        (it["broker"], directory["logDir"]): sorted(it["size"] for it in directory["partitions"])
        for it in json.loads(output.splitlines()[-1])["brokers"]
        for directory in it["logDirs"]
    }
    stored = sum(segment.stat().st_size for segment in broker.segments(topic, volume=3))
    assert sizes == {
        (volume, str(broker.data / f"volume-{volume}")): expected
        for volume, expected in [(1, []), (2, [0, stored]), (3, [0, stored])]
    }

    # This plan names each replica's directory.
    assert str(broker.data / "volume-1") in present["partitions"][0]["log_dirs"]
    execute(present)


def test_kafka_reassign_partitions_lists_and_cancels_a_throttled_move(broker):
    topic, dice = create_topic(broker, replicas=[[1, 2]]), random.Random(1)
    values = [dice.randbytes(400_000) for _ in range(30)]
    produce(broker, topic, values)
    plan = {"version": 1, "partitions": [{"topic": topic, "partition": 0, "replicas": [3, 2]}]}

    reassign(broker, "--execute", "--throttle", "1", plan=plan)
    listing = rf"{topic}-0: replicas: [123,]{{5}}\. adding: 3\. removing: 1\."
    assert re.search(listing, reassign(broker, "--list"))
    assert "Successfully cancelled" in reassign(broker, "--cancel", plan=plan)
    assert placement(broker, topic) == (1, [1, 2], [1, 2])
    assert throttles(broker, "broker", "1") == throttles(broker, "topic", topic) == {}
    assert list(read_all(broker, topic)) == values


def test_kafka_topics_shows_a_missing_replica_and_kafka_leader_election_restores_it(broker):
    topic = create_topic(broker, replicas=[[1, 2], [2, 3]])
    broker.volume("offline", 1)
    produce(broker, topic, [b"while 1 was away"])
    described = kafka_tool("kafka-topics", broker, "--describe", "--under-replicated-partitions")
    shown = r"Partition: (\d)\s+Leader: (\d)\s+Replicas: (\S+)\s+Isr: (\S+)"
    assert re.findall(shown, described) == [("0", "2", "1,2", "2")]

    broker.volume("online", 1)
    await_replicas(broker, topic, 0, [1, 2])
    assert placement(broker, topic).leader == 2
    arguments = ["--election-type", "preferred", "--all-topic-partitions"]
    elected = kafka_tool("kafka-leader-election", broker, *arguments)
    assert f"Successfully completed leader election (PREFERRED) for partitions {topic}-0" in elected
    assert placement(broker, topic).leader == 1
    assert list(read_all(broker, topic)) == [b"while 1 was away"]


def test_a_group_goes_on_when_its_coordinators_volume_goes_offline(broker, clients, tmp_path):
    topic = create_topic(broker, replicas=[[1, 2, 3], [2, 3, 1]])
    written = []

    def describe():
        admin = AdminClient(connection(broker))
        return admin.describe_consumer_groups([topic])[topic].result()

    def write_and_await_commits():
        for partition in (0, 1):
            offsets = produce(broker, topic, [b"work"] * 25, partition)
            written.extend((partition, offset) for offset in offsets)
        ends = dict.fromkeys((0, 1), len(written) // 2)
        wait_for("the commits", lambda: committed_offsets(broker, topic) == ends)

    with clients["confluent-kafka"].join(broker, topic, tmp_path / "member.log", {}) as member:
        write_and_await_commits()
        before = describe()
        broker.volume("offline", before.coordinator.id)
        write_and_await_commits()
        after = describe()
        assert after.coordinator.id != before.coordinator.id
        assert [it.member_id for it in after.members] == [it.member_id for it in before.members]
        assert sorted(member.received()) == sorted(written)
