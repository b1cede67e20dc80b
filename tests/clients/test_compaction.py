"""Every client reads across what compaction leaves: gaps, and batches with holes in them."""

import time

import pytest
from confluent_kafka import Producer

from clients import names_with
from harness import wait_for
from harness.admin import connection, create_topic
from harness.process import PATIENCE_SECONDS
from helpers import stored_batches

pytestmark = pytest.mark.xdist_group("compacted")

# The keys of each batch, a line for each producer.
PRODUCERS = [
    ["ab"],  # emptied, at the start of the log
    ["ba"],  # emptied, right after another
    ["cd", "ce", "afgbh"],  # emptied, thinned at its start, thinned within and at its end
    ["cg"],  # emptied
    ["cghid", "i"],  # the last is a tombstone
]


@pytest.fixture(scope="module")
def compacted(broker):
    """A topic, and the records that remain of it."""
    configs = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1000"}
    topic, latest = create_topic(broker, configs=configs), {}

    def write(producer, keys, ts):
        for n, key in enumerate(keys):
            payload = None if keys == "i" else f"{key} of {keys} " * 20
            record = {"ts": ts + n, "key": key, "payload": payload}

            def remember(error, message, record=record):
                assert error is None
                latest[record["key"]] = {"offset": message.offset(), **record}

            producer.produce(topic, payload, key, on_delivery=remember, timestamp=ts + n)
        assert producer.flush(PATIENCE_SECONDS) == 0

    now = int(time.time() * 1000)
    settings = {"enable.idempotence": True, "compression.type": "gzip", "linger.ms": 60_000}
    for batches in PRODUCERS:
        producer = Producer({**connection(broker), **settings})
        producer.list_topics(topic)
        for keys in batches:
            write(producer, keys, now)
    write(producer, "z", now + 120_000)  # Its time makes Kafka close the segment.

    def thinned():
        try:
            batches = list(stored_batches(broker, topic))
        except FileNotFoundError:  # The cleaner is swapping files.
            return None
        return batches if sum(batch.records for batch in batches) == len(latest) else None

    batches = wait_for("compaction", thinned)
    shapes = [(batch.records, batch.offsets) for batch in batches if batch.records]
    assert shapes == [(1, 2), (3, 5), (4, 5), (1, 1), (1, 1)]
    return topic, sorted(latest.values(), key=lambda record: record["offset"])


def check_reading(broker, client, compacted, settings):
    topic, remaining = compacted
    records = client.read(broker, topic, remaining[-1]["offset"], settings)
    assert [{name: record[name] for name in remaining[0]} for record in records] == remaining


def test_a_client_reads_a_compacted_topic_to_its_end(broker, client, compacted):
    check_reading(broker, client, compacted, {})


# Kafka keeps the header of a producer's emptied batch, which stops three clients if it comes alone.
@pytest.mark.ottla_only
# kafka-go asks again and again for a compressed batch that has lost its last records.
@pytest.mark.parametrize("client", [it for it in names_with() if it != "kafka-go"], indirect=True)
def test_a_client_advances_when_each_fetch_brings_one_batch(broker, client, compacted):
    check_reading(broker, client, compacted, {"max.partition.fetch.bytes": 100})
