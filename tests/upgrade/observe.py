"""What a broker holds, as confluent-kafka shows it and in the shapes of a fixture's `Contents`."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicPartition,
)
from confluent_kafka.admin import (
    AclBindingFilter,
    AdminClient,
    ConfigResource,
    ConfigSource,
    OffsetSpec,
)

from harness import Broker, Failure
from harness.admin import connection
from harness.process import PATIENCE_SECONDS


def partition_of(log: str, offset: int = -1, metadata: str = "") -> TopicPartition:
    topic, _, number = log.rpartition("-")
    return TopicPartition(topic, int(number), offset, metadata)


def log_of(partition: TopicPartition) -> str:
    return f"{partition.topic}-{partition.partition}"


def text(data: bytes | str | None) -> str | None:
    return data.decode() if isinstance(data, bytes) else data


class Observer:
    def __init__(self, broker: Broker) -> None:
        self._connection = connection(broker)
        self.admin = AdminClient(self._connection)

    def logs(self) -> list[str]:
        topics = self.admin.list_topics(timeout=PATIENCE_SECONDS).topics
        return sorted(f"{name}-{number}" for name, it in topics.items() for number in it.partitions)

    def offsets(self, which: OffsetSpec, is_read_committed: bool = False) -> dict[str, int]:
        level = IsolationLevel(int(is_read_committed))
        asked = {partition_of(log): which for log in self.logs()}
        replies = self.admin.list_offsets(asked, isolation_level=level)
        return {log_of(partition): reply.result().offset for partition, reply in replies.items()}

    def records(self, starts: Mapping[str, int], isolation: str) -> dict[str, list[list[Any]]]:
        settings = {"group.id": "unused", "enable.auto.commit": False, "check.crcs": True}
        settings |= {"auto.offset.reset": "error", "enable.partition.eof": True}
        settings |= {"isolation.level": isolation, "fetch.wait.max.ms": 20}
        found: dict[str, list[list[Any]]] = {log: [] for log in starts}
        unfinished = set(starts)
        with closing(Consumer(self._connection | settings)) as consumer:
            consumer.assign([partition_of(log, start) for log, start in starts.items()])
            while unfinished:
                if (message := consumer.poll(PATIENCE_SECONDS)) is None:
                    raise Failure(f"the end of {unfinished} never came")
                log, error = f"{message.topic()}-{message.partition()}", message.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if error:
                    unfinished.discard(log)
                    continue
                headers = {
                    name: text(value) for name, value in dict(message.headers() or []).items()
                }
                place = [message.offset(), message.timestamp()[1]]
                found[log].append([*place, text(message.key()), text(message.value()), headers])
        return found

    def configs(self, kind: str, name: str) -> dict[str, str]:
        """Those that clients have set."""
        [reply] = self.admin.describe_configs([ConfigResource(kind, name)]).values()
        own = ConfigSource["DYNAMIC_TOPIC_CONFIG" if kind == "topic" else "DYNAMIC_BROKER_CONFIG"]
        return {it.name: it.value for it in reply.result().values() if it.source == own.value}

    def committed(self, group: str) -> dict[str, list[Any]]:
        reply = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group]
        return {
            log_of(it): [it.offset, it.metadata or ""] for it in reply.result().topic_partitions
        }

    def acls(self) -> list[list[str]]:
        anything: list[Any] = ["ANY", None, "ANY", None, None, "ANY", "ANY"]
        found = self.admin.describe_acls(AclBindingFilter(*anything)).result()
        return sorted(
            [
                *(it.restype.name, it.name, it.resource_pattern_type.name),
                *(it.principal, it.host, it.operation.name, it.permission_type.name),
            ]
            for it in found
        )

    def member(self, group: str) -> list[Any]:
        description = self.admin.describe_consumer_groups([group])[group].result()
        [member] = description.members
        logs = sorted(map(log_of, member.assignment.topic_partitions))
        return [description.type.name.lower(), logs]
