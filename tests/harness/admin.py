"""Topics and their offsets, through confluent-kafka's admin client."""

import uuid
from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from harness.brokers import Broker
from harness.process import PATIENCE_SECONDS, wait_for


def connection(broker: Broker) -> dict[str, Any]:
    """Settings for a client that finds a restarted broker quickly, and without complaint."""
    return {"bootstrap.servers": broker.address, "reconnect.backoff.max.ms": 200, "log_level": 2}


def unique_name() -> str:
    return f"t{uuid.uuid4().hex[:12]}"


def create_topic(
    broker: Broker, partitions: int = 1, configs: Mapping[str, str] | None = None
) -> str:
    """Returns the new topic's name once all its partitions answer."""
    topic, admin = unique_name(), AdminClient(connection(broker))
    admin.create_topics([NewTopic(topic, partitions, config=dict(configs or {}))])[topic].result()

    def answers() -> bool:
        try:
            return len(end_offsets(broker, topic)) == partitions
        except (KeyError, KafkaException):  # Kafka replies before it has opened the partitions
            return False

    wait_for(f"the partitions of {topic}", answers)
    return topic


def delete_topic(broker: Broker, topic: str) -> None:
    admin = AdminClient(connection(broker))
    admin.delete_topics([topic])[topic].result()


def end_offsets(broker: Broker, topic: str) -> dict[int, int]:
    admin = AdminClient(connection(broker))
    numbers = admin.list_topics(timeout=PATIENCE_SECONDS).topics[topic].partitions
    replies = admin.list_offsets({TopicPartition(topic, n): OffsetSpec.latest() for n in numbers})
    return {asked.partition: reply.result().offset for asked, reply in replies.items()}
