"""Measures Ottla beside Apache Kafka and the machine's limits, and prints a Markdown table.

Samples go to standard error and to a file as they are taken. With --only or --rows, that file
keeps its samples of the rest. The exit status is 1 if something could not be measured; a missed
mark is no failure.
"""

import argparse
import re
import signal
import sys
import tempfile
import time
from pathlib import Path

from compare.host import describe_machine
from compare.page import publish
from compare.parts import PARTS
from compare.run import Run
from compare.samples import Samples
from compare.table import summary, table
from harness import Failure
from harness.paths import REPOSITORY

PAGE = REPOSITORY / "docs/performance.md"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    names = [part.name for part in PARTS]
    option = parser.add_argument
    option("--only", nargs="*", choices=names, default=names, help="the parts to measure, if any")
    option("--rows", default="", metavar="REGEX", help="measure only the rows that match")
    option("--rounds", type=int, default=5, help="measured rounds (default: 5)")
    option("--toy", action="store_true", help="one tiny round, to check that all of this works")
    option("--dir", type=Path, help="where the data goes (default: the temporary directory)")
    option("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Ottla")
    option("--samples", type=Path, help="where the samples go (default: target/benchmark.json)")
    option(
        "--publish",
        nargs="?",
        type=Path,
        const=PAGE,
        metavar="PAGE",
        help="rewrite the table and the plot of docs/performance.md",
    )
    arguments = parser.parse_args()
    # The table is of Ottla's defaults, so no other samples may find their way into it.
    if arguments.set and arguments.publish:
        parser.error("results with --set cannot be published")
    if arguments.toy and arguments.publish and arguments.publish.resolve() == PAGE:
        parser.error("a toy run cannot be published")
    name = f"benchmark{'-toy' if arguments.toy else '-set' if arguments.set else ''}.json"
    arguments.samples = arguments.samples or REPOSITORY / "target" / name
    arguments.is_whole = set(arguments.only) == set(names) and not arguments.rows
    if arguments.rounds < 1:
        parser.error("--rounds must be above zero")
    if not all("=" in setting for setting in arguments.set):
        parser.error("--set takes KEY=VALUE")
    if arguments.dir and not arguments.dir.is_dir():
        parser.error(f"--dir: {arguments.dir} is not a directory")
    try:
        arguments.rows = re.compile(arguments.rows)
    except re.error as error:
        parser.error(f"--rows: {error}")
    lines = (line for part in PARTS if part.name in arguments.only for line in part.lines)
    if arguments.only and not any(arguments.rows.search(line.series.row) for line in lines):
        parser.error("--rows matches no workload")
    return arguments


def measure(arguments: argparse.Namespace, samples: Samples) -> list[str]:
    """Returns what failed."""
    failures = []
    for part in (it for it in PARTS if it.name in arguments.only):
        wanted = [it for it in part.lines if arguments.rows.search(it.series.row)]
        if not wanted:
            continue
        started = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="ottla-bench-", dir=arguments.dir) as directory:
            run = Run(
                directory=Path(directory),
                rounds=1 if arguments.toy else arguments.rounds,
                is_toy=arguments.toy,
                settings=dict(setting.split("=", 1) for setting in arguments.set),
                rows=arguments.rows,
                baseline_rows={it.against.row for it in wanted if it.against},
                samples=samples,
                samples_path=arguments.samples,
            )
            with run.attempt(part.name):
                part.measure(run)
        print(f"{part.name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
        failures += run.failures
        missing = dict.fromkeys(it.series for it in wanted if it.series not in run.recorded)
        failures += [f"not measured: {', '.join(series)}" for series in missing]
    return failures


def main() -> None:
    arguments = parse_arguments()
    # Gigabytes of data go with the temporary directory, but only on an orderly exit.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if arguments.samples.exists() and not arguments.is_whole:
        samples = Samples.load(arguments.samples)
    else:
        samples = Samples(describe_machine(arguments.dir or Path(tempfile.gettempdir())))
    failures = measure(arguments, samples)
    lines = [line for part in PARTS for line in part.lines]
    measured = [line for line in lines if line.series in samples.values]
    print(table(measured, samples, is_aligned=True), summary(measured, samples), sep="\n\n")
    if failures:
        sys.exit("\n  ".join(["The benchmark failed:", *failures]))
    if arguments.publish:
        try:
            publish(arguments.publish, lines, samples)
        except (Failure, OSError) as error:
            sys.exit(f"Nothing was published: {error}")


if __name__ == "__main__":
    main()
