"""What the sequences with records share: writing them, and reading them in every way."""

from collections import defaultdict
from dataclasses import dataclass, field

from differential.aliases import now_ms
from differential.batches import CODECS, Batch, Record
from differential.brokers import NEVER_MS
from differential.sequences.base import Sequence, step

HOUR_MS = 3_600_000
# Too recent for retention or a new segment, and too old to be taken for the broker's own time.
YESTERDAY = now_ms() - 24 * HOUR_MS
PLENTY = 1 << 20
CONFIGS = (
    {},
    {"max.message.bytes": "400"},
    {"cleanup.policy": "compact"},
    {"message.timestamp.type": "LogAppendTime"},
    {"message.timestamp.before.max.ms": str(30 * HOUR_MS), "min.insync.replicas": "2"},
)
CODEC_CONFIGS = (
    {"max.decompressed.message.bytes": "55"},
    *({"compression.type": it} for it in ("uncompressed", "gzip", "snappy", "lz4", "zstd")),
)
# The version of ListOffsets that introduced each.
SPECIAL_TIMES = {-1: 1, -2: 1, -3: 7, -4: 8, -5: 9, -6: 11}


@dataclass
class Producer:
    id: str | int = 1_000_000_000
    epoch: int = 0
    transactional_id: str | None = None
    # The batches of this epoch that were accepted, by partition.
    sent: dict = field(default_factory=lambda: defaultdict(list))

    # Those of transactions that have ended, whose retries `departures.py` deals with.
    ended: list = field(default_factory=list)

    def become(self, producer_id, epoch):
        if (producer_id, epoch) != (self.id, self.epoch):
            self.id, self.epoch = producer_id, epoch
            self.sent.clear()


