"""The checker passes a sound history, and each of its checks fails on a doctored one."""

from math import inf

import pytest

from faults.bucket import Span, strays
from faults.checker import CHECKS, anomalies
from faults.history import (
    Commit,
    History,
    Lookup,
    Outcome,
    Place,
    Reading,
    Record,
    Rule,
    Transaction,
    Write,
)

PLAIN, OTHER = Place("plain", 0), Place("plain", 1)
EXPIRING, COMPACTED = Place("expiring", 0), Place("compacted", 0)
RULES = {
    "plain": Rule(),
    "expiring": Rule(retention=50),
    "compacted": Rule(is_compacted=True, tombstone_retention=50),
}
NOW = 100


class Scene:
    """A sound history, in which a final read shows the logs as they are in `shown`."""

    def __init__(self):
        self.history = History(RULES)
        self.committed = Transaction(Outcome.COMMITTED, ended_at=70)
        self.aborted = Transaction(Outcome.ABORTED, ended_at=70)
        self.first, self.second = self.write(PLAIN, 0), self.write(PLAIN, 1)
        self.left = self.write(PLAIN, 2, self.committed)
        self.right = self.write(OTHER, 0, self.committed)
        self.void = self.write(PLAIN, 4, self.aborted)
        self.last = self.write(PLAIN, 6, at=90)
        self.expired, self.fresh = self.write(EXPIRING, 0, at=10), self.write(EXPIRING, 1)
        self.replaced, self.newest = self.write(COMPACTED, 0), self.write(COMPACTED, 1)
        self.deleted = self.write(COMPACTED, 2, key=b"b", at=10)
        self.old_tombstone = self.write(COMPACTED, 3, key=b"b", at=20, digest=None)
        self.tombstone = self.write(COMPACTED, 4, key=b"c", digest=None)
        self.write(COMPACTED, 5, self.aborted)
        self.shown = {
            PLAIN: {0: self.first, 1: self.second, 2: self.left, 6: self.last},
            OTHER: {0: self.right},
            EXPIRING: {1: self.fresh},
            COMPACTED: {1: self.newest, 4: self.tombstone},
        }
        self.calls = self.history.offsets["group", PLAIN]
        self.calls += [Lookup(None), Commit(1, Transaction(Outcome.COMMITTED, 60)), Lookup(1)]
        self.calls += [Commit(3, self.committed), Commit(5, self.aborted), Lookup(3)]

    def write(self, place, offset, transaction=None, key=b"a", at=60, digest=7):
        number = len(self.history.writes)
        write = Write("writer", number, place, key, digest, at, transaction, offset, at)
        self.history.writes[write.name] = write
        return write

    def read(self, place, log, at=NOW, is_read_committed=True, ended_at=None):
        records = [Record(offset, it.name, it.key, it.digest, at) for offset, it in log.items()]
        reading = Reading("reader", place, is_read_committed, 0, records, ended_at)
        self.history.readings.append(reading)
        return reading

    def show(self, write):
        self.shown[write.place] = dict(
            sorted({**self.shown[write.place], write.offset: write}.items())
        )

    def hide(self, write):
        self.shown[write.place] = {
            k: v for k, v in self.shown[write.place].items() if v is not write
        }

    def restore(self, reach, saved_until):
        """`reach` is where PLAIN and OTHER end."""
        ends = {**dict.fromkeys(self.shown, inf), PLAIN: reach[0], OTHER: reach[1]}
        self.history.lose_disks(ends, saved_until)
        for place, log in self.shown.items():
            self.shown[place] = {offset: it for offset, it in log.items() if offset < ends[place]}

    def verdict(self):
        for place, log in self.shown.items():
            self.read(place, log, ended_at=NOW)
        return set(anomalies(self.history))


def unacknowledged(scene, *offsets):
    write = scene.write(PLAIN, None)
    scene.shown[PLAIN] |= dict.fromkeys(offsets, write)


def in_doubt(scene, *hidden):
    scene.committed.outcome = Outcome.UNKNOWN
    for write in hidden:
        scene.hide(write)


def swapped(scene):
    scene.first.offset, scene.second.offset = 1, 0
    scene.shown[PLAIN] |= {0: scene.second, 1: scene.first}


def altered(scene):
    records = scene.read(PLAIN, {0: scene.first}).records
    records[0] = records[0]._replace(digest=8)


def after_restore(reach, saved_until, offset):
    return lambda it: (it.restore(reach, saved_until), it.calls.append(Lookup(offset)))


