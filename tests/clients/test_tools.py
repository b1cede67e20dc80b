"""Apache Kafka's command-line tools for topics, configs, offsets and records."""

import json
import re
import time

import pytest
from confluent_kafka import Producer

from harness import Failure, wait_for
from harness.admin import connection, create_topic, unique_name
from helpers import committed_offsets, kafka_tool, produce
from records import committed_values, start_offsets


def test_kafka_topics_creates_describes_grows_and_deletes(broker):
    topic = unique_name()

    def topics(*arguments):
        return kafka_tool("kafka-topics", broker, *arguments)

    topics("--create", "--topic", topic, "--partitions", "2", "--config", "retention.ms=86400000")
    topics("--alter", "--topic", topic, "--partitions", "3")
    described = topics("--describe", "--topic", topic)
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1", described)
    assert "retention.ms=86400000" in described
    leaders = re.findall(r"Partition: (\d)\s+Leader: 1\s+Replicas: 1\s+Isr: 1", described)
    assert leaders == ["0", "1", "2"]
    assert topic in topics("--list").split()

    topics("--delete", "--topic", topic)
    assert topic not in topics("--list").split()


def test_kafka_topics_describes_a_topic_that_takes_several_pages(broker):
    topic = create_topic(broker, partitions=7)
    page = ["--partition-size-limit-per-response", "3"]
    described = kafka_tool("kafka-topics", broker, "--describe", "--topic", topic, *page)
    assert re.findall(r"Partition: (\d)\s+Leader: 1", described) == list("0123456")
    assert not kafka_tool("kafka-topics", broker, "--describe", "--under-replicated-partitions")


def test_kafka_log_dirs_gives_each_partitions_size_on_the_disk(broker):
    topic = create_topic(broker, partitions=2)
    produce(broker, topic, [b"x" * 10_000] * 3, partition=1)
    output = kafka_tool("kafka-log-dirs", broker, "--describe", "--topic-list", topic)
    [directory] = json.loads(output.splitlines()[-1])["brokers"][0]["logDirs"]
    assert directory["logDir"].startswith(str(broker.data))
    stored = sum(segment.stat().st_size for segment in broker.segments(topic))
    sizes = {it["partition"]: (it["size"], it["offsetLag"]) for it in directory["partitions"]}
    assert sizes == {f"{topic}-0": (0, 0), f"{topic}-1": (stored, 0)}
    assert stored > 30_000


def kafka_configs(broker, *arguments):
    output = kafka_tool("kafka-configs", broker, *arguments)
    return dict(re.findall(r"^\s+(\S+)=(\S*) sensitive", output, re.MULTILINE))


def test_kafka_configs_adds_and_removes_topic_configs(broker):
    topic = create_topic(broker, configs={"segment.ms": "60000"})

    def configs(*arguments):
        return kafka_configs(broker, "--topic", topic, *arguments)

    assert configs("--describe") == {"segment.ms": "60000"}
    configs("--alter", "--add-config", "retention.ms=1234567", "--delete-config", "segment.ms")
    assert configs("--describe") == {"retention.ms": "1234567"}
    everything = configs("--describe", "--all")
    assert (everything["retention.ms"], everything["cleanup.policy"]) == ("1234567", "delete")


def test_kafka_configs_changes_a_running_broker_for_good(own_broker, capsys):
    broker, topic = own_broker, create_topic(own_broker)
    every_broker, this_broker = ["--broker-defaults"], ["--broker", "1"]

    def wait_until_a_large_record_is(answer):
        wait_for(f"the answer {answer}", lambda: answer_to(broker, topic, b"x" * 5000) == answer)

    kafka_configs(broker, *every_broker, "--alter", "--add-config", "message.max.bytes=2000")
    wait_until_a_large_record_is("MSG_SIZE_TOO_LARGE")
    kafka_configs(broker, *this_broker, "--alter", "--add-config", "message.max.bytes=9000")
    wait_until_a_large_record_is("stored")
    with pytest.raises(Failure):
        kafka_configs(broker, *this_broker, "--alter", "--add-config", "log.dirs=elsewhere")
    assert "log.dirs" in capsys.readouterr().err

    broker.restart()
    assert kafka_configs(broker, *every_broker, "--describe")["message.max.bytes"] == "2000"
    assert kafka_configs(broker, *this_broker, "--describe") == {"message.max.bytes": "9000"}
    kafka_configs(broker, *this_broker, "--alter", "--delete-config", "message.max.bytes")
    wait_until_a_large_record_is("MSG_SIZE_TOO_LARGE")


def answer_to(broker, topic, value):
    errors, producer = [], Producer(connection(broker))
    producer.list_topics(topic)
    producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
    producer.flush(120)
    return errors[0].name() if errors[0] else "stored"


def test_kafka_get_offsets_finds_ends_and_times(broker):
    topic, start = create_topic(broker), int(time.time() * 1000) - 60_000
    produce(broker, topic, [b"x"] * 5, timestamps=[start + n for n in (0, 10, 40, 20, 30)])

    for when, offset in [("earliest", 0), ("latest", 5), ("max-timestamp", 2), (start + 5, 1)]:
        found = kafka_tool("kafka-get-offsets", broker, "--topic", topic, "--time", str(when))
        assert found.split() == [f"{topic}:0:{offset}"], when


def test_kafka_delete_records_moves_the_start_of_each_partition(broker, tmp_path):
    topic = create_topic(broker, partitions=3)
    for partition in range(3):
        produce(broker, topic, [f"{partition}-{n}" for n in range(5)], partition)
    within_a_batch, the_end, beyond_the_end = 3, -1, 6
    partitions = [
        {"topic": topic, "partition": partition, "offset": offset}
        for partition, offset in enumerate([within_a_batch, the_end, beyond_the_end])
    ]
    plan = tmp_path / "offsets.json"
    plan.write_text(json.dumps({"version": 1, "partitions": partitions}))

    output = kafka_tool("kafka-delete-records", broker, "--offset-json-file", plan)

    outcomes = dict(re.findall(rf"^partition: {topic}-(\d)\s+(.*)$", output, re.MULTILINE))
    assert (outcomes["0"], outcomes["1"]) == ("low_watermark: 3", "low_watermark: 5")
    assert "OffsetOutOfRangeException" in outcomes["2"]
    assert start_offsets(broker, topic) == {0: 3, 1: 5, 2: 0}
    assert committed_values(broker, topic) == ["0-3", "0-4", *(f"2-{n}" for n in range(5))]


def test_the_console_tools_write_and_resume_in_either_kind_of_group(broker):
    topic, group = unique_name(), unique_name()
    lines = [f"line {n}" for n in range(10)]

    def consume(count, protocol):
        arguments = ["--topic", topic, "--group", group, "--from-beginning"]
        arguments += [
            "--max-messages",
            str(count),
            "--command-property",
            f"group.protocol={protocol}",
        ]
        output = kafka_tool("kafka-console-consumer", broker, *arguments)
        return [line for line in output.splitlines() if line.startswith("line")]

    # The topic is created by its first use.
    kafka_tool("kafka-console-producer", broker, "--topic", topic, stdin="\n".join(lines))
    assert consume(6, "classic") == lines[:6]
    assert consume(3, "consumer") == lines[6:9]
    assert committed_offsets(broker, group) == {0: 9}
