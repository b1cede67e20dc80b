"""What a part is, and what it is given to measure with."""

import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from compare.marks import Line
from compare.samples import Samples, Series
from compare.table import figure

T = TypeVar("T")


@dataclass
class Run:
    # The part's own. It is empty at the start and removed at the end.
    directory: Path
    rounds: int
    is_toy: bool
    # From `--set`, for every Ottla that is started.
    settings: Mapping[str, str]
    rows: re.Pattern[str]
    # What the rows that match are compared with.
    baseline_rows: Set[str]
    samples: Samples
    samples_path: Path
    failures: list[str] = field(default_factory=list)
    recorded: set[Series] = field(default_factory=set)

    def size(self, full: T, toy: T) -> T:
        return toy if self.is_toy else full

    def wants(self, row: str) -> bool:
        return bool(self.rows.search(row)) or row in self.baseline_rows

    def record(self, row: str, system: str, values: Mapping[str, float]) -> None:
        """Adds one round's values, by measure. They replace any that an earlier run left."""
        for measure, value in values.items():
            if (series := Series(row, system, measure)) not in self.recorded:
                self.recorded.add(series)
                self.samples.values[series] = []
            self.samples.values[series].append(value)
        self.samples.save(self.samples_path)
        shown = ", ".join(f"{figure(value)} {measure}" for measure, value in values.items())
        print(f"{row} | {system} | {shown}", file=sys.stderr)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure in the block fails the benchmark at its end, and lets the rest be measured."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.failures.append(f"{what}: {error!r:.300}")


@dataclass(frozen=True)
class Part:
    name: str
    measure: Callable[[Run], None]
    lines: Sequence[Line]


def in_turn(systems: Sequence[T], round_number: int) -> Sequence[T]:
    """So that none always goes first."""
    return systems[::-1] if round_number % 2 else systems
