"""Names for the values that each broker makes up, so that replies can still be compared whole.

The third producer id that a broker hands out is `producer#3` on either side, in its replies and in
later requests. A time from the broker's clock becomes the number of the request that caused it.
"""

import re
import time
from bisect import bisect
from collections import Counter
from uuid import UUID

from differential.batches import Batch, read_batches
from harness import wait_for

KINDS = {
    "cluster_id": "cluster",
    "leader": "member",
    "log_dir": "directory",
    "member_id": "member",
    "path": "directory",
    "port": "port",
    "producer_id": "producer",
    "producer_id_filters": "producer",
    "session_id": "session",
    "topic_id": "topic",
    "v3_and_below_producer_id": "producer",
}
TIMES = re.compile(r".*timestamp|log_append_time_ms|transaction_start_time_ms")
# A classic member's id is its client's or instance's id, and a UUID.
MEMBER_ID = re.compile(r"(.*)-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
NOTHING = (None, "", -1, 0, UUID(int=0))


def now_ms():
    return time.time_ns() // 1_000_000


class Timeline:
    """When each request began. No two share a millisecond."""

    def __init__(self):
        self._starts = []

    def next_request(self):
        previous = now_ms()
        wait_for("the next millisecond", lambda: now_ms() > previous, interval=0.0002)
        self._starts.append(now_ms())
        return len(self._starts)

    def alias(self, time_ms):
        is_ours = self._starts[0] <= time_ms <= now_ms()
        return f"during request {bisect(self._starts, time_ms)}" if is_ours else time_ms


class Aliases:
    """One broker's, for one sequence."""

    def __init__(self, timeline):
        self._timeline = timeline
        self._aliases, self._values, self._counts = {}, {}, Counter()

    def resolve(self, value, name=None):
        """A request with the broker's own values. One that the sequence made up stays as it is."""
        if isinstance(value, dict):
            return {name: self.resolve(it, name) for name, it in value.items()}
        if isinstance(value, list):
            return [self.resolve(it, name) for it in value]
        if isinstance(value, Batch):
            return value.write(self.resolve(value.producer_id, "producer_id"))
        if name in KINDS and value not in self._values:
            self._aliases.setdefault((KINDS[name], value), value)
        return self._values.get(value, value) if name in KINDS else value

    def disguise(self, value, name=None, parent=None):
        """A reply with aliases, and with its batches taken apart."""
        if isinstance(value, dict):
            return {name: self.disguise(it, name, value) for name, it in value.items()}
        if isinstance(value, list):
            return [self.disguise(it, name, parent) for it in value]
        if name == "records" and value is not None:
            return self.disguise(read_batches(value))
        if name == "usable_bytes" and 0 < value <= parent["total_bytes"]:
            return "what is free at the moment"
        if name in KINDS and value not in NOTHING:
            return self._alias(KINDS[name], value, parent)
        return self._timeline.alias(value) if TIMES.fullmatch(name) else value

    def _alias(self, kind, value, parent):
        if (kind, value) not in self._aliases:
            # Several may first appear in one reply, in any order, so each owner has its own count.
            owner = kind
            if kind == "topic":
                owner = parent.get("name") or kind
            elif kind == "member" and (parts := MEMBER_ID.fullmatch(value)):
                owner = parts[1]
            self._counts[owner] += 1
            alias = f"{owner}#{self._counts[owner]}"
            self._aliases[kind, value], self._values[alias] = alias, value
        return self._aliases[kind, value]
