"""What is sent and read, to which systems, and the marks that the results are held to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from compare.marks import OTTLA, Line, Mark, at_least, at_most
from compare.parts.traffic import limits
from compare.samples import Series

RATE, CPU, P50, P99 = "MB/s", "CPU s/GB", "p50 ms", "p99 ms"
CLIENT_CPU = "the client's CPU s/GB"


@dataclass(frozen=True)
class System:
    name: str
    broker: Literal["ottla", "kafka"]
    topic_configs: Mapping[str, str]


DURABLE = System(OTTLA, "ottla", {})
RELAXED = System("Ottla relaxed", "ottla", {"durability": "relaxed"})
SYNCED = System("Kafka synced", "kafka", {"flush.messages": "1"})
KAFKA = System("Kafka", "kafka", {})


@dataclass(frozen=True)
class Workload:
    row: str
    action: Literal["produce", "consume", "latency", "producer tool", "consumer tool"]
    systems: tuple[System, ...] = (DURABLE, SYNCED, RELAXED, KAFKA)
    record_bytes: int = 1000
    batch_bytes: int = 16384  # the Java client's default
    compression: str = "none"
    partitions: int = 1
    replicas: int = 1
    # Producers, or groups.
    clients: int = 1

    def with_lz4(self) -> "Workload":
        return replace(self, row=f"{self.row}, lz4", compression="lz4", systems=(RELAXED, KAFKA))

    def replicated(self) -> "Workload":
        return replace(self, row=f"{self.row}, 3 replicas", replicas=3)

    def line(self, measure: str, ours: System, theirs: System, mark: Mark | None = None) -> Line:
        return Line(
            Series(self.row, ours.name, measure), Series(self.row, theirs.name, measure), mark
        )


# The tiered-storage example's load, in which every batch holds one record.
SINGLE = Workload("5 KB records", "produce", record_bytes=5000, batch_bytes=8196)
LARGE = Workload("1 KB records", "produce", batch_bytes=512 * 1024)
SPREAD = replace(LARGE, row="1 KB records, 16 partitions", partitions=16)
SMALL = Workload("100 B records", "produce", record_bytes=100, partitions=100, clients=64)
WRITES = [SINGLE, LARGE, SPREAD, SMALL]
REPLICATED = [SINGLE.replicated(), SPREAD.replicated()]

READ = replace(LARGE, row="Reading, 1 group", action="consume", systems=(DURABLE, KAFKA))
READS = [READ, replace(READ, row="Reading, 8 groups", clients=8)]

LATENCY = Workload("End to end at 10,000 records/s", "latency")
LATENCY_RECORDS_PER_SECOND = 10_000

PRODUCER_TOOL = replace(
    SINGLE, row="kafka-producer-perf-test", action="producer tool", systems=(DURABLE, SYNCED, KAFKA)
)
CONSUMER_TOOL = replace(READ, row="kafka-consumer-perf-test", action="consumer tool")

UNREPLICATED = [
    *WRITES,
    *(write.with_lz4() for write in WRITES),
    *READS,
    LATENCY,
    PRODUCER_TOOL,
    CONSUMER_TOOL,
]


def _durable(write: Workload) -> Iterator[Line]:
    is_bound_by_disk = write in (LARGE, SPREAD)
    yield write.line(RATE, DURABLE, SYNCED, None if is_bound_by_disk else at_least(3))
    if is_bound_by_disk:
        rate = Series(write.row, DURABLE.name, RATE)
        yield Line(rate, limits.SYNCED_OFTEN, at_least(1))
        yield Line(rate, limits.DIRECT, at_least(0.85, reach=True))
    if write in (SINGLE, PRODUCER_TOOL):
        yield write.line(RATE, DURABLE, KAFKA, at_least(1, reach=True))
    yield write.line(CPU, DURABLE, SYNCED)


def _as_fast_for_half(workload: Workload, ours: System) -> Iterator[Line]:
    yield workload.line(RATE, ours, KAFKA, at_least(1))
    yield workload.line(CPU, ours, KAFKA, at_most(1 / 2))


def _lines() -> Iterator[Line]:
    yield from map(Line, limits.LIMITS)
    for write in WRITES:
        yield from _durable(write)
        yield from _as_fast_for_half(write, RELAXED)
        yield Line(Series(write.row, RELAXED.name, CLIENT_CPU))
        yield from _as_fast_for_half(write.with_lz4(), RELAXED)
    for write in REPLICATED:
        yield write.line(RATE, DURABLE, SYNCED)
        yield write.line(CPU, DURABLE, SYNCED, at_most(1 / 3))
        yield write.line(CPU, DURABLE, KAFKA, at_most(1 / 3, reach=True))
        yield write.line(RATE, RELAXED, KAFKA)
        yield write.line(CPU, RELAXED, KAFKA, at_most(1 / 3))
    for read in READS:
        yield from _as_fast_for_half(read, DURABLE)
    for ours, theirs, share in ((DURABLE, SYNCED, 1), (RELAXED, KAFKA, 1 / 2)):
        yield LATENCY.line(P50, ours, theirs)
        yield LATENCY.line(P99, ours, theirs, at_most(share))
    yield from _durable(PRODUCER_TOOL)
    yield from _as_fast_for_half(CONSUMER_TOOL, DURABLE)


LINES = list(_lines())
