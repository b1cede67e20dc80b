"""The samples as a Markdown table."""

import math
from collections.abc import Callable, Iterator, Mapping
from statistics import median

from measure import Sample
from workloads import SYSTEMS, WORKLOADS

# By the names of the workload and the system.
Samples = Mapping[tuple[str, str], list[Sample]]

MEASURES: dict[str, Callable[[Sample], float | None]] = {
    "MB/s": lambda sample: sample.megabytes_per_second,
    "p50 ms": lambda sample: sample.p50_millis,
    "p99 ms": lambda sample: sample.p99_millis,
    "CPU s/GB": lambda sample: sample.cpu_seconds_per_gigabyte,
    "peak MiB": lambda sample: sample.peak_resident_mebibytes,
}


def one_line(sample: Sample) -> str:
    values = ((name, value_of(sample)) for name, value_of in MEASURES.items())
    return ", ".join(f"{figure(value)} {name}" for name, value in values if value is not None)


def table(samples: Samples) -> str:
    heading = ["Workload", "Durability", "Measure", "Ottla", "Kafka", "Ottla / Kafka"]
    rows = [heading, *_rows(samples)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _rows(samples: Samples) -> Iterator[list[str]]:
    for workload in WORKLOADS:
        for durability in ("relaxed", "durable"):
            labels = [workload.name, durability]
            pair = [system.name for system in SYSTEMS if system.durability == durability]
            for name, value_of in MEASURES.items():
                ottla, kafka = (
                    _values(samples.get((workload.name, system), []), value_of) for system in pair
                )
                if ottla or kafka:
                    yield [*labels, name, _summary(ottla), _summary(kafka), _ratio(ottla, kafka)]
                    labels = ["", ""]


def _values(samples: list[Sample], value_of: Callable[[Sample], float | None]) -> list[float]:
    return [value for value in map(value_of, samples) if value is not None]


def _summary(values: list[float]) -> str:
    if len(values) < 2:
        return "".join(map(figure, values))
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def _ratio(ottla: list[float], kafka: list[float]) -> str:
    return figure(median(ottla) / median(kafka)) if ottla and kafka and median(kafka) else ""


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"
