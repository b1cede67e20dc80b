"""`kafka-dump-log` on the broker's own files."""

import random
import re
import subprocess
import time

from confluent_kafka import Producer

from harness import TOOLS, wait_for
from harness.admin import connection, create_topic
from helpers import CODECS, MIB, produce
from records import Transactions, read_to_end, stable_offsets


def dump_log(files, *flags, gaps=""):
    """The tool reports most faults on standard error, and exits with 0 all the same."""
    command = [TOOLS / "bin/kafka-dump-log", "--files", ",".join(map(str, files)), *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    # Release 4.4 says this of sound segments, Kafka's own included.
    false_alarm = r"Non-consecutive offsets in .*\n(  -1 is followed by \d+\n)+"
    assert (done.returncode, re.sub(false_alarm, "", done.stderr)) == (0, gaps)
    return done.stdout


def test_it_reads_segments_and_indexes(broker):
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


def test_it_reads_markers_and_the_index_of_aborted_transactions(broker):
    topic = create_topic(broker, configs={"segment.bytes": str(MIB)})
    writer = Transactions(broker, topic)
    writer.commit("0", "1")
    writer.abort("3", "4")
    writer.commit("6")
    writer.abort("8")
    wait_for("the last marker", lambda: stable_offsets(broker, topic) == {0: 10})
    produce(broker, topic, [b"x" * 600_000] * 2)
    closed, _ = broker.segments(topic)

    dump = dump_log([closed], "--deep-iteration")
    assert set(re.findall(r"isvalid: (\w+)", dump)) == {"true"}
    markers = re.findall(
        r"^\| offset: (\d+) .* endTxnMarker: (\w+) coordinatorEpoch: \d", dump, re.M
    )
    assert markers == [("2", "COMMIT"), ("5", "ABORT"), ("7", "COMMIT"), ("9", "ABORT")]
    [producer] = set(re.findall(r"producerId: (\d+) .* isTransactional: true", dump))

    index = dump_log([closed.with_suffix(".txnindex")])
    fields = r"producerId: (\d+) firstOffset: (\d+) lastOffset: (\d+) lastStableOffset: (\d+)"
    assert re.findall(fields, index) == [(producer, "3", "5", "6"), (producer, "8", "9", "10")]


def test_it_reads_a_compacted_segment(own_broker):
    broker = own_broker
    configs = {"segment.bytes": str(MIB), "min.cleanable.dirty.ratio": "0.01"}
    topic = create_topic(broker, configs={"cleanup.policy": "compact", **configs})
    producer = Producer(
        {**connection(broker), "enable.idempotence": True, "compression.type": "lz4"}
    )
    producer.list_topics(topic)
    for key, value in [("a", "1"), ("b", "1"), ("c", "1"), ("a", "2"), ("b", None), ("a", "3")]:
        producer.produce(topic, value and value * 100, key)
    # Two of these do not fit into one segment, so the first segment closes.
    for key in ("filler", "last"):
        assert producer.flush(120) == 0
        producer.produce(topic, random.Random(key).randbytes(600_000), key)
    assert producer.flush(120) == 0
    wait_for("compaction", lambda: len(read_to_end(broker, topic)) == 5)
    broker.stop()

    compacted = broker.segments(topic)[0]
    dump = dump_log([compacted], "--deep-iteration", gaps="  2 is followed by 4\n")
    assert set(re.findall(r"isvalid: (\w+)", dump)) == {"true"}
    kept = re.findall(r"^\| offset: (\d+) .* valueSize: (\S+)", dump, re.MULTILINE)
    assert kept == [("2", "100"), ("4", "-1"), ("5", "100"), ("6", "600000")]