SOUND = {
    "as it is": lambda it: None,
    "an unanswered write is absent": unacknowledged,
    "an unanswered write is present": lambda it: unacknowledged(it, 7),
    "a transaction in doubt is whole": in_doubt,
    "read_uncommitted shows an aborted record": lambda it: it.read(
        PLAIN, {0: it.first, 1: it.second, 2: it.left, 4: it.void}, is_read_committed=False
    ),
    "nothing has been deleted yet": lambda it: [
        it.show(write) for write in (it.expired, it.replaced, it.deleted, it.old_tombstone)
    ],
    "a commit in doubt holds": lambda it: it.calls.extend([Commit(6, Transaction()), Lookup(6)]),
    "a commit in doubt does not": lambda it: it.calls.extend([Commit(6, Transaction()), Lookup(3)]),
    "a restore loses what was not saved": after_restore((4, 1), 80, 3),
    "a restore loses a whole transaction": after_restore((2, 0), 65, 1),
}
DOCTORED = {
    "a value differs": (altered, "invented"),
    "a record is in another partition": (
        lambda it: it.read(EXPIRING, {0: it.first}),
        "invented",
    ),
    "a retry is stored again": (lambda it: unacknowledged(it, 7, 8), "duplicated"),
    "a record is not where it was acknowledged": (
        lambda it: (it.hide(it.last), it.shown[PLAIN].update({7: it.last})),
        "duplicated lost",
    ),
    "an offset is given twice": (
        lambda it: it.write(PLAIN, 6, it.aborted),
        "offset_reused",
    ),
    "two writes change places": (swapped, "reordered"),
    "a reader goes back": (
        lambda it: it.read(OTHER, {0: it.right}).records.append(it.history.readings[0].records[0]),
        "reordered",
    ),
    "a write is missing": (lambda it: it.hide(it.second), "lost"),
    "the last write is missing": (lambda it: it.hide(it.last), "lost"),
    "a write is missing for a while": (lambda it: it.read(PLAIN, {1: it.second}), "lost"),
    "a write that was read is missing": (
        lambda it: it.read(PLAIN, it.shown[PLAIN] | {7: it.write(PLAIN, None)}),
        "lost",
    ),
    "retention takes too much": (lambda it: it.hide(it.fresh), "lost"),
    "retention comes early": (lambda it: it.read(EXPIRING, {1: it.fresh}, at=59), "lost"),
    "an aborted record replaces a key": (lambda it: it.hide(it.newest), "lost"),
    "a tombstone goes early": (lambda it: it.hide(it.tombstone), "lost"),
    "a deleted key returns": (lambda it: it.show(it.deleted), "resurrected"),
    "an aborted record shows": (lambda it: it.show(it.void), "aborted_read"),
    "half of a commit shows": (lambda it: it.hide(it.right), "lost"),
    "half of a transaction in doubt shows": (lambda it: in_doubt(it, it.right), "lost"),
    "only a transaction's offset shows": (
        lambda it: in_doubt(it, it.left, it.right),
        "wrong_committed_offset",
    ),
    "a commit is forgotten": (lambda it: it.calls.append(Lookup(1)), "wrong_committed_offset"),
    "a group is forgotten": (lambda it: it.calls.append(Lookup(None)), "wrong_committed_offset"),
    "an aborted offset shows": (lambda it: it.calls.append(Lookup(5)), "wrong_committed_offset"),
    "a restore loses what was saved": (after_restore((4, 1), 95, 3), "lost"),
    "a restore splits a transaction": (after_restore((4, 0), 65, 3), "half_transaction"),
    "a restore keeps an offset without its transaction": (
        after_restore((2, 0), 65, 2),
        "wrong_committed_offset",
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_history_passes(name):
    SOUND[name](scene := Scene())
    assert scene.verdict() == set()


@pytest.mark.parametrize("name", DOCTORED)
def test_a_doctored_history_fails(name):
    doctor, kinds = DOCTORED[name]
    doctor(scene := Scene())
    assert scene.verdict() == set(kinds.split())


def test_every_check_is_shown_to_fail():
    assert {kinds for _, kinds in DOCTORED.values()} >= {check.__name__ for check in CHECKS}


@pytest.mark.parametrize(
    ("place", "base", "end"),
    [(PLAIN, 0, 4), (PLAIN, 4, 8), (PLAIN, 10, 14), (PLAIN, 12, 30), (OTHER, 0, 4)],
    ids=["deleted", "twice", "overlapping", "beyond the end", "of no log"],
)
def test_a_stray_object_is_found(place, base, end):
    needed, logs = [Span(PLAIN, 4, 8, "a"), Span(PLAIN, 8, 12, "b")], {PLAIN: range(5, 20)}
    assert not list(strays(needed, logs))
    [message] = strays([*needed, Span(place, base, end, "stray")], logs)
    assert "stray" in message
