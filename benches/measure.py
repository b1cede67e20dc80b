"""One run: a fresh topic, the load, a check that all of it arrived, and a clean disk after."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from harness import Broker, Failure, compile_java, wait_for
from harness.admin import create_topic, delete_topic, end_offsets
from workloads import System, Workload

# What the read workload reads again and again: far more than a CPU caches, far less than memory.
READ_BYTES_MAX = 500_000_000


@dataclass(frozen=True)
class Sample:
    megabytes_per_second: float
    cpu_seconds_per_gigabyte: float
    peak_resident_mebibytes: float
    p50_millis: float | None
    p99_millis: float | None


class Driver:
    """The running Driver.java, which ends when its standard input does."""

    def __init__(self, classes: Path) -> None:
        source = Path(__file__).with_name("Driver.java")
        command = compile_java(source, classes, "-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.wait()

    def perform(self, job: dict[str, object]) -> Any:
        assert self._child.stdin
        assert self._child.stdout
        print(json.dumps(job), file=self._child.stdin, flush=True)
        if not (reply := self._child.stdout.readline()):
            raise Failure(f"the driver failed at {job}")
        return json.loads(reply)


def measure(
    driver: Driver, broker: Broker, system: System, workload: Workload, seconds: float
) -> Sample:
    topic = create_topic(broker, workload.partitions, system.topic_configs)
    job: dict[str, object] = {
        "action": workload.action,
        "bootstrap": broker.address,
        "topic": topic,
        "partitions": workload.partitions,
        "recordBytes": workload.record_bytes,
        "producers": workload.producers,
        "recordsMax": 2**62,
        "recordsPerSecond": workload.records_per_second,
        "seconds": seconds,
        "producerSettings": workload.producer_settings,
    }
    written = None
    if workload.action == "read":
        fill = {"action": "write", "recordsMax": READ_BYTES_MAX // workload.record_bytes}
        written = driver.perform(job | fill)["records"]
        job["recordsMax"] = max(1, written * 9 // 10)
    os.sync()

    broker.process.reset_peak()
    cpu_before = broker.process.cpu_seconds()
    result = driver.perform(job)
    cpu_seconds = broker.process.cpu_seconds() - cpu_before
    peak_bytes = broker.process.peak_resident_bytes()

    stored, written = sum(end_offsets(broker, topic).values()), written or result["records"]
    if stored != written:
        raise Failure(f"{system.name} acknowledged {written} records and holds {stored}")
    delete_topic(broker, topic)
    wait_for("the topic's files to go", lambda: not broker.segments(topic))

    payload_bytes = result["records"] * workload.record_bytes
    return Sample(
        megabytes_per_second=payload_bytes / 1e6 / result["seconds"],
        cpu_seconds_per_gigabyte=cpu_seconds / (payload_bytes / 1e9),
        peak_resident_mebibytes=peak_bytes / 2**20,
        p50_millis=result["p50Millis"],
        p99_millis=result["p99Millis"],
    )
