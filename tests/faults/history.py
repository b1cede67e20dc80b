"""What the clients asked for and what they were told. Times are the wall clock's, in seconds."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import NamedTuple


class Place(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}-{self.partition}"


class Rule(NamedTuple):
    """What a topic's configs let the broker delete."""

    retention: float = inf
    is_compacted: bool = False
    tombstone_retention: float = inf


class Outcome(Enum):
    COMMITTED = auto()
    ABORTED = auto()
    UNKNOWN = auto()


@dataclass(eq=False)
class Transaction:
    """Its writes are all acknowledged before it is committed."""

    outcome: Outcome = Outcome.UNKNOWN
    ended_at: float = inf


@dataclass(eq=False)
class Write:
    writer: str
    number: int  # in the order in which the writer sent them
    place: Place
    key: bytes
    digest: int | None  # of the value, or None for a tombstone
    sent_at: float
    transaction: Transaction | None = None
    offset: int | None = None  # once it is acknowledged
    acknowledged_at: float = inf

    @property
    def name(self) -> str:
        """Travels in a header, since a tombstone has no value."""
        return f"{self.writer}#{self.number}"


class Record(NamedTuple):
    offset: int
    name: str
    key: bytes
    digest: int | None
    read_at: float


@dataclass
class Reading:
    """What one consumer got from one partition, from `start` on and without a seek."""

    reader: str
    place: Place
    is_read_committed: bool
    start: int
    records: list[Record] = field(default_factory=list)
    ended_at: float | None = None  # if it reached the end, after every producer had finished


class Commit(NamedTuple):
    """One that is made outside a transaction has a transaction to itself, without writes."""

    offset: int
    transaction: Transaction


class Lookup(NamedTuple):
    offset: int | None


@dataclass
class History:
    rules: Mapping[str, Rule]
    writes: dict[str, Write] = field(default_factory=dict)
    readings: list[Reading] = field(default_factory=list)
    # One client makes all of a group's calls, each after the last has returned.
    offsets: dict[tuple[str, Place], list[Commit | Lookup]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def transactions(self) -> set[Transaction]:
        """Those that have writes."""
        return {it.transaction for it in self.writes.values() if it.transaction}

    def outcomes(self) -> dict[Transaction, Outcome]:
        """One whose end is unknown has been committed if anything of it was read as committed."""
        readings = (it for it in self.readings if it.is_read_committed)
        names = {record.name for reading in readings for record in reading.records}
        shown = {self.writes[name].transaction for name in names & self.writes.keys()}
        guess = {True: Outcome.COMMITTED, False: Outcome.ABORTED}
        return {
            it: guess[it in shown] if it.outcome is Outcome.UNKNOWN else it.outcome
            for it in self.transactions()
        }

    def lose_disks(self, reach: Mapping[Place, int], saved_until: float) -> None:
        """Takes back the promises that a restore need not keep.

        It must keep all that was done by `saved_until`, and every plain write below the `reach`
        that it reports. A later transaction or commit may be there or not.
        """
        for transaction, outcome in self.outcomes().items():
            transaction.outcome = outcome
        self.readings.clear()

        def doubt(transaction: Transaction) -> None:
            if transaction.outcome is Outcome.COMMITTED and transaction.ended_at > saved_until:
                transaction.outcome = Outcome.UNKNOWN

        for write in self.writes.values():
            is_owed = write.acknowledged_at <= saved_until
            if write.transaction:
                doubt(write.transaction)
                is_owed = write.transaction.outcome is Outcome.COMMITTED
            if not is_owed and write.offset is not None and write.offset >= reach[write.place]:
                write.offset = None

        for (_, place), calls in self.offsets.items():
            commits = [it for it in calls if isinstance(it, Commit)]
            for commit in commits:
                doubt(commit.transaction)
            calls[:] = [it._replace(offset=min(it.offset, reach[place])) for it in commits]

    def go_on(self) -> None:
        """Producers start again, so no reading has reached the end any more."""
        for reading in self.readings:
            reading.ended_at = None
