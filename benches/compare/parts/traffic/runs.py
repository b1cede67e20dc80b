"""One run of one workload on one system, with a check that all of it arrived."""

from collections.abc import Callable
from dataclasses import dataclass

from compare import load
from compare.host import warm_memory
from compare.parts.traffic.cluster import Cluster, Cost
from compare.parts.traffic.limits import Size
from compare.parts.traffic.perf_tools import PerfTools
from compare.parts.traffic.workloads import (
    CLIENT_CPU,
    CPU,
    LATENCY_RECORDS_PER_SECOND,
    P50,
    P99,
    RATE,
    System,
    Workload,
)
from harness.admin import create_topic

Figures = dict[str, float]

# How often a group may read its topic in one run.
PASSES_MAX = 10

# Saved with the samples, though the table does not show them.
KERNEL_CPU, COMPILING = "of them in kernel threads", "cores compiling Java"


@dataclass(frozen=True)
class Trial:
    workload: Workload
    system: System
    cluster: Cluster
    tools: PerfTools
    size: Size

    def run(self) -> Figures:
        self.cluster.check_running()
        match self.workload.action:
            case "produce":
                return self._on_new_topic(self._produce)
            case "latency":
                return self._on_new_topic(self._latency)
            case "producer tool":
                return self._on_new_topic(self._producer_tool)
            case "consume":
                return self._consume(self._to_read()[0])
            case "consumer tool":
                return self._consumer_tool(*self._to_read())

    def _produce(self, topic: str) -> tuple[float, Figures]:
        options = self._producer_options() | self._limits() | {"producers": self.workload.clients}
        with load.job("produce", self.cluster.first, topic, **options) as job:
            self._level(self.size.bytes)
            report, cost = self.cluster.cost_of(job.perform)
        records = report["records"]
        client = {CLIENT_CPU: report["client_cpu_seconds"] / self._gigabytes(records)}
        return records, self._figures(records, report["seconds"], cost) | client

    def _latency(self, topic: str) -> tuple[float, Figures]:
        records = min(2 * self.size.seconds * LATENCY_RECORDS_PER_SECOND, self._records_max())
        options = self._producer_options() | {"rate": LATENCY_RECORDS_PER_SECOND}
        with load.job("latency", self.cluster.first, topic, records=records, **options) as job:
            self._level(records * self.workload.record_bytes)
            report, cost = self.cluster.cost_of(job.perform)
        delays = {P50: report["p50_ms"], P99: report["p99_ms"]}
        return records, delays | self._figures(records, report["seconds"], cost)

    def _producer_tool(self, topic: str) -> tuple[float, Figures]:
        # The tool has no limit on time, so it gets what the light client sends in that time.
        options = self._producer_options() | self._limits() | {"records": self._records_max() // 5}
        records = int(load.perform("produce", self.cluster.first, topic, **options)["records"])
        self._level(records * self.workload.record_bytes)
        rate, cost = self.cluster.cost_of(
            lambda: self.tools.produce(self.cluster.first, topic, self.workload, records)
        )
        return 2 * records, self._figures(records, records / rate, cost)

    def _consume(self, topic: str) -> Figures:
        options = {"groups": self.workload.clients, "seconds": self.size.seconds, "again": True}
        options["records"] = PASSES_MAX * self._records_max()
        with load.job("consume", self.cluster.first, topic, **options) as job:
            self.cluster.settle()
            report, cost = self.cluster.cost_of(job.perform)
        return self._figures(report["records"], report["seconds"], cost)

    def _consumer_tool(self, topic: str, records: int) -> Figures:
        self.cluster.settle()
        rate, cost = self.cluster.cost_of(
            lambda: self.tools.consume(self.cluster.first, topic, records)
        )
        return self._figures(records, records / rate, cost)

    def _on_new_topic(self, measure: Callable[[str], tuple[float, Figures]]) -> Figures:
        """`measure` also returns how many records it has written."""
        partitions, replicas = self.workload.partitions, self.workload.replicas
        with self.cluster.topic(partitions, replicas, self.system.topic_configs) as topic:
            # A first record for each partition has its files opened and its followers fetching.
            load.perform("produce", self.cluster.first, topic, records=partitions)
            records, figures = measure(topic)
            self.cluster.check_holds(topic, partitions + records)
        return figures

    def _to_read(self) -> tuple[str, int]:
        if not self.cluster.to_read:
            broker, records = self.cluster.first, self._records_max()
            topic = create_topic(broker, self.workload.partitions)
            self._level(self.size.bytes)
            load.perform("produce", broker, topic, records=records, **self._producer_options())
            self.cluster.check_holds(topic, records)
            self.cluster.to_read = topic, records
        return self.cluster.to_read

    def _level(self, bytes_to_write: int) -> None:
        self.cluster.settle()
        warm_memory(bytes_to_write + bytes_to_write // 4)

    def _records_max(self) -> int:
        return self.size.bytes // (self.workload.record_bytes * self.workload.replicas)

    def _limits(self) -> dict[str, object]:
        return {"seconds": self.size.seconds, "records": self._records_max()}

    def _producer_options(self) -> dict[str, object]:
        names = "record_bytes", "batch_bytes", "compression"
        return {name: getattr(self.workload, name) for name in names}

    def _gigabytes(self, records: float) -> float:
        return records * self.workload.record_bytes / 1e9

    def _figures(self, records: float, seconds: float, cost: Cost) -> Figures:
        gigabytes = self._gigabytes(records)
        return {
            RATE: gigabytes * 1000 / seconds,
            CPU: (cost.broker + cost.kernel) / gigabytes,
            KERNEL_CPU: cost.kernel / gigabytes,
            COMPILING: cost.compiling / seconds,
        }
