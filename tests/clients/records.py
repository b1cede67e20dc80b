"""Whole topics as consumers see them, gaps in their offsets and open transactions included."""

from contextlib import closing

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from harness.admin import connection
from harness.process import PATIENCE_SECONDS


def partitions_of(broker, topic):
    return sorted(
        AdminClient(connection(broker))
        .list_topics(timeout=PATIENCE_SECONDS)
        .topics[topic]
        .partitions
    )


def list_offsets(broker, topic, which, isolation=IsolationLevel.READ_UNCOMMITTED):
    admin = AdminClient(connection(broker))
    asked = {TopicPartition(topic, number): which for number in partitions_of(broker, topic)}
    replies = admin.list_offsets(asked, isolation_level=isolation)
    return {each.partition: reply.result().offset for each, reply in replies.items()}


def start_offsets(broker, topic):
    return list_offsets(broker, topic, OffsetSpec.earliest())


def stable_offsets(broker, topic):
    return list_offsets(broker, topic, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)


def read_to_end(broker, topic, isolation="read_committed", group=None):
    """The messages, by partition and offset. A group resumes at its position, and commits."""
    settings = {
        "group.id": group or "unused",
        "isolation.level": isolation,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "check.crcs": True,
        "fetch.wait.max.ms": 10,
    }
    messages, unfinished = [], set(partitions_of(broker, topic))
    with closing(Consumer({**connection(broker), **settings})) as consumer:
        consumer.assign([TopicPartition(topic, number) for number in unfinished])
        while unfinished:
            message = consumer.poll(PATIENCE_SECONDS)
            assert message is not None, f"the end of partitions {unfinished} never came"
            if not message.error():
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition())
            else:
                raise KafkaException(message.error())
        if group and messages:
            consumer.commit(asynchronous=False)
    return sorted(messages, key=lambda message: (message.partition(), message.offset()))


def committed_values(broker, topic, group=None):
    return [message.value().decode() for message in read_to_end(broker, topic, group=group)]


class Transactions:
    """A transactional producer for one topic. Its transactions outlast any test."""

    TIMEOUT_MS = 600_000

    def __init__(self, broker, topic):
        self.id = f"{topic}-writer"
        self._topic = topic
        settings = {"transactional.id": self.id, "transaction.timeout.ms": self.TIMEOUT_MS}
        self.producer = Producer({**connection(broker), **settings})
        self.producer.init_transactions(PATIENCE_SECONDS)
        self.producer.list_topics(topic, PATIENCE_SECONDS)

    def begin(self, *values):
        """Returns once partition 0 has the values."""
        self.producer.begin_transaction()
        for value in values:
            self.producer.produce(self._topic, value, partition=0)
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def commit(self, *values):
        self.begin(*values)
        self.producer.commit_transaction(PATIENCE_SECONDS)

    def abort(self, *values):
        self.begin(*values)
        self.producer.abort_transaction(PATIENCE_SECONDS)
