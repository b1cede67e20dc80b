"""Topics and their offsets, through confluent-kafka's admin client."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
)

from harness.brokers import Broker
from harness.process import PATIENCE_SECONDS, wait_for


class Placement(NamedTuple):
    leader: int
    replicas: list[int]
    in_sync: list[int]  # sorted


def connection(broker: Broker) -> dict[str, Any]:
    """Settings for a client that finds a restarted broker quickly, and without complaint."""
    quick = {"bootstrap.servers": broker.bootstrap, "reconnect.backoff.max.ms": 200, "log_level": 2}
    return quick | broker.client_settings


def unique_name() -> str:
    return f"t{uuid.uuid4().hex[:12]}"


def create_topic(
    broker: Broker,
    partitions: int = 1,
    configs: Mapping[str, str] | None = None,
    replicas: list[list[int]] | None = None,
) -> str:
    """Returns its name once all its partitions answer. `replicas` has a list for each of them."""
    topic, admin = unique_name(), AdminClient(connection(broker))
    partitions = len(replicas) if replicas else partitions
    placed: dict[str, Any] = {"replica_assignment": replicas} if replicas else {}
    new = NewTopic(topic, partitions, config=dict(configs or {}), **placed)
    admin.create_topics([new])[topic].result()

    def answers() -> bool:
        try:
            return len(end_offsets(broker, topic)) == partitions
        except (KeyError, KafkaException):  # Kafka replies before it has opened the partitions
            return False

    wait_for(f"the partitions of {topic}", answers)
    return topic


def set_topic_configs(broker: Broker, configs: Mapping[str, str], *topics: str) -> None:
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        for name, value in configs.items()
    ]
    resources = [ConfigResource("topic", topic, incremental_configs=entries) for topic in topics]
    admin = AdminClient(connection(broker))
    for change in admin.incremental_alter_configs(resources).values():
        change.result()


def delete_topic(broker: Broker, topic: str) -> None:
    admin = AdminClient(connection(broker))
    admin.delete_topics([topic])[topic].result()


def placement(broker: Broker, topic: str, partition: int = 0) -> Placement:
    topics = AdminClient(connection(broker)).list_topics(timeout=PATIENCE_SECONDS).topics
    found = topics[topic].partitions[partition]
    return Placement(found.leader, found.replicas, sorted(found.isrs))


def end_offsets(broker: Broker, topic: str) -> dict[int, int]:
    admin = AdminClient(connection(broker))
    numbers = admin.list_topics(timeout=PATIENCE_SECONDS).topics[topic].partitions
    replies = admin.list_offsets({TopicPartition(topic, n): OffsetSpec.latest() for n in numbers})
    return {asked.partition: reply.result().offset for asked, reply in replies.items()}
