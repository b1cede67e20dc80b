"""The lines of the table, the marks that they are held to, and the verdict on each."""

import math
from dataclasses import dataclass
from enum import Enum

from compare.samples import Samples, Series

OTTLA, KAFKA = "Ottla", "Kafka"


@dataclass(frozen=True)
class Mark:
    bound: float
    is_floor: bool
    # A goal to reach for, beyond what is required.
    is_reach: bool

    def admits(self, value: float) -> bool:
        return value >= self.bound if self.is_floor else value <= self.bound


def at_least(bound: float, *, reach: bool = False) -> Mark:
    return Mark(bound, is_floor=True, is_reach=reach)


def at_most(bound: float, *, reach: bool = False) -> Mark:
    return Mark(bound, is_floor=False, is_reach=reach)


class Verdict(Enum):
    MET = "met"
    MISSED = "missed"
    UNMARKED = ""
    UNMEASURED = "not measured"


@dataclass(frozen=True)
class Line:
    """The mark bounds the median of `series`, divided by that of `against` if there is one."""

    series: Series
    against: Series | None = None
    mark: Mark | None = None

    def value(self, samples: Samples) -> float | None:
        ours = samples.median(self.series)
        theirs = samples.median(self.against) if self.against else 1
        if ours is None or theirs is None:
            return None
        # No mark admits NaN: a comparison with nothing shows nothing.
        return ours / theirs if theirs else math.nan

    def verdict(self, samples: Samples) -> Verdict:
        if (value := self.value(samples)) is None:
            return Verdict.UNMEASURED
        if not self.mark:
            return Verdict.UNMARKED
        return Verdict.MET if self.mark.admits(value) else Verdict.MISSED


def versus(row: str, measure: str, system: str, mark: Mark | None = None) -> Line:
    """Ottla against another system, in the same row and measure."""
    return Line(Series(row, OTTLA, measure), Series(row, system, measure), mark)


def alone(row: str, measure: str, mark: Mark | None = None) -> Line:
    """A figure of Ottla's, whose mark is in the measure's own unit."""
    return Line(Series(row, OTTLA, measure), None, mark)
