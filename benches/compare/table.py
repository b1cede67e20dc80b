"""The samples as one Markdown table."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from compare.marks import Line, Mark, Verdict
from compare.samples import Samples, Series

HEADING = ["Workload", "System", "Measure", "Result", "Against", "Its result", "Ratio", "Mark"]


def table(lines: Sequence[Line], samples: Samples, *, is_aligned: bool = False) -> str:
    rows = [HEADING, ["---"] * len(HEADING), *_rows(lines, samples)]
    if is_aligned:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows = [list(map(str.ljust, row, widths)) for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def summary(lines: Sequence[Line], samples: Samples) -> str:
    def share(is_reach: bool) -> str:
        marked = [it for it in lines if it.mark and it.mark.is_reach == is_reach]
        return f"{sum(it.verdict(samples) is Verdict.MET for it in marked)} of {len(marked)}"

    return (
        f"Machine: {samples.machine}. Rounds: {samples.rounds()}, unless a result says otherwise;"
        " each is their median, then the lowest and highest.\n"
        f"Met: {share(False)} marks, and {share(True)} goals to reach for."
    )


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def _rows(lines: Sequence[Line], samples: Samples) -> Iterator[list[str]]:
    above = None
    for line in lines:
        series, against, value = line.series, line.against, line.value(samples)
        yield [
            "" if above and above.row == series.row else series.row,
            "" if above and above[:2] == series[:2] else series.system,
            "" if above == series else series.measure,
            "" if above == series else _spread(series, samples),
            _difference(against, series) if against else "",
            _spread(against, samples) if against else "",
            figure(value) if against and value is not None else "",
            _mark(line.mark, line.verdict(samples)) if line.mark else "",
        ]
        above = series


def _difference(against: Series, series: Series) -> str:
    """The least that tells the two apart."""
    if against.system != series.system:
        return against.system
    return against.row if against.row != series.row else against.measure


def _spread(series: Series, samples: Samples) -> str:
    values = samples.values.get(series, [])
    if len(values) < 2:
        return f"{figure(values[0])} (once)" if values else ""
    fewer = f", {len(values)} rounds" if len(values) < samples.rounds() else ""
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))}{fewer})"


def _mark(mark: Mark, verdict: Verdict) -> str:
    bound = f"{mark.bound:.3g}" if mark.bound < 100 else f"{mark.bound:,.0f}"
    word = verdict.value if verdict is Verdict.MET else f"**{verdict.value}**"
    return f"{'reach for ' if mark.is_reach else ''}{'≥' if mark.is_floor else '≤'} {bound}: {word}"
