"""Runs the same workloads against Ottla and Apache Kafka in turn, and prints a Markdown table.

Each run is reported on standard error as it ends; the table goes to standard output.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import report
from harness import Broker, Failure, Kafka, Ottla
from measure import Driver, Sample, measure
from workloads import KAFKA_SETTINGS, SYSTEMS, WORKLOADS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    workloads, systems = [each.name for each in WORKLOADS], [each.name for each in SYSTEMS]
    option = parser.add_argument
    option("--workloads", nargs="+", choices=workloads, default=workloads)
    option("--systems", nargs="+", choices=systems, default=systems)
    option("--rounds", type=int, default=5, help="measured rounds (default: 5)")
    option("--seconds", type=float, default=3, help="length of a run (default: 3)")
    option("--warm-up", type=float, default=8, help="length of the unmeasured runs (default: 8)")
    option("--toy", action="store_true", help="one tiny round, to check that all of this works")
    option("--dir", type=Path, help="where the data goes (default: the temporary directory)")
    option("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Ottla")
    arguments = parser.parse_args()
    if arguments.toy:
        arguments.rounds, arguments.seconds, arguments.warm_up = 1, 0.1, 0
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes KEY=VALUE")
    return arguments


def compare(arguments: argparse.Namespace) -> report.Samples:
    workloads = [each for each in WORKLOADS if each.name in arguments.workloads]
    systems = [each for each in SYSTEMS if each.name in arguments.systems]
    samples: defaultdict[tuple[str, str], list[Sample]] = defaultdict(list)

    with ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=arguments.dir)
        directory = Path(stack.enter_context(scratch))
        driver = stack.enter_context(Driver(directory / "classes"))
        brokers: dict[str, Broker] = {}
        if any(system.broker == "ottla" for system in systems):
            settings = dict(setting.split("=", 1) for setting in arguments.set)
            brokers["ottla"] = stack.enter_context(Ottla(directory / "ottla", settings))
            print(f"Ottla's pid is {brokers['ottla'].process.pid}", file=sys.stderr)
        if any(system.broker == "kafka" for system in systems):
            brokers["kafka"] = stack.enter_context(Kafka(directory / "kafka", KAFKA_SETTINGS))

        # Round 0 warms up the brokers and the driver.
        for number in range(0 if arguments.warm_up > 0 else 1, arguments.rounds + 1):
            title = f"round {number}" if number else "warm-up"
            seconds = arguments.seconds if number else arguments.warm_up
            for workload in workloads:
                # Neither broker always goes first.
                for system in systems if number % 2 else reversed(systems):
                    if not system.runs(workload):
                        continue
                    sample = measure(driver, brokers[system.broker], system, workload, seconds)
                    where = f"{title:8} {workload.name:16} {system.name:14}"
                    print(where, report.one_line(sample), file=sys.stderr)
                    if number:
                        samples[workload.name, system.name].append(sample)
    return samples


def main() -> None:
    arguments = parse_arguments()
    try:
        samples = compare(arguments)
    except Failure as failure:
        sys.exit(f"benchmark failed: {failure}")
    cores = len(os.sched_getaffinity(0))
    print(f"Median (lowest to highest) of {arguments.rounds} x {arguments.seconds:g} s", end="")
    print(f", with the client and the broker on the same {cores} cores.\n")
    print(report.table(samples))


if __name__ == "__main__":
    main()
