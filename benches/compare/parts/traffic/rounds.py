"""The order of it all: which brokers run when, the warm-up, and the rounds."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from compare.parts.traffic import limits, pacing
from compare.parts.traffic.cluster import KAFKA_SETTINGS, SHARED_SETTINGS, Cluster, ToyKafka
from compare.parts.traffic.limits import Size
from compare.parts.traffic.perf_tools import PerfTools
from compare.parts.traffic.runs import COMPILING, Trial
from compare.parts.traffic.workloads import (
    KAFKA,
    LATENCY,
    REPLICATED,
    SINGLE,
    UNREPLICATED,
    Workload,
)
from compare.run import Run, in_turn
from harness import Kafka, Ottla

# The bytes stay below what makes the kernel write back or hold up a writer, on 16 GiB or more.
FULL = Size(seconds=1, bytes=10**9)
# By its bytes alone: on a busy machine, a short time could pass before anything is sent.
TOY = Size(seconds=600, bytes=10**6)

WARM_UP = replace(FULL, seconds=3)
WARM_UP_SECONDS_MAX = 60
WARM_CORES_MAX = 0.03


def measure(run: Run) -> None:
    unreplicated = [it for it in UNREPLICATED if run.wants(it.row)]
    replicated = [it for it in REPLICATED if run.wants(it.row)]
    if not unreplicated and not replicated:
        for _ in range(run.rounds):
            _measure_limits(run)
        return

    settings = {**SHARED_SETTINGS, **run.settings}
    with ExitStack() as stack:
        tools = stack.enter_context(closing(PerfTools(run.directory / "classes", run.is_toy)))
        kafka = _start_kafka(run, stack, 1, None)
        with run.attempt("one replica"), Ottla(run.directory / "ottla", settings) as ottla:
            clusters = {"ottla": Cluster([ottla]), "kafka": Cluster([kafka])}
            _measure_rounds(run, unreplicated, clusters, tools, with_limits=True)
        if not replicated:
            return

        brokers = [kafka, *(_start_kafka(run, stack, node, kafka) for node in (2, 3))]
        with Ottla(run.directory / "ottla-3", settings, volumes=3) as ottla:
            clusters = {"ottla": Cluster([ottla]), "kafka": Cluster(brokers)}
            _measure_rounds(run, replicated, clusters, tools, with_limits=False)


def _start_kafka(run: Run, stack: ExitStack, node: int, joins: Kafka | None) -> Kafka:
    home, settings = run.directory / f"kafka-{node}", KAFKA_SETTINGS | {"node.id": node}
    kafka = stack.enter_context(run.size(Kafka, ToyKafka)(home, settings, joins=joins))
    # A toy run must also work in a container, which may forbid this.
    if pacing.is_bbr_the_default() and not run.is_toy:
        pacing.use_reno(kafka)
    return kafka


def _measure_rounds(
    run: Run,
    workloads: Sequence[Workload],
    clusters: Mapping[str, Cluster],
    tools: PerfTools,
    *,
    with_limits: bool,
) -> None:
    size = run.size(FULL, TOY)
    trials = [
        [
            Trial(workload, system, clusters[system.broker], tools, size)
            for system in workload.systems
        ]
        for workload in workloads
    ]
    if workloads and not run.is_toy:
        _warm_up(run, [it for alike in trials for it in alike if it.system.broker == "kafka"])
    for number in range(run.rounds):
        if with_limits:
            _measure_limits(run)
        for alike in trials:
            for trial in in_turn(alike, number):
                row, system = trial.workload.row, trial.system.name
                with run.attempt(f"{row} on {system}"):
                    run.record(row, system, trial.run())


def _warm_up(run: Run, trials: Sequence[Trial]) -> None:
    """A JVM compiles what is called often, so small requests go on until it has little left."""
    with run.attempt("warming up Kafka"):
        for trial in trials:
            trial.run()
        replicas = trials[0].workload.replicas
        # Each broker leads one partition. The fetches come from followers, or from a consumer.
        writes = replace(SINGLE, partitions=replicas, replicas=replicas, clients=4)
        small = [
            replace(trials[0], workload=workload, system=KAFKA, size=WARM_UP)
            for workload in (writes, LATENCY if replicas == 1 else writes)
        ]
        deadline = time.monotonic() + WARM_UP_SECONDS_MAX
        while time.monotonic() < deadline:
            cores = max(trial.run()[COMPILING] for trial in small)
            print(f"Warming up Kafka: {cores:.2f} {COMPILING}", file=sys.stderr)
            if cores < WARM_CORES_MAX:
                break


def _measure_limits(run: Run) -> None:
    for series, limit in limits.LIMITS.items() if run.wants(limits.ROW) else ():
        with run.attempt(series.system):
            os.sync()
            value = limit(run.directory / "limit", run.size(FULL, TOY))
            run.record(series.row, series.system, {series.measure: value})
