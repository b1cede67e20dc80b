"""Finds strays by the objects' own keys and footers, without asking the broker what it has."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from faults.history import Place
from harness import Minio

BUCKET = "tier"
TRAILER_BYTES = 20


class Span(NamedTuple):
    place: Place
    base_offset: int
    end_offset: int
    key: str


class Bucket:
    def __init__(self, store: Minio) -> None:
        self._store = store
        self._spans: dict[str, Span | None] = {}  # No key is written twice.

    def spans(self) -> list[Span]:
        keys = self._store.objects(BUCKET, ".segment")
        self._spans |= {key: self._read(key) for key in keys.keys() - self._spans.keys()}
        return [span for key in keys if (span := self._spans[key])]

    def _read(self, key: str) -> Span | None:
        if (data := self._store.read(BUCKET, key)) is None:
            return None
        length = int.from_bytes(data[-TRAILER_BYTES:][:4])
        footer = json.loads(data[:-TRAILER_BYTES][-length:])
        origin, end_offset = footer["origin"], footer["chunks"][-1]["end_offset"]
        place = Place(origin["topic_name"], origin["object"]["partition"])
        return Span(place, origin["object"]["base_offset"], end_offset, key)


def strays(spans: Iterable[Span], logs: Mapping[Place, range]) -> Iterator[str]:
    """An object must hold some of its log's offsets, and none that another holds."""
    by_place = defaultdict(list)
    for span in sorted(spans):
        by_place[span.place].append(span)
        log = logs.get(span.place, range(0))
        if span.end_offset <= log.start or span.end_offset > log.stop:
            yield f"{span.key} ends at {span.end_offset}, outside the {log} of {span.place}"
    for same_log in by_place.values():
        for one, other in pairwise(same_log):
            if other.base_offset < one.end_offset:
                yield f"{one.key} overlaps {other.key}"
