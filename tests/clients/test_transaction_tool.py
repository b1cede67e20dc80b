"""`kafka-transactions`, and the console consumer's `--isolation-level`."""

import pytest
from confluent_kafka import KafkaError, KafkaException

from harness import Ottla, wait_for
from harness.admin import create_topic, placement
from helpers import kafka_tool, produce
from records import Transactions, committed_values, stable_offsets
from tables import rows


@pytest.fixture
def topic(broker):
    return create_topic(broker)


@pytest.fixture
def writer(broker, topic):
    """Its open transaction starts at offset 2, and holds back a plain record."""
    writer = Transactions(broker, topic)
    writer.commit("committed")
    writer.begin("open", "open")
    produce(broker, topic, ["plain"])
    assert stable_offsets(broker, topic) == {0: 2}
    return writer


def tool(broker, *arguments):
    return kafka_tool("kafka-transactions", broker, *arguments)


def test_it_lists_and_describes_an_open_transaction(broker, topic, writer):
    listed = rows(tool(broker, "list"), "TransactionalId", "TransactionState", "ProducerId")
    [(state, producer)] = [rest for name, *rest in listed if name == writer.id]
    assert state == "Ongoing"

    described = tool(broker, "describe", "--transactional-id", writer.id)
    columns = ["ProducerId", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"]
    assert rows(described, *columns) == [(producer, state, str(writer.TIMEOUT_MS), f"{topic}-0")]

    producers = tool(broker, "describe-producers", "--topic", topic, "--partition", "0")
    open_since = rows(producers, "CurrentTransactionStartOffset", "LastSequence", "ProducerId")
    assert [row[:2] for row in open_since] == [("2", "2"), ("None", "0")]
    assert open_since[0][2] == producer

    # With no time allowed it suspects every open transaction, and the coordinator vouches for it.
    hanging = tool(broker, "find-hanging", "--topic", topic, "--max-transaction-timeout", "0")
    assert rows(hanging, "Topic", "StartOffset") == []


def test_abort_frees_the_records_behind_a_transaction(broker, topic, writer):
    tool(broker, "abort", "--topic", topic, "--partition", "0", "--start-offset", "2")

    def consume(level, count):
        arguments = ["--topic", topic, "--partition", "0", "--offset", "earliest"]
        arguments += ["--isolation-level", level, "--max-messages", str(count)]
        return kafka_tool("kafka-console-consumer", broker, *arguments).split()

    assert consume("read_committed", 2) == ["committed", "plain"]
    assert consume("read_uncommitted", 4) == ["committed", "open", "open", "plain"]


def test_force_terminate_aborts_and_fences_the_producer(broker, topic, writer):
    tool(broker, "forceTerminateTransaction", "--transactionalId", writer.id)

    wait_for("the marker", lambda: stable_offsets(broker, topic) == {0: 6})
    with pytest.raises(KafkaException) as refusal:
        writer.producer.commit_transaction(120)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    assert committed_values(broker, topic) == ["committed", "plain"]


@pytest.mark.ottla_only
def test_a_transaction_that_lost_its_marker_is_found_and_aborted(tmp_path):
    with Ottla(tmp_path, {}, volumes=3) as broker:
        unclean = {"unclean.leader.election.enable": "true"}
        topic = create_topic(broker, configs=unclean, replicas=[[2, 3]])
        writer = Transactions(broker, topic)
        writer.begin("hanging")
        broker.volume("offline", 3)
        writer.producer.commit_transaction(120)
        # This waits until the coordinator has finished with the transaction.
        Transactions(broker, topic)
        broker.volume("offline", 2)
        broker.volume("online", 3)
        wait_for("the unclean election", lambda: placement(broker, topic).leader == 3)
        produce(broker, topic, ["plain"])
        assert committed_values(broker, topic) == []

        hanging = tool(broker, "find-hanging", "--broker-id", "3", "--max-transaction-timeout", "0")
        assert rows(hanging, "Topic", "Partition", "StartOffset") == [(topic, "0", "0")]
        tool(broker, "abort", "--topic", topic, "--partition", "0", "--start-offset", "0")
        assert committed_values(broker, topic) == ["plain"]
