"""Throughput and CPU against Kafka as an SVG: a bar for each ratio, and a tick at its mark."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from compare.marks import Line, Verdict
from compare.samples import Samples
from compare.table import figure

# A measure, its heading, and whether more of it is better.
PANELS = [
    ("MB/s", "Ottla's throughput, times Kafka's", True),
    ("CPU s/GB", "Kafka's CPU per GB, times Ottla's", False),
]
LABEL_WIDTH, PANEL_WIDTH, AXIS_WIDTH, TOP, ROW_HEIGHT = 300, 280, 225, 62, 19
RATIO_MIN, RATIO_MAX = 0.5, 16
BEYOND = {RATIO_MIN: "≤ ", RATIO_MAX: "≥ "}

# It has a background of its own, since a page's theme need not be the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #dde2e7 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9ba4ae; --grid: #30363d }
}
text { font: 12px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .faint { fill: var(--faint) } .heading { font-weight: 600 }
.grid { stroke: var(--grid) } .level { stroke: var(--faint) }
.mark { stroke: var(--ink); stroke-width: 2 }
.met { fill: #3b8eea } .missed { fill: #e8710a } .unmarked { fill: #98a1ab }
"""


def plot(lines: Sequence[Line], samples: Samples) -> str:
    drawn = [line for line in lines if _is_drawn(line, samples)]
    rows = list(dict.fromkeys(line.series[:2] for line in drawn))
    width, bottom = LABEL_WIDTH + PANEL_WIDTH * len(PANELS), TOP + ROW_HEIGHT * len(rows)
    shapes = [f"<style>{STYLE}</style>", '<rect class="paper" width="100%" height="100%" rx="6"/>']
    shapes += _labels(rows)
    for number, (measure, heading, is_more_better) in enumerate(PANELS):
        left = LABEL_WIDTH + PANEL_WIDTH * number
        shapes += _axis(left, bottom, heading)
        for line in (it for it in drawn if it.series.measure == measure):
            middle = _middle(rows.index(line.series[:2]))
            shapes += _bar(line, samples, left, middle, 1 if is_more_better else -1)
    shapes += _legend(bottom + 26)
    box = f'width="{width}" height="{bottom + 44}" viewBox="0 0 {width} {bottom + 44}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {box}>', *shapes, "</svg>\n"])


def _is_drawn(line: Line, samples: Samples) -> bool:
    """Goals to reach for are left to the table, since they do not compare like with like."""
    return (
        line.against is not None
        and line.against.system.startswith("Kafka")
        and any(line.series.measure == measure for measure, *_ in PANELS)
        and not (line.mark and line.mark.is_reach)
        and (line.value(samples) or 0) > 0
    )


def _labels(rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    for number, (row, system) in enumerate(rows):
        if variant := system.partition(" ")[2]:
            row += f", {variant}"
        yield _text(LABEL_WIDTH - 10, _middle(number), row, anchor="end")


def _axis(left: int, bottom: int, heading: str) -> Iterator[str]:
    yield _text(left, 22, heading, "heading")
    for power in range(round(math.log2(RATIO_MIN)), round(math.log2(RATIO_MAX)) + 1):
        x = _place(left, 2**power)
        yield _text(x, TOP - 14, BEYOND.get(2**power, "") + f"{2**power:g}", "faint", "middle")
        yield _upright(x, TOP - 4, bottom, "grid" if power else "level")


def _bar(line: Line, samples: Samples, left: int, middle: float, power: int) -> Iterator[str]:
    ratio = (line.value(samples) or 0) ** power
    start, end = sorted([_place(left, 1), _place(left, ratio)])
    yield _block(start, middle, end - start, line.verdict(samples))
    if line.mark:
        tick = _place(left, line.mark.bound**power)
        yield _upright(tick, middle - 8, middle + 8, "mark")
        end = max(end, tick)
    yield _text(end + 5, middle, figure(ratio))


def _legend(middle: int) -> Iterator[str]:
    yield _text(14, middle, "Both brokers sync writes, unless relaxed", "faint")
    names = {Verdict.MET: "met", Verdict.MISSED: "missed", Verdict.UNMARKED: "no mark"}
    for number, (verdict, name) in enumerate(names.items()):
        yield _block(LABEL_WIDTH + 100 * number, middle, 18, verdict)
        yield _text(LABEL_WIDTH + 100 * number + 24, middle, name)
    yield _upright(LABEL_WIDTH + 316, middle - 8, middle + 8, "mark")
    yield _text(LABEL_WIDTH + 324, middle, "the mark")


def _place(left: int, ratio: float) -> float:
    shown = min(max(ratio, RATIO_MIN), RATIO_MAX)
    return left + AXIS_WIDTH * math.log(shown / RATIO_MIN, RATIO_MAX / RATIO_MIN)


def _middle(row_number: int) -> float:
    return TOP + ROW_HEIGHT * (row_number + 0.5)


def _block(x: float, middle: float, width: float, verdict: Verdict) -> str:
    size = f'width="{max(width, 2):.0f}" height="12"'
    return f'<rect class="{verdict.name.lower()}" x="{x:.0f}" y="{middle - 6:.0f}" {size}/>'


def _upright(x: float, top: float, bottom: float, style: str) -> str:
    return f'<path class="{style}" d="M{x:.0f} {top:.0f}V{bottom:.0f}"/>'


def _text(x: float, middle: float, words: str, style: str = "", anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{middle + 4:.0f}" text-anchor="{anchor}"'
    return f'<text class="{style}" {place}>{escape(words)}</text>'
