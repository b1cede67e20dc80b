"""The same load at both sizes, and then one idle stretch that all the large brokers share."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from compare import load
from compare.host import Threads, warm_memory
from compare.marks import KAFKA, OTTLA
from compare.parts.scale import history
from compare.parts.scale.rows import (
    CONNECTIONS,
    COST,
    IDLE,
    P99,
    PARTITIONS,
    RESIDENT,
    SEGMENTS,
    WHOLE_COST,
    Growth,
)
from compare.parts.traffic.cluster import ToyKafka
from compare.run import Run
from harness import Broker, Kafka, Ottla
from harness.admin import create_topic

FILES_MAX = 4096
RECORD_BYTES = 1000
RECORDS_PER_SECOND = 10_000
# The load fills the journal in this time, so each round has one checkpoint.
ROUND_SECONDS = 3
# The hotset pass's default interval, and a tenth of the retention pass's.
IDLE_SECONDS = 30
HOTSET_INTERVAL = "remote.log.manager.task.interval.ms"


class LimitedOttla(Ottla):
    def _command(self) -> Sequence[str | Path]:
        return ["prlimit", f"--nofile={FILES_MAX}:{FILES_MAX}", *super()._command()]


def measure(run: Run) -> None:
    steps = {SEGMENTS: _segments, PARTITIONS: _partitions, CONNECTIONS: _connections}
    with ExitStack() as stack:
        grown: dict[Growth, Ottla] = {}
        for growth, grow in steps.items():
            if run.wants(growth.row()):
                with run.attempt(growth.row()):
                    grown[growth] = grow(run, stack)
        if grown:
            with run.attempt("idle at ten times the size"):
                _idle(run, grown)


def _partitions(run: Run, stack: ExitStack) -> Ottla:
    def load_all(ottla: Ottla, times: int) -> None:
        topic = _fill(ottla, _size(run, PARTITIONS, times))
        _load(run, PARTITIONS.row(times), ottla, topic)

    with _ottla(run, "few-partitions") as small:
        load_all(small, 1)
    large = stack.enter_context(_ottla(run, "partitions"))
    load_all(large, 10)
    return large


def _connections(run: Run, stack: ExitStack) -> Ottla:
    ottla = stack.enter_context(_ottla(run, "connections"))
    for times in (1, 10):
        topic = create_topic(ottla, run.size(100, 2))
        clients = {"producers": _size(run, CONNECTIONS, times), "partitions_each": 1}
        _load(run, CONNECTIONS.row(times), ottla, topic, **clients)
    # These connect, and are never started.
    stack.enter_context(load.job("produce", ottla, topic, **clients))
    return ottla


def _segments(run: Run, stack: ExitStack) -> Ottla:
    ottla = _ottla(run, "segments", tier=f"file://{run.directory / 'tier'}")
    usual = ottla.settings
    ottla.settings = usual | {
        # So that each round has a pass, and the uploads that it asks for.
        HOTSET_INTERVAL: int(_round_seconds(run) * 1000),
        "remote.log.manager.copier.thread.pool.size": history.PARTITIONS,
    }
    topic = history.create_tiered_topic(stack.enter_context(ottla))
    for times in (1, 10):
        history.lengthen(ottla, topic, _size(run, SEGMENTS, times))
        _load(run, SEGMENTS.row(times), ottla, topic)
    ottla.settings = usual
    history.restart(ottla)
    return ottla


def _load(run: Run, row: str, ottla: Ottla, topic: str, **clients: object) -> None:
    """One unbroken load, so that no checkpoint or pass falls between two rounds."""
    seconds, rate = _round_seconds(run), run.size(RECORDS_PER_SECOND, 500)
    records = int(rate * seconds * (run.rounds + 1))
    warm_memory(2 * records * RECORD_BYTES)
    options = {"records": records, "rate": rate, "record_bytes": RECORD_BYTES, **clients}
    rounds = []
    with load.job("produce", ottla, topic, **options) as job:
        job.start()
        for _ in range(run.rounds + 1):
            start, own = time.monotonic(), ottla.process.cpu_seconds()
            kernel = Threads.of_the_kernel()
            time.sleep(max(0, start + seconds - time.monotonic()))
            own, took = ottla.process.cpu_seconds() - own, time.monotonic() - start
            rounds.append((own / took, kernel.seconds() / took))
        report = job.wait()
    # By the rate that was reached, so that falling behind does not pass for thrift.
    micros = 1e6 * report["seconds"] / report["records"]
    for busy, helped in rounds[1:]:
        run.record(row, OTTLA, {COST: busy * micros, WHOLE_COST: (busy + helped) * micros})
    run.record(row, OTTLA, {P99: report["p99_ms"]})


def _idle(run: Run, grown: dict[Growth, Ottla]) -> None:
    """Kafka is given its partitions meanwhile, which takes about as long."""
    with ThreadPoolExecutor(1) as thread:
        kafka = thread.submit(_kafka_resident, run) if PARTITIONS in grown else None
        start = time.monotonic()
        before = {growth: ottla.process.cpu_seconds() for growth, ottla in grown.items()}
        time.sleep(run.size(IDLE_SECONDS, 0.1))
        for growth, ottla in grown.items():
            share = (ottla.process.cpu_seconds() - before[growth]) / (time.monotonic() - start)
            run.record(growth.row(), OTTLA, {IDLE: 100 * share, RESIDENT: _resident(ottla)})
        if kafka:
            run.record(PARTITIONS.row(), KAFKA, {RESIDENT: kafka.result()})


def _kafka_resident(run: Run) -> float:
    with run.size(Kafka, ToyKafka)(run.directory / "kafka", {}) as kafka:
        # It refuses to create one topic with them all.
        for _ in range(2):
            _fill(kafka, _size(run, PARTITIONS, 5))
        return _resident(kafka)


def _fill(broker: Broker, partitions: int) -> str:
    """A new topic, with a record in each partition."""
    topic = create_topic(broker, partitions)
    load.perform("produce", broker, topic, records=partitions, record_bytes=RECORD_BYTES)
    return topic


def _ottla(run: Run, name: str, tier: str | None = None) -> Ottla:
    settings = {"log.retention.check.interval.ms": IDLE_SECONDS * 1000, **run.settings}
    return LimitedOttla(run.directory / name, settings, tier)


def _size(run: Run, growth: Growth, times: int) -> int:
    return run.size(growth.small, growth.toy) * times


def _round_seconds(run: Run) -> float:
    return run.size(ROUND_SECONDS, 0.1)


def _resident(broker: Broker) -> float:
    return broker.process.resident_bytes() / 2**20
