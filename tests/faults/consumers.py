"""Group members that follow the logs, a consumer that browses their past, and the final read."""

import time
import zlib
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from faults.history import Commit, History, Lookup, Outcome, Place, Reading, Record, Transaction
from faults.topics import PLACES, TOPICS
from faults.worker import Worker
from harness.process import PATIENCE_SECONDS

SETTINGS = {
    "enable.auto.commit": False,
    "auto.offset.reset": "earliest",
    "check.crcs": True,
    "fetch.wait.max.ms": 100,
    "fetch.error.backoff.ms": 50,
    "fetch.queue.backoff.ms": 10,
}


def look_up(consumer: Consumer, group: str, places: Iterable[Place], history: History) -> None:
    """Records the group's committed offsets, unless the broker goes away meanwhile."""
    with suppress(KafkaException):
        for it in consumer.committed([TopicPartition(*it) for it in places], PATIENCE_SECONDS):
            if not it.error:
                found = Lookup(it.offset if it.offset >= 0 else None)
                history.offsets[group, Place(it.topic, it.partition)].append(found)


class Reader(Worker):
    is_read_committed = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._readings: dict[Place, Reading] = {}

    def _connect(self, **settings: object) -> Consumer:
        isolation = "read_committed" if self.is_read_committed else "read_uncommitted"
        own = {name.replace("_", "."): value for name, value in settings.items()}
        own |= {"group.id": self.role, "isolation.level": isolation}
        return Consumer(self._settings | SETTINGS | own)

    def _begin(self, place: Place, start: int) -> Reading:
        reading = self._readings[place] = Reading(self.name, place, self.is_read_committed, start)
        self._history.readings.append(reading)
        return reading

    def _assign(self, consumer: Consumer, starts: dict[Place, int]) -> None:
        consumer.assign([TopicPartition(*place, start) for place, start in starts.items()])
        for place, start in starts.items():
            self._begin(place, start)

    def _poll(self, consumer: Consumer) -> None:
        # One at a time, since a batch could hold records from both sides of a rebalance.
        message = consumer.poll(0.05)
        while message is not None:
            self._take(message)
            message = consumer.poll(0)

    def _take(self, message: Message) -> None:
        place, offset = (
            Place(message.topic() or "", message.partition() or 0),
            message.offset() or 0,
        )
        if error := message.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            self._readings[place].ended_at = time.time()
            return
        name, value = dict(message.headers() or []).get("name"), message.value()
        record = Record(
            offset,
            name.decode() if isinstance(name, bytes) else "",
            message.key() or b"",
            None if value is None else zlib.crc32(value),
            time.time(),
        )
        (self._readings.get(place) or self._begin(place, offset)).records.append(record)
        self.successes += 1


class Member(Reader):
    """Its role names its group and that group's protocol. It commits as it goes."""

    def _work(self) -> None:
        def assigned(_: Consumer, partitions: list[TopicPartition]) -> None:
            for it in partitions:
                self._readings.pop(Place(it.topic, it.partition), None)

        with closing(self._connect(group_protocol=self.role)) as consumer:
            consumer.subscribe([topic.name for topic in TOPICS], on_assign=assigned)
            while not self.stopping.wait(0.1):
                self._poll(consumer)
                look_up(consumer, self.role, PLACES, self._history)
                self._commit(consumer)

    def _commit(self, consumer: Consumer) -> None:
        ends = {place: it.records[-1].offset + 1 for place, it in self._readings.items()}
        if not ends:
            return
        attempt = Transaction()
        for place, end in ends.items():
            self._history.offsets[self.role, place].append(Commit(end, attempt))
        with suppress(KafkaException):
            offsets = [TopicPartition(*place, end) for place, end in ends.items()]
            if not any(it.error for it in consumer.commit(offsets=offsets, asynchronous=False)):
                attempt.outcome, attempt.ended_at = Outcome.COMMITTED, time.time()


class Browser(Reader):
    """Keeps going back, into what has been evicted, compacted or deleted since."""

    is_read_committed = False
    OFFSETS_BACK_MAX = 1000

    def _work(self) -> None:
        ends = dict.fromkeys(PLACES, 0)
        with closing(self._connect()) as consumer:
            while not self.stopping.is_set():
                place = self._dice.choice(PLACES)
                start = max(0, ends[place] - self._dice.randrange(self.OFFSETS_BACK_MAX))
                self._assign(consumer, {place: start})
                deadline = time.monotonic() + 1
                while time.monotonic() < deadline and not self.stopping.wait(0.1):
                    self._poll(consumer)
                ends[place] = max([start, *(it.offset for it in self._readings[place].records)])


class Auditor(Reader):
    """Once all others have stopped, reads every partition whole and every group's offsets."""

    def _work(self) -> None:
        for group in {group for group, _ in self._history.offsets}:
            with closing(Consumer(self._settings | {"group.id": group})) as consumer:
                calls = self._history.offsets[group, PLACES[0]]
                known = len(calls)
                while len(calls) == known and not self.stopping.is_set():
                    look_up(consumer, group, PLACES, self._history)
        with closing(self._connect(enable_partition_eof=True)) as consumer:
            self._assign(consumer, dict.fromkeys(PLACES, 0))
            readings = self._readings.values()
            while not (all(it.ended_at for it in readings) or self.stopping.is_set()):
                self._poll(consumer)
