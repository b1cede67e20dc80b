"""Puts the results into a Markdown page, between two comments, and the plot beside it."""

from collections.abc import Sequence
from pathlib import Path

from compare.marks import Line, Verdict
from compare.plot import plot
from compare.samples import Samples
from compare.table import summary, table
from harness import Failure

BEGIN, END = "<!-- benches/run --publish writes from here -->", "<!-- to here -->"


def publish(page: Path, lines: Sequence[Line], samples: Samples) -> None:
    """Refuses a table with gaps, in which a missed mark could go unseen."""
    if gaps := [it.series for it in lines if it.verdict(samples) is Verdict.UNMEASURED]:
        raise Failure(f"{len(gaps)} lines are not measured, among them {', '.join(gaps[0])}")
    before, _, rest = page.read_text().partition(BEGIN)
    _, end, after = rest.partition(END)
    if not end:
        raise Failure(f"{page} has no `{BEGIN}` followed by `{END}`")
    picture = page.with_suffix(".svg")
    picture.write_text(plot(lines, samples))
    image = f"![Throughput and CPU per GB, as multiples of Kafka's]({picture.name})"
    blocks = [before + BEGIN, summary(lines, samples), image, table(lines, samples), END + after]
    page.write_text("\n\n".join(blocks))
