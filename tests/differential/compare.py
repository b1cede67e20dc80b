"""Finds the fields in which two replies differ."""

from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

ABSENT = "(absent)"

# Kafka's lists mostly come out of hash tables, so their items are matched by these fields.
IDENTITY = (
    *("name", "topic", "topic_name", "topic_id", "group_id", "member_id", "transactional_id"),
    *("key", "resource_type", "resource_name", "index", "partition", "partition_id"),
    *("partition_index", "producer_id", "first_offset", "api_key", "user", "mechanism"),
)
JUST_PARTITIONS = {"name", "topic", "topic_id", "partitions"}
ORDERED = ("records", "synonyms")


@dataclass
class Request:
    number: int
    api: str
    version: int
    fields: dict[str, Any]


@dataclass
class Mismatch:
    request: Request
    # The names of the fields that lead here, such as `topics.partitions.error_code`.
    field: str
    # The identities of the items on the way.
    items: tuple[tuple, ...]
    kafka: Any
    ottla: Any
    # What holds the field, on each side.
    in_kafka: dict[str, Any]
    in_ottla: dict[str, Any]

    @property
    def place(self):
        return f"{self.request.api}:{self.field}"

    def __str__(self):
        where = "".join(str(list(it)) for it in self.items)
        return f"{self.field} {where}: Kafka has {self.kafka!r}, Ottla has {self.ottla!r}"


@dataclass(frozen=True)
class Difference:
    """One that is meant. `row` begins its row in the manual, and `places` are patterns."""

    row: str
    places: tuple[str, ...]
    fits: Callable[[Mismatch], bool]

    def explains(self, mismatch):
        is_here = any(fnmatchcase(mismatch.place, it) for it in self.places)
        return is_here and self.fits(mismatch)


def mismatches(request, kafka, ottla, path=(), items=()):
    for name in kafka | ottla:
        ours, theirs = ottla.get(name, ABSENT), kafka.get(name, ABSENT)
        if isinstance(ours, list) and isinstance(theirs, list):
            ours, theirs = by_identity(name, ours), by_identity(name, theirs)
            pairs = [
                ((*items, it), theirs.get(it, ABSENT), ours.get(it, ABSENT)) for it in theirs | ours
            ]
        else:
            pairs = [(items, theirs, ours)]
        for where, theirs, ours in pairs:
            if isinstance(theirs, dict) and isinstance(ours, dict):
                yield from mismatches(request, theirs, ours, (*path, name), where)
            elif theirs != ours:
                yield Mismatch(request, ".".join((*path, name)), where, theirs, ours, kafka, ottla)


def by_identity(name, values):
    """A repeated identity is followed by `again`."""
    found = {}
    for position, value in enumerate(values):
        if name in ORDERED:
            identity = (position,)
        elif isinstance(value, dict):
            identity = tuple(value[it] for it in IDENTITY if value.get(it) is not None)
            if value.get("name") and "topic_id" in value:
                identity = (value["name"],)
        else:
            identity = (value,)
        if identity in found and isinstance(value, dict) and value.keys() <= JUST_PARTITIONS:
            # A topic's partitions may be spread over several entries.
            found[identity] = value | {
                "partitions": found[identity]["partitions"] + value["partitions"]
            }
            continue
        while identity in found:
            identity += ("again",)
        found[identity] = value
    return found


def error_codes(value):
    """Those at every depth of a reply."""
    if isinstance(value, list):
        return set().union(*map(error_codes, value))
    if not isinstance(value, dict):
        return set()
    own = {it for name, it in value.items() if name.endswith("error_code")}
    return own.union(*map(error_codes, value.values()))
