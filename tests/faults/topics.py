"""The topics that the clients work on, with timers so short that every mechanism is always busy."""

from typing import NamedTuple

from faults.history import Place, Rule

RETENTION_MS = 5000
TOMBSTONE_RETENTION_MS = 2000


class Topic(NamedTuple):
    name: str
    partitions: int
    rule: Rule
    configs: dict[str, object]

    def places(self) -> list[Place]:
        return [Place(self.name, number) for number in range(self.partitions)]


EVICTED = Topic("evicted", 2, Rule(), {"retention.ms": -1, "local.retention.ms": 500})
KEPT = Topic("kept", 1, Rule(), {"retention.ms": -1})
EXPIRING = Topic(
    "expiring",
    1,
    Rule(retention=RETENTION_MS / 1000),
    {"retention.ms": RETENTION_MS, "local.retention.ms": 500, "max.message.bytes": 16 << 20},
)
COMPACTED = Topic(
    "compacted",
    2,
    Rule(is_compacted=True, tombstone_retention=TOMBSTONE_RETENTION_MS / 1000),
    {
        "cleanup.policy": "compact",
        "min.cleanable.dirty.ratio": 0.01,
        "delete.retention.ms": TOMBSTONE_RETENTION_MS,
    },
)

TOPICS = [EVICTED, KEPT, EXPIRING, COMPACTED]
PLACES = [place for topic in TOPICS for place in topic.places()]
RULES = {topic.name: topic.rule for topic in TOPICS}
