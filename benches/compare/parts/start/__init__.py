"""How soon a broker that is started takes a record, and how much memory it has while idle."""

from compare.parts.start import idle, starts
from compare.run import Part, Run


def measure(run: Run) -> None:
    starts.measure(run)
    idle.measure(run)


PART = Part("start", measure, [*starts.LINES, *idle.LINES])
