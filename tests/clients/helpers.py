"""Setting a scene and looking at the result, with confluent-kafka and from the segment files."""

import struct
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness import TOOLS, run
from harness.admin import connection, end_offsets

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]  # in the order of their ids
MIB = 1 << 20


def kafka_tool(name, broker, *arguments, stdin=""):
    return run(
        TOOLS / "bin" / name, "--bootstrap-server", broker.bootstrap, *arguments, stdin=stdin
    )


def set_password(broker, user, password, salt=None):
    """For both kinds of SCRAM."""
    admin = AdminClient(connection(broker))
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        info = ScramCredentialInfo(mechanism, 4096)
        upsertion = UserScramCredentialUpsertion(user, info, password.encode(), salt)
        admin.alter_user_scram_credentials([upsertion])[user].result()


def committed_offsets(broker, group):
    admin = AdminClient(connection(broker))
    reply = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group]
    return {each.partition: each.offset for each in reply.result().topic_partitions}


def group_protocol(broker, group):
    """What its members' `group.protocol` comes to."""
    admin = AdminClient(connection(broker))
    return admin.describe_consumer_groups([group])[group].result().type.name.lower()


def produce(broker, topic, values, partition=0, settings=None, timestamps=None):
    """Writes durably, and returns the offsets."""
    offsets = []

    def acknowledged(error, message):
        assert error is None
        offsets.append(message.offset())

    producer = Producer({**connection(broker), "enable.idempotence": True, **(settings or {})})
    producer.list_topics(topic)
    for index, value in enumerate(values):
        timestamp = timestamps[index] if timestamps else 0  # 0 means now
        producer.produce(topic, value, None, partition, acknowledged, timestamp=timestamp)
    assert producer.flush(120) == 0
    return offsets


def read_all(broker, topic, partition=0):
    """Yields the values from offset 0 to the end, and checks that the offsets have no gap."""
    settings = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
    settings |= {"auto.offset.reset": "error", "fetch.queue.backoff.ms": 10}
    with closing(Consumer({**connection(broker), **settings})) as consumer:
        consumer.assign([TopicPartition(topic, partition, 0)])
        for offset in range(end_offsets(broker, topic)[partition]):
            message = consumer.poll(120)
            assert message is not None, f"offset {offset} never came"
            if message.error():
                raise KafkaException(message.error())
            assert message.offset() == offset
            yield message.value()


class Batch(NamedTuple):
    codec: str
    offsets: int
    records: int  # fewer than its offsets after compaction


def stored_batches(broker, topic):
    """What the headers of the batches on disk say."""
    for segment in broker.segments(topic):
        data, position = segment.read_bytes(), 0
        while position < len(data):
            length, attributes, last, count = struct.unpack_from(">8xi9xhi30xi", data, position)
            yield Batch(CODECS[attributes & 7], last + 1, count)
            position += 12 + length


def stored_codecs(broker, topic):
    return {batch.codec for batch in stored_batches(broker, topic)}