class Records(Sequence):
    def __init__(self, dialogue, seed):
        super().__init__(dialogue, seed)
        self.configs = {}
        self.ends = defaultdict(int)
        self.producers = []
        # The topics in which records have been deleted.
        self.trimmed = set()

    def set_up(self):
        for name in self.names:
            self.create_log(name)

    def some_configs(self):
        return self.pick(*CONFIGS) | self.pick(*CONFIGS) | self.pick({}, self.pick(*CODEC_CONFIGS))

    def create_log(self, name):
        self.configs[name] = self.some_configs()
        self.create_topic(name, **self.configs[name])
        self.trimmed.discard(name)
        for index in range(4):
            self.ends[name, index] = 0
            for producer in self.producers:
                producer.sent[name, index] = []

    @step(1)
    def create_anew(self):
        name = self.pick(*self.names)
        if name in self.topics:
            self.delete_topic(name)
        if self.chance(0.8):
            self.create_log(name)

    # Writing

    def batch(self, name):
        records = [self.record(name, delta) for delta in range(self.pick(1, 1, 2, 4))]
        return Batch(records, self.pick("none", *CODECS))

    def record(self, name, offset_delta):
        key = self.pick(b"", b"k", b"key")
        if "cleanup.policy" not in self.configs.get(name, {}):
            key = self.pick(key, None)
        value = self.pick(None, b"", self.random.randbytes(20), b"v" * 40)
        headers = self.pick([], [], [(b"h", b"1"), (b"h", None)])
        return Record(YESTERDAY + self.random.randrange(100), key, value, headers, offset_delta)

    def batch_from(self, producer, name, index, flags=0):
        sent, batch = producer.sent[name, index], self.batch(name)
        if (retries := [it for it in sent[-7:] if it not in producer.ended]) and self.chance(0.15):
            return self.pick(*retries)
        following = sent[-1].base_sequence + len(sent[-1].records) if sent else 0
        batch.flags, batch.producer_id = flags, producer.id
        batch.producer_epoch = self.mostly(producer.epoch, max(producer.epoch - 1, 0))
        # A partition without records is stricter than Kafka's; see `departures.py`.
        if sent or (self.ends[name, index] and not producer.transactional_id):
            lower = () if producer.transactional_id else (following - 1, 0)
            following = self.mostly(following, following + 1, *lower)
        batch.base_sequence = following
        return batch

    def produce(self, batches, version, producer=None, acks=-1):
        """`batches` is by topic and index."""
        topics = [
            {
                "name": name,
                "topic_id": self.topic_id(name),
                "partition_data": [{"index": index, "records": it} for index, it in own.items()],
            }
            for name, own in batches.items()
        ]
        fields = {"acks": acks, "timeout_ms": NEVER_MS, "topic_data": topics}
        owner = producer and producer.transactional_id
        reply = self.ask("Produce", version, transactional_id=owner, **fields)
        if acks != -1:
            for name, own in batches.items():
                for index in own:
                    self.brokers.settle_log(name, index)
        names = {it["topic_id"]: it["name"] for it in topics}
        for topic in reply.get("responses", []):
            name = topic.get("name") or names[topic["topic_id"]]
            for it in topic["partition_responses"]:
                place = (name, it["index"])
                if it["error_code"] == "NONE" and it["base_offset"] >= self.ends[place]:
                    batch = batches[name][it["index"]]
                    self.ends[place] = it["base_offset"] + len(batch.records)
                    if producer:
                        producer.sent[place].append(batch)
        return reply

    # Reading

    def offset(self, name, index):
        end = self.ends[name, index]
        return self.mostly(self.pick(end, self.random.randint(0, end)), -2, end + 50)

    def leader_epoch(self):
        return self.mostly(self.pick(-1, 0), 1, -2)

    def fetched_topics(self, chosen, limits=(PLENTY,)):
        def wanted(name, index):
            # What the broker has compressed has a size of its own, so no limit may fall within it.
            is_as_sent = "compression.type" not in self.configs.get(name, {})
            limit = self.pick(*limits)
            return {
                "partition": index,
                "current_leader_epoch": self.leader_epoch(),
                "fetch_offset": self.offset(name, index),
                "partition_max_bytes": limit if is_as_sent or limit <= 1 else PLENTY,
            }

        return [
            {
                "topic": name,
                "topic_id": self.topic_id(name),
                "partitions": [wanted(name, it) for it in indexes],
            }
            for name, indexes in chosen.items()
        ]

    def fetch_version(self, first=0):
        has_zstd = any(it.get("compression.type") == "zstd" for it in self.configs.values())
        return self.version("Fetch", 10 if has_zstd else first)

    @step(15)
    def fetch(self):
        self.ask(
            "Fetch",
            self.fetch_version(),
            topics=self.fetched_topics(self.some_partitions(), (0, 1, 200, 500, PLENTY, PLENTY)),
            max_bytes=self.pick(0, 1, PLENTY, PLENTY, PLENTY, PLENTY),
            min_bytes=self.pick(0, 1, PLENTY),
            max_wait_ms=self.pick(-1, 0, 0, 1),
            isolation_level=self.pick(0, 1),
        )

    @step(10)
    def list_offsets(self):
        version = self.version("ListOffsets")
        special = [it for it, since in SPECIAL_TIMES.items() if version >= since]

        def wanted(name, index):
            time = self.pick(self.pick(0, *special), YESTERDAY + self.random.randrange(110))
            epoch, time = self.leader_epoch(), self.mostly(time, *SPECIAL_TIMES, -7)
            # Kafka may take a deleted record for the newest; see `departures.py`.
            time = -1 if time == -3 and name in self.trimmed else time
            return {"partition_index": index, "current_leader_epoch": epoch, "timestamp": time}

        topics = [
            {
                "name": name,
                "partitions": [wanted(name, it) for it in indexes + self.mostly([], indexes)],
            }
            for name, indexes in self.some_partitions().items()
        ]
        fields = {"replica_id": -1, "isolation_level": self.pick(0, 1), "timeout_ms": NEVER_MS}
        self.ask("ListOffsets", version, topics=topics, **fields)

    @step(2)
    def delete_records(self):
        def wanted(name, index):
            return {
                "partition_index": index,
                "offset": self.pick(-1, *[self.offset(name, index)] * 4),
            }

        topics = [
            {"name": name, "partitions": [wanted(name, it) for it in indexes]}
            for name, indexes in self.some_partitions(1).items()
        ]
        self.trimmed.add(topics[0]["name"])
        self.ask("DeleteRecords", topics=topics, timeout_ms=NEVER_MS)

    @step(3)
    def describe_producers(self):
        chosen = self.some_partitions().items()
        topics = [{"name": name, "partition_indexes": it} for name, it in chosen]
        self.ask("DescribeProducers", topics=topics)
