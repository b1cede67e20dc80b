"""Apache Kafka's command-line tools."""

import json
import random
import re
import subprocess
import time

from harness import TOOLS
from harness.admin import create_topic, unique_name
from helpers import (
    CODECS,
    MIB,
    committed_offsets,
    kafka_tool,
    produce,
)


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


def test_kafka_configs_adds_and_removes_topic_configs(broker):
    topic = create_topic(broker, configs={"segment.ms": "60000"})

    def configs(*arguments):
        output = kafka_tool("kafka-configs", broker, "--topic", topic, *arguments)
        return dict(re.findall(r"^\s+(\S+)=(\S*) sensitive", output, re.MULTILINE))

    assert configs("--describe") == {"segment.ms": "60000"}
    configs("--alter", "--add-config", "retention.ms=1234567", "--delete-config", "segment.ms")
    assert configs("--describe") == {"retention.ms": "1234567"}
    everything = configs("--describe", "--all")
    assert (everything["retention.ms"], everything["cleanup.policy"]) == ("1234567", "delete")


def test_kafka_get_offsets_finds_ends_and_times(broker):
    topic, start = create_topic(broker), int(time.time() * 1000) - 60_000
    produce(broker, topic, [b"x"] * 5, timestamps=[start + n for n in (0, 10, 40, 20, 30)])

    for when, offset in [("earliest", 0), ("latest", 5), ("max-timestamp", 2), (start + 5, 1)]:
        found = kafka_tool("kafka-get-offsets", broker, "--topic", topic, "--time", str(when))
        assert found.split() == [f"{topic}:0:{offset}"], when


def test_the_console_tools_and_kafka_consumer_groups(broker):
    topic, group = unique_name(), unique_name()
    lines = [f"line {n}" for n in range(10)]

    def consume(count):
        arguments = ["--topic", topic, "--group", group, "--from-beginning"]
        output = kafka_tool("kafka-console-consumer", broker, *arguments, "--max-messages", count)
        return [line for line in output.splitlines() if line.startswith("line")]

    def groups(*arguments):
        return kafka_tool("kafka-consumer-groups", broker, *arguments)

    # The topic is created by its first use.
    kafka_tool("kafka-console-producer", broker, "--topic", topic, stdin="\n".join(lines))
    assert consume("6") == lines[:6]

    assert group in groups("--list").split()
    offset_end_and_lag = rf"{group}\s+{topic}\s+0\s+6\s+10\s+4\s"
    assert re.search(offset_end_and_lag, groups("--describe", "--group", group))
    groups("--reset-offsets", "--group", group, "--topic", topic, "--to-offset", "3", "--execute")
    assert committed_offsets(broker, group) == {0: 3}
    assert consume("7") == lines[3:]


def dump_log(files, *flags):
    """The tool reports most faults on standard error, and exits with 0 all the same."""
    command = [TOOLS / "bin/kafka-dump-log", "--files", ",".join(map(str, files)), *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    # Release 4.4 says this of sound segments, Kafka's own included.
    false_alarm = r"Non-consecutive offsets in .*\n(  -1 is followed by \d+\n)+"
    assert (done.returncode, re.sub(false_alarm, "", done.stderr)) == (0, "")
    return done.stdout


def test_kafka_dump_log_reads_segments_and_indexes(broker):
    topic = create_topic(broker, configs={"segment.bytes": str(MIB)})
    generator, start = random.Random(1), int(time.time() * 1000) - 60_000
    values = []
    for codec in CODECS:
        fresh = [generator.randbytes(1000).hex().encode() for _ in range(500)]
        times = [start + len(values) + n for n in range(len(fresh))]
        settings = {"compression.type": codec, "batch.num.messages": 20}
        produce(broker, topic, fresh, settings=settings, timestamps=times)
        values += fresh
    segments = broker.segments(topic)
    closed = segments[:-1]
    assert len(closed) >= 2

    dump = dump_log(segments, "--deep-iteration", "--print-data-log")
    assert set(re.findall(r"isvalid: (\w+)", dump)) == {"true"}
    assert set(re.findall(r"compresscodec: (\w+)", dump)) == set(CODECS)
    assert "invalid bytes" not in dump
    records = re.findall(r"^\| offset: (\d+) CreateTime: (\d+) .* payload: (\w+)$", dump, re.M)
    assert records == [(str(n), str(start + n), value.decode()) for n, value in enumerate(values)]

    indexes = [path.with_suffix(suffix) for path in closed for suffix in (".index", ".timeindex")]
    assert dump_log(indexes, "--index-sanity-check").count("passed sanity check") == len(indexes)
    # Dumping an index also verifies each entry against the segment.
    for listing in dump_log(indexes).split("Dumping ")[1:]:
        entries = re.findall(
            r"^(?:offset: \d+ position|timestamp: \d+ offset): \d+$", listing, re.M
        )
        assert len(entries) > 1, listing
