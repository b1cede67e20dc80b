"""What is measured, and on which configurations of the two brokers."""

from dataclasses import dataclass
from typing import Literal

MIB = 1 << 20


@dataclass(frozen=True)
class Workload:
    name: str
    action: Literal["write", "read", "latency"]
    record_bytes: int
    # Beside the Java client's defaults, which include acks=all and idempotence.
    producer_settings: dict[str, int]
    partitions: int = 1
    producers: int = 1
    records_per_second: int = 0


LARGE_BATCHES = {"batch.size": 512 * 1024, "linger.ms": 20}

WORKLOADS = [
    # The tiered-storage example's load, in which every batch holds one record.
    Workload("write-5kb", "write", 5000, {"batch.size": 8196, "buffer.memory": 4 * MIB}),
    Workload("write-1kb", "write", 1000, LARGE_BATCHES),
    Workload("write-1kb-16p", "write", 1000, LARGE_BATCHES, partitions=16),
    Workload(
        "write-100b-100p", "write", 100, {"buffer.memory": 4 * MIB}, partitions=100, producers=8
    ),
    Workload("read-1kb", "read", 1000, LARGE_BATCHES),
    Workload("latency", "latency", 1000, {"linger.ms": 0}, records_per_second=10_000),
]


@dataclass(frozen=True)
class System:
    broker: Literal["ottla", "kafka"]
    durability: Literal["relaxed", "durable"]
    topic_configs: dict[str, str]

    @property
    def name(self) -> str:
        return f"{self.broker}-{self.durability}"

    def runs(self, workload: Workload) -> bool:
        # A read from the page cache is the same however the records were written.
        return workload.action != "read" or self.durability == "relaxed"


SYSTEMS = [
    System("ottla", "relaxed", {"durability": "relaxed"}),
    System("kafka", "relaxed", {}),
    System("ottla", "durable", {}),
    System("kafka", "durable", {"flush.messages": "1"}),
]

KAFKA_SETTINGS = {
    # Let the kernel size the socket buffers, as Ottla does; the default of 100 KiB holds it back.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    # Remove a deleted topic's files before the next run, and not a minute into it.
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 250,
}
