"""A broker with something of everything that the dashboard shows, hostile text included."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode

from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import Ottla, wait_for
from harness.admin import connection
from harness.paths import REPOSITORY
from harness.process import PATIENCE_SECONDS
from helpers import CODECS, MIB, produce

SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "remote.log.manager.task.interval.ms": 300,
    "log.retention.check.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
}
CONSUMED = REPOSITORY / "policies/consumed.wasm"
PUPPET = REPOSITORY / "tests/policies/puppet/puppet.wasm"

MARKUP = "<img src=x onerror=alert(1)></td><script>alert(2)</script>\"'&amp;/../#?%2f"
HOSTILE = f"{MARKUP}\N{RIGHT-TO-LEFT OVERRIDE}\x1b[2J\n"
SPELLED = MARKUP + r"\u{202e}\u{1b}[2J\n"
BINARY = bytes(range(256))
LONG_NUMBER = '{"id":9007199254740993,"tags":["a, b"]}'
LARGE = "é" * 60_000
LARGEST_OFFSET = 2**63 - 1
EVENTS = 45


def ask(broker, route, body=None, **query):
    """The status and the JSON of a reply. With a body it is a POST."""
    with closing(HTTPConnection(broker.http_address, timeout=PATIENCE_SECONDS)) as http:
        method, path = "GET" if body is None else "POST", f"/api/v1/{route}?{urlencode(query)}"
        http.request(method, path, None if body is None else json.dumps(body))
        reply = http.getresponse()
        return reply.status, json.loads(reply.read())


def get(broker, route, **query):
    status, reply = ask(broker, route, **query)
    assert status == 200, reply
    return reply


def create(broker, topic, configs=None, **numbers):
    status, reply = ask(broker, "topics", {"topic": topic, "configs": configs or {}, **numbers})
    assert status == 201, reply


def commit(broker, offsets):
    """Takes each group's topic and offset in partition 0."""
    admin = AdminClient(connection(broker))
    for group, (topic, offset) in offsets.items():
        wish = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, offset)])
        admin.alter_consumer_group_offsets([wish])[group].result()


def event(number):
    """Ten fill a segment."""
    return f"event {number} ".encode().ljust(100_000, b".")


def write_events(broker, topic):
    """Leaves two segments only in the tier, two in both places, and one only on the disk."""
    limits = {"segment.bytes": str(MIB), "local.retention.bytes": str(2 * MIB)}
    create(broker, topic, limits, replication_factor=2)
    produce(broker, topic, map(event, range(EVENTS)), settings={"batch.num.messages": 1})

    def places():
        [partition] = get(broker, "partitions", topic=topic)["items"]
        return [run["place"] for run in partition["log"]["segments"]]

    wait_for("the tiering", lambda: places() == ["remote", "remote", "both", "both", "local"])


def write_oddities(broker):
    """Returns the producer, whose last transaction stays open."""
    create(broker, "odd")
    for codec in CODECS:
        produce(broker, "odd", [codec.encode() * 100], settings={"compression.type": codec})
    plain = Producer(connection(broker))
    plain.produce(
        "odd", HOSTILE, HOSTILE, headers=[(HOSTILE, HOSTILE), ("b", b"\xff"), ("n", None)]
    )
    plain.produce("odd", BINARY, b"")
    plain.produce("odd", None, "gone")
    plain.produce("odd", LONG_NUMBER)
    plain.produce("odd", LARGE)
    assert plain.flush(PATIENCE_SECONDS) == 0
    producer = Producer(
        {**connection(broker), "transactional.id": "t", "transaction.timeout.ms": 900_000}
    )
    producer.init_transactions()
    ends = {"kept": producer.commit_transaction, "undone": producer.abort_transaction, "open": None}
    for value, end in ends.items():
        producer.begin_transaction()
        producer.produce("odd", value)
        assert producer.flush(PATIENCE_SECONDS) == 0
        if end:
            end()
    return producer


@contextmanager
def member(broker, group, topic, protocol="classic"):
    settings = {"group.id": group, "client.id": HOSTILE, "group.protocol": protocol}
    with closing(Consumer({**connection(broker), **settings, "enable.auto.commit": False})) as it:
        it.subscribe([topic])
        wait_for("an assignment", lambda: (it.poll(0), it.assignment())[1])
        yield


@contextmanager
def staged(directory):
    with Ottla(directory / "broker", SETTINGS, f"file://{directory}/tier", volumes=2) as broker:
        write_events(broker, "events")
        _producer = write_oddities(broker)
        offsets = {HOSTILE: ("events", 15), "..": ("events", 30), "far": ("odd", LARGEST_OFFSET)}
        commit(broker, offsets)
        yield broker
