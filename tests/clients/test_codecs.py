"""Every client gets back exactly what was sent, with every codec."""

import time

import pytest

from clients import clients_with_each
from harness.admin import create_topic
from helpers import CODECS, stored_codecs

FIELDS = ["partition", "offset", "ts", "key", "payload", "headers"]
COUNT = 300
# A topic that is set to zstd is refused below Fetch version 10.
OLD_FETCHERS = {"kafka-python-2.0.2", "sarama-1.38"}


def sample_records():
    """Each is worth compressing on its own, or some clients would send it plain."""
    an_hour_ago = int(time.time() * 1000) - 3_600_000
    return [
        {
            "partition": 0,
            "offset": n,
            "ts": an_hour_ago + n * 7919 % 1000,  # out of order
            "key": None if n % 10 == 3 else f"key-{n}-" * 40,
            "payload": None if n % 10 == 7 else f"value-{n}-" * (40 + n),
            "headers": ["trace", "a", "trace", "b", "origin", "test"],
        }
        for n in range(COUNT)
    ]


def read(client, broker, topic):
    lines = client.read(broker, topic, COUNT - 1)
    return [{name: line[name] for name in FIELDS} for line in lines]


@clients_with_each("codec", CODECS)
def test_a_client_reads_back_what_it_wrote(broker, client, codec):
    topic, sent = create_topic(broker), sample_records()

    before = int(time.time() * 1000)
    client.produce(broker, topic, sent, codec)
    after = int(time.time() * 1000)
    received = read(client, broker, topic)

    assert stored_codecs(broker, topic) == {codec}
    if not client.sets_timestamps:
        assert all(before <= record["ts"] <= after for record in received)
        sent = [{**ours, "ts": theirs["ts"]} for ours, theirs in zip(sent, received, strict=True)]
    assert received == sent


@pytest.mark.parametrize(
    ("sent_as", "stored_as"),
    [("none", "gzip"), ("gzip", "snappy"), ("snappy", "lz4"), ("lz4", "zstd"), ("zstd", "none")],
)
def test_every_client_reads_what_the_broker_recompressed(broker, clients, sent_as, stored_as):
    setting = "uncompressed" if stored_as == "none" else stored_as
    topic, sent = create_topic(broker, configs={"compression.type": setting}), sample_records()

    clients["confluent-kafka"].produce(broker, topic, sent, sent_as)

    assert stored_codecs(broker, topic) == {stored_as}
    for name, client in clients.items():
        if stored_as not in client.lacks and not (stored_as == "zstd" and name in OLD_FETCHERS):
            assert read(client, broker, topic) == sent, name
