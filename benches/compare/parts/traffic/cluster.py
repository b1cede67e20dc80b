"""The brokers under test, the topics that runs use, and what a run costs."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from compare.host import Threads, await_quiet
from harness import Broker, Failure, Kafka, wait_for
from harness.admin import create_topic, delete_topic, end_offsets, placement

T = TypeVar("T")

# An empty group's first member is let in at once.
SHARED_SETTINGS = {"group.initial.rebalance.delay.ms": 0}

KAFKA_SETTINGS = SHARED_SETTINGS | {
    # Let the kernel size the socket buffers, as Ottla does; Kafka's defaults hold it back.
    "socket.send.buffer.bytes": -1,
    "socket.receive.buffer.bytes": -1,
    "replica.socket.receive.buffer.bytes": -1,
    # Remove a deleted topic's files before the next run, and not a minute into it.
    "log.initial.task.delay.ms": 0,
    "log.segment.delete.delay.ms": 50,
    # A follower that asks for a new topic before its leader has it would wait a second.
    "replica.fetch.backoff.ms": 50,
}


class ToyKafka(Kafka):
    """The run is over before the optimising compiler would have paid for itself."""

    def _environment(self) -> Mapping[str, str]:
        return {**super()._environment(), "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}


@dataclass(frozen=True)
class Cost:
    """In CPU seconds. Compiling is set apart, since a JVM that has run for long does none."""

    broker: float
    kernel: float
    compiling: float


@dataclass
class Cluster:
    """One Ottla with any number of volumes, or any number of Kafka brokers."""

    brokers: Sequence[Broker]
    # The topic that all reads share, and the number of its records, once it is written.
    to_read: tuple[str, int] | None = field(default=None, init=False)

    @property
    def first(self) -> Broker:
        return self.brokers[0]

    @contextmanager
    def topic(self, partitions: int, replicas: int, configs: Mapping[str, str]) -> Iterator[str]:
        """A new topic, whose files are gone when the block has ended."""
        places = [[(n + k) % replicas + 1 for k in range(replicas)] for n in range(partitions)]
        configs = {**configs, "min.insync.replicas": str(replicas // 2 + 1)}
        topic = create_topic(self.first, configs=configs, replicas=places)

        def files() -> int:
            return sum(len(broker.segments(topic)) for broker in self.brokers)

        try:
            yield topic
            # A follower that dropped out would have made the rest of the run cheaper.
            for number in range(partitions if replicas > 1 else 0):
                if len(placement(self.first, topic, number).in_sync) != replicas:
                    raise Failure(f"a replica of partition {number} is not in sync")
        finally:
            delete_topic(self.first, topic)
            wait_for("the topic's files to go", lambda: not files())

    def check_running(self) -> None:
        for broker in self.brokers:
            broker.process.check_running()

    def check_holds(self, topic: str, records: float) -> None:
        if (stored := sum(end_offsets(self.first, topic).values())) != records:
            raise Failure(f"{records} records were acknowledged, and the topic holds {stored}")

    def settle(self) -> None:
        """Gives what the last run left, such as freeing blocks or compiling, a second to end."""
        await_quiet(self._cpu_seconds, cores_max=0.1, window=0.05, seconds=1)
        os.sync()

    def cost_of(self, work: Callable[[], T]) -> tuple[T, Cost]:
        """Counts until all that was written is on the disk, so that putting it off saves nothing.

        One broker writes back in its own threads what another leaves to the kernel's.
        """
        kernel = Threads.of_the_kernel()
        compilers = Threads.compiling_java(broker.process.pid for broker in self.brokers)
        before = self._cpu_seconds()
        result = work()
        sync_start = time.thread_time()
        os.sync()
        syncing = time.thread_time() - sync_start
        in_all, compiling = self._cpu_seconds() - before, compilers.seconds()
        return result, Cost(in_all - compiling, syncing + kernel.seconds(), compiling)

    def _cpu_seconds(self) -> float:
        return sum(broker.process.cpu_seconds() for broker in self.brokers)
