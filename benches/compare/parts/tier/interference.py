"""A producer at a fixed rate, on a quiet broker and on one that uploads and serves a cold read.

A real store and a real consumer have cores and disks of their own. So all is measured a second
time with MinIO in memory, and with it and the consumer running only on cores that are idle.
"""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from compare import load
from compare.marks import OTTLA, alone, at_most, versus
from compare.parts.tier.raw_reads import ranges, seconds_to_read
from compare.parts.tier.scene import RECORD_BYTES, Archive, Scene
from compare.run import Run, in_turn
from harness import Minio, wait_for
from harness.admin import create_topic

SHARED = "Produce during uploads and a cold read"
ASIDE = "The same, with MinIO and the reader out of the way"
QUIET, BESIDE = "Quiet broker", "Quiet broker, beside raw reads from MinIO"
P99, MOVED = "p99 ms", "MB/s uploaded and read"
RECORDS_PER_SECOND = 10_000
# A virtual machine hands freed memory back some seconds later, and stalls while it does.
SETTLING_SECONDS = 3.2

LINES = [
    versus(SHARED, P99, QUIET, at_most(1.5)),
    versus(SHARED, P99, BESIDE),
    versus(ASIDE, P99, QUIET, at_most(1.5)),
    alone(ASIDE, MOVED),
]


class IdleMinio(Minio):
    def _command(self) -> Sequence[str | Path]:
        return ["chrt", "--idle", "0", *super()._command()]


def measure(run: Run, scene: Scene) -> None:
    if run.wants(SHARED):
        measure_row(run, scene, SHARED)
    if run.wants(ASIDE):
        # A toy run shares the machine, where no core may ever be idle.
        new_store = run.size(IdleMinio, Minio)
        with (
            tempfile.TemporaryDirectory(prefix="ottla-bench-", dir="/dev/shm") as directory,
            new_store(Path(directory)) as store,
            Scene.open(run, store) as aside,
        ):
            measure_row(run, aside, ASIDE)


def measure_row(run: Run, scene: Scene, row: str) -> None:
    # Twice the tier's cache, so that reading it again and again stays cold.
    archive = scene.archive("random", run.size(300_000, 2000))
    # Long enough to fill the journal, so that no window is spared a checkpoint by luck.
    seconds, is_aside = run.size(3.5, 0.1), row == ASIDE and not run.is_toy
    for number in range(run.rounds):
        for system in in_turn([QUIET, OTTLA, BESIDE] if row == SHARED else [QUIET, OTTLA], number):
            if system == OTTLA:
                values = during_tiering(run, scene, archive, is_aside)
            elif system == QUIET:
                values = produce_during(run, scene, partial(time.sleep, seconds))
            else:
                values = produce_during(run, scene, partial(read_raw, scene, archive, seconds))
            run.record(row, system, values)


def produce_during(run: Run, scene: Scene, activity: Callable[[], None]) -> dict[str, float]:
    """Its topic stays, like all others here: a deletion could disturb the next measurement."""
    topic = create_topic(scene.broker)
    os.sync()
    time.sleep(run.size(SETTLING_SECONDS, 0))
    shape = {"rate": RECORDS_PER_SECOND, "record_bytes": RECORD_BYTES}
    with load.job("produce", scene.broker, topic, **shape) as producer:
        producer.start()
        # On a busy machine a short activity could be over before there is anything to time.
        written = partial(scene.broker.metric, "ottla_log_local_bytes", topic=topic)
        wait_for("the first record", written)
        activity()
        report = producer.stop()
    return {"p50 ms": report["p50_ms"], P99: report["p99_ms"], "seconds": report["seconds"]}


def during_tiering(run: Run, scene: Scene, archive: Archive, is_aside: bool) -> dict[str, float]:
    """Lasts until a backlog of two topics is uploaded and evicted."""
    records = run.size(250_000, 2000)
    topics = [scene.backlog(payload, records) for payload in ("random", "text")]
    read = partial(scene.broker.metric, "ottla_fetched_bytes_total", source="tier")
    read_before = read()

    def tier() -> None:
        with cold_reader(scene, archive, is_aside):
            scene.start_tiering(*topics)
            scene.await_eviction(*topics)

    values = produce_during(run, scene, tier)
    values[MOVED] = (2 * records * RECORD_BYTES + read() - read_before) / values["seconds"] / 1e6
    return values


@contextmanager
def cold_reader(scene: Scene, archive: Archive, is_aside: bool) -> Iterator[None]:
    is_over = threading.Event()

    def read() -> None:
        if is_aside:  # for this thread, and the client that it starts
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        with load.job("consume", scene.broker, archive.topic, again=True, no_commit=True) as job:
            job.start()
            is_over.wait()
            job.stop()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            yield
        finally:
            is_over.set()
        reading.result()


def read_raw(scene: Scene, archive: Archive, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        seconds_to_read(scene.store.address, ranges(archive.objects, 8 << 20), 8)
