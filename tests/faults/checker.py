"""Finds what a history shows to be wrong. It knows Kafka's promises, and nothing of the broker."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from math import inf

from faults.history import Commit, History, Outcome, Place, Reading, Write


class Evidence:
    """What follows from all acknowledgements and reads together."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.outcomes = history.outcomes()
        self.offsets: dict[Write, set[int]] = defaultdict(set)
        for write in history.writes.values():
            if write.offset is not None:
                self.offsets[write].add(write.offset)
        for reading in history.readings:
            for record in reading.records:
                if found := history.writes.get(record.name):
                    self.offsets[found].add(record.offset)

        self.logs: dict[Place, list[tuple[int, Write]]] = defaultdict(list)
        for write, offsets in self.offsets.items():
            self.logs[write.place] += [(offset, write) for offset in offsets]
        for log in self.logs.values():
            log.sort(key=lambda it: it[0])

    def is_aborted(self, write: Write) -> bool:
        return bool(write.transaction and self.outcomes[write.transaction] is Outcome.ABORTED)

    def owed(self, place: Place) -> list[tuple[int, Write, float]]:
        """Each write that readers must get, with its offset and the time from which it may go."""
        rule = self.history.rules[place.topic]
        owed, replaced_at = [], dict[bytes, float]()
        for offset, write in reversed(self.logs[place]):
            if self.is_aborted(write):
                continue
            may_go_at = write.sent_at + rule.retention
            if rule.is_compacted:
                successor = replaced_at.get(write.key, inf)
                replaced_at[write.key] = min(successor, write.sent_at)
                expiry = write.sent_at + rule.tombstone_retention if write.digest is None else inf
                may_go_at = min(may_go_at, successor, expiry)
            owed.append((offset, write, may_go_at))
        return owed[::-1]


def invented(evidence: Evidence) -> Iterator[str]:
    for reading in evidence.history.readings:
        for record in reading.records:
            write = evidence.history.writes.get(record.name)
            found = (reading.place, record.key, record.digest)
            if not write or (write.place, write.key, write.digest) != found:
                yield f"{reading.reader} got {record} from {reading.place}, and nobody sent that"


def duplicated(evidence: Evidence) -> Iterator[str]:
    for write, offsets in evidence.offsets.items():
        if len(offsets) > 1:
            yield f"{write.name} is at offsets {sorted(offsets)} of {write.place}"


def offset_reused(evidence: Evidence) -> Iterator[str]:
    for place, log in evidence.logs.items():
        for (offset, one), (next_offset, other) in pairwise(log):
            if offset == next_offset:
                yield f"offset {offset} of {place} has both {one.name} and {other.name}"


def reordered(evidence: Evidence) -> Iterator[str]:
    for place, log in evidence.logs.items():
        latest: dict[str, Write] = {}
        for offset, write in log:
            if (before := latest.get(write.writer, write)).number > write.number:
                yield f"{write.name} is at offset {offset} of {place}, behind {before.name}"
            latest[write.writer] = write
    for reading in evidence.history.readings:
        for last, offset in pairwise([reading.start - 1, *(it.offset for it in reading.records)]):
            if offset <= last:
                yield f"{reading.reader} got offset {offset} of {reading.place} after {last}"


def lost(evidence: Evidence) -> Iterator[str]:
    """Also finds what retention or compaction deleted without being allowed to."""
    owed = {place: evidence.owed(place) for place in list(evidence.logs)}
    for reading in evidence.history.readings:
        log = owed.get(reading.place, [])
        for first, end, passed_at in _gaps(reading):
            low, high = (bisect_left(log, bound, key=lambda it: it[0]) for bound in (first, end))
            for offset, write, may_go_at in log[low:high]:
                if passed_at < may_go_at:
                    yield f"{reading.reader} missed {write.name}, offset {offset} of {write.place}"


def _gaps(reading: Reading) -> Iterator[tuple[int, float, float]]:
    """Each range of offsets that the reader passed without a record, and when it did."""
    position = reading.start
    for record in reading.records:
        if record.offset > position:
            yield position, record.offset, record.read_at
        position = max(position, record.offset + 1)
    if reading.ended_at is not None:
        yield position, inf, reading.ended_at


def resurrected(evidence: Evidence) -> Iterator[str]:
    """A tombstone may go, but not before the values that it deletes."""
    for reading in evidence.history.readings:
        if reading.ended_at is None or not evidence.history.rules[reading.place.topic].is_compacted:
            continue
        newest = {write.key: (offset, write) for offset, write, _ in evidence.owed(reading.place)}
        for key, record in {it.key: it for it in reading.records}.items():
            offset, write = newest.get(key, (-1, None))
            if write and write.digest is None and record.digest and record.offset < offset:
                yield f"{reading.place} ends with {record.name}, which {write.name} deleted"


def aborted_read(evidence: Evidence) -> Iterator[str]:
    for reading in evidence.history.readings:
        for record in reading.records if reading.is_read_committed else []:
            if (write := evidence.history.writes.get(record.name)) and evidence.is_aborted(write):
                yield f"{reading.reader} got {write.name}, offset {record.offset} of {write.place}"


def half_transaction(evidence: Evidence) -> Iterator[str]:
    """A part that has an offset and does not show is `lost`. This finds one that has none."""
    for write in evidence.history.writes.values():
        if write.transaction and not evidence.is_aborted(write) and write not in evidence.offsets:
            yield f"{write.name} is committed, and {write.place} does not reach to it"


def wrong_committed_offset(evidence: Evidence) -> Iterator[str]:
    for (group, place), calls in evidence.history.offsets.items():
        possible: set[int | None] = {None}
        for call in calls:
            if isinstance(call, Commit):
                match evidence.outcomes.get(call.transaction, call.transaction.outcome):
                    case Outcome.COMMITTED:
                        possible = {call.offset}
                    case Outcome.UNKNOWN:
                        possible.add(call.offset)
            elif call.offset not in possible:
                yield f"group {group} is at {call.offset} of {place}, and not at one of {possible}"


CHECKS: list[Callable[[Evidence], Iterator[str]]] = [
    invented,
    duplicated,
    offset_reused,
    reordered,
    lost,
    resurrected,
    aborted_read,
    half_transaction,
    wrong_committed_offset,
]


def anomalies(history: History) -> dict[str, list[str]]:
    """By the name of the check that found them."""
    evidence = Evidence(history)
    return {check.__name__: found for check in CHECKS if (found := list(check(evidence)))}
