"""The things that grow, their two sizes, and the marks."""

from dataclasses import dataclass

from compare.marks import KAFKA, OTTLA, Line, alone, at_most, versus
from compare.samples import Series

COST = "CPU µs/record"
WHOLE_COST = "CPU µs/record with the kernel's threads"
P99 = "p99 ms"
IDLE = "idle CPU %"
RESIDENT = "idle resident MiB"


@dataclass(frozen=True)
class Growth:
    what: str
    small: int
    toy: int

    def row(self, times: int = 10) -> str:
        return f"{self.small * times:,} {self.what}"

    def line(self, measure: str, bound: float | None = None) -> Line:
        large, small = (Series(self.row(times), OTTLA, measure) for times in (10, 1))
        return Line(large, small, at_most(bound) if bound else None)


PARTITIONS = Growth("partitions", 1_000, toy=30)
CONNECTIONS = Growth("connections", 200, toy=4)
SEGMENTS = Growth("tiered segments", 10_000, toy=8)

LINES = [
    PARTITIONS.line(COST, 1.3),
    # A checkpoint of so many logs has those threads do its writing.
    PARTITIONS.line(WHOLE_COST, 1.3),
    PARTITIONS.line(P99),
    alone(PARTITIONS.row(), IDLE, at_most(1)),
    alone(PARTITIONS.row(), RESIDENT, at_most(150)),
    versus(PARTITIONS.row(), RESIDENT, KAFKA),
    CONNECTIONS.line(COST, 1.3),
    alone(CONNECTIONS.row(), IDLE, at_most(1)),
    SEGMENTS.line(COST, 1.3),
    alone(SEGMENTS.row(), IDLE, at_most(1)),
]
