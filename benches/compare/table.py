"""The samples as one Markdown table."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from compare.marks import OTTLA, Line, Verdict
from compare.samples import Samples, Series

HEADING = ["Workload", "Measure", "Result", "Against", "Its result", "Ratio", "Mark", "Verdict"]


def table(lines: Sequence[Line], samples: Samples, *, is_aligned: bool = False) -> str:
    rows = [HEADING, ["---"] * len(HEADING), *_rows(lines, samples)]
    if is_aligned:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows = [list(map(str.ljust, row, widths)) for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tally(lines: Sequence[Line], samples: Samples) -> str:
    def share(is_reach: bool) -> str:
        marked = [it for it in lines if it.mark and it.mark.is_reach == is_reach]
        return f"{sum(it.verdict(samples) is Verdict.MET for it in marked)} of {len(marked)}"

    return f"Met: {share(False)} marks, and {share(True)} goals to reach for."


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(float(f'{value:.3g}')))))}f}"


def _rows(lines: Sequence[Line], samples: Samples) -> Iterator[list[str]]:
    above = None
    for line in lines:
        series, against, value = line.series, line.against, line.value(samples)
        measure = series.measure if series.system == OTTLA else f"{series.system}, {series.measure}"
        verdict = line.verdict(samples)
        yield [
            "" if above and above.row == series.row else series.row,
            "" if above == series else measure,
            "" if above == series else _spread(series, samples),
            _difference(against, series) if against else "",
            _spread(against, samples) if against else "",
            figure(value) if against and value is not None else "",
            _mark(line),
            f"**{verdict.value}**" if verdict is Verdict.MISSED else verdict.value,
        ]
        above = series


def _difference(against: Series, series: Series) -> str:
    return ", ".join(theirs for theirs, ours in zip(against, series, strict=True) if theirs != ours)


def _spread(series: Series, samples: Samples) -> str:
    values = samples.values.get(series, [])
    if len(values) < 2:
        return "".join(map(figure, values))
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def _mark(line: Line) -> str:
    if not (mark := line.mark):
        return ""
    bound = f"{mark.bound:.3g}" if mark.bound < 100 else f"{mark.bound:,.0f}"
    return f"{'reach: ' if mark.is_reach else ''}{'≥' if mark.is_floor else '≤'} {bound}"
