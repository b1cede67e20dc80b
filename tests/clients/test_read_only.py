"""`ottla serve --read-only` on MinIO, with keys that can only list and read."""

from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer

from harness import Ottla, wait_for
from harness.admin import connection, create_topic, end_offsets
from harness.process import PATIENCE_SECONDS
from helpers import committed_offsets, kafka_tool, produce
from records import Transactions, committed_values

pytestmark = pytest.mark.ottla_only

TIER = "s3://tier/prefix"
GROUPS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
}


@pytest.fixture
def writer(tmp_path, store):
    with Ottla(tmp_path / "writer", {"tier.upload.lag.ms": 300}, TIER, store.credentials()) as it:
        yield it


@pytest.fixture
def reader(tmp_path, store, writer):
    keys = store.read_only_credentials("tier")
    with Ottla(tmp_path / "reader", GROUPS, TIER, keys, read_only=True) as it:
        yield it


def wait_for_end(reader, topic, end):
    def is_there():
        known = Producer(connection(reader)).list_topics(timeout=PATIENCE_SECONDS).topics
        return topic in known and end_offsets(reader, topic) == {0: end}

    wait_for(f"the reader to reach offset {end}", is_there)


def test_groups_of_real_clients_follow_the_writer_through_an_outage(
    tmp_path, store, writer, reader, clients
):
    protocols = {"java": "consumer", "confluent-kafka": "eager", "franz-go": "eager"}
    members = {}

    def write_and_expect(count):
        for topic in members:
            produce(writer, topic, [b"work"] * 5)
        for topic, member in members.items():
            wait_for("the commit", lambda it=topic: committed_offsets(reader, it) == {0: count})
            assert member.received() == [(0, offset) for offset in range(count)]
            assert committed_offsets(writer, topic) == {}

    with ExitStack() as stack:
        for name, protocol in protocols.items():
            topic = create_topic(writer)
            wait_for_end(reader, topic, 0)
            member = clients[name].join(reader, topic, tmp_path / f"{name}.log", {}, protocol)
            members[topic] = stack.enter_context(member)
        write_and_expect(5)

        store.process.kill()
        wait_for("the view to age", lambda: reader.metric("ottla_view_age_seconds") >= 3)
        wait_for("the reader to say why", lambda: "cannot reach the tier" in reader.log())
        store.start()
        write_and_expect(10)
    assert not reader.data.exists()


def test_the_console_consumer_reads_what_is_committed_and_producers_are_told_why_not(
    store, writer, reader
):
    topic = create_topic(writer)
    transactions = Transactions(writer, topic)
    transactions.commit("line 1")
    transactions.abort("line aborted")
    transactions.commit("line 2")
    transactions.begin("line open")
    wait_for_end(reader, topic, 7)
    assert committed_values(reader, topic) == ["line 1", "line 2"]
    flags = ["--from-beginning", "--max-messages", "2", "--isolation-level", "read_committed"]
    output = kafka_tool("kafka-console-consumer", reader, "--topic", topic, *flags)
    assert [it for it in output.splitlines() if it.startswith("line")] == ["line 1", "line 2"]

    errors = []
    producer = Producer(connection(reader) | {"enable.idempotence": True, "message.timeout.ms": 0})
    producer.produce(topic, b"refused", on_delivery=lambda error, _: errors.append(error.code()))
    assert (producer.flush(PATIENCE_SECONDS), errors) == (0, [KafkaError.POLICY_VIOLATION])
    with pytest.raises(KafkaException, match="authorization failed"):
        Transactions(reader, topic)

    # The keys really cannot write.
    usurper = Ottla(reader.directory / "usurper", {}, "s3://tier/other", reader.env)
    with usurper.launch() as process:
        assert process.wait() != 0
        assert "AccessDenied" in process.log()
