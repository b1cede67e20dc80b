"""An idempotent producer and a transactional one."""

import time
import zlib
from collections.abc import Sequence
from contextlib import closing
from itertools import count
from queue import SimpleQueue
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition

from faults.consumers import look_up
from faults.history import Commit, Outcome, Place, Transaction, Write
from faults.topics import COMPACTED, KEPT, PLACES
from faults.worker import Worker
from harness import Failure
from harness.process import PATIENCE_SECONDS

KEYS = 200
[OFFSETS_PLACE] = KEPT.places()


class Sender(Worker):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.unanswered = 0
        self._numbers = count()

    def _draw(
        self, place: Place, transaction: Transaction | None = None, value: bytes | None = None
    ) -> tuple[Write, bytes | None]:
        """Enters a write in the history, before it is sent."""
        if not value and (place.topic != COMPACTED.name or self._dice.random() > 0.2):
            value = self._dice.randbytes(self._dice.randrange(1, 200)).hex().encode()
        key, digest = b"%d" % self._dice.randrange(KEYS), zlib.crc32(value) if value else None
        write = Write(self.name, next(self._numbers), place, key, digest, time.time(), transaction)
        self._history.writes[write.name] = write
        return write, value

    def _send(self, producer: Producer, write: Write, value: bytes | None) -> None:
        def answered(error: KafkaError | None, message: Message) -> None:
            self.unanswered -= 1
            if not error:
                write.offset, write.acknowledged_at = message.offset(), time.time()
                self.successes += not write.transaction
            elif not write.transaction:
                raise KafkaException(error)

        self.unanswered += 1
        topic, partition = write.place
        producer.produce(
            topic, value, write.key, partition, answered, headers={"name": write.name.encode()}
        )


class Writer(Sender):
    """Writes to every partition, and retries for ever."""

    UNANSWERED_MAX = 100

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.orders: SimpleQueue[tuple[Place, int]] = SimpleQueue()  # for values of these sizes

    def _work(self) -> None:
        settings = {"enable.idempotence": True, "message.timeout.ms": 0, "linger.ms": 0}
        settings |= {"message.max.bytes": 16 << 20}
        producer = Producer(self._settings | settings)
        while not self.stopping.wait(0.01):
            if not self.orders.empty():
                place, size = self.orders.get()
                self._send(producer, *self._draw(place, value=self._dice.randbytes(size)))
            if self.unanswered < self.UNANSWERED_MAX:
                for place in self._dice.choices(PLACES, k=4):
                    self._send(producer, *self._draw(place))
            producer.flush(0.01)
        flush(producer)


class Transactor(Sender):
    """Commits, aborts, or leaves a transaction for its successor to abort.

    Each transaction also commits the offset behind its own record in one partition. The next
    begins by looking that up, so a kill between the two shows whether the offset was kept.
    """

    def _work(self) -> None:
        with closing(Consumer(self._settings | {"group.id": self.role})) as consumer:
            self._take_over()
            while not self.stopping.wait(0.02):
                look_up(consumer, self.role, [OFFSETS_PLACE], self._history)
                transaction = Transaction()
                places = [OFFSETS_PLACE, *self._dice.choices(PLACES, k=self._dice.randrange(1, 9))]
                writes = [self._draw(place, transaction) for place in places]
                self._write(writes)
                if (offset := writes[0][0].offset) is None:
                    raise Failure(f"{writes[0][0].name} was refused")
                if self._sends_offsets():
                    commit = Commit(offset + 1, transaction)
                    self._history.offsets[self.role, OFFSETS_PLACE].append(commit)
                    self._send_offset(consumer, commit.offset)

                fate = self._dice.choices(["commit", "abort", "leave"], [70, 28, 2])[0]
                self._take_over() if fate == "leave" else self._end(fate == "commit")
                transaction.outcome = Outcome.COMMITTED if fate == "commit" else Outcome.ABORTED
                transaction.ended_at = time.time()
                self.successes += 1

    def _identity(self) -> dict[str, object]:
        return {"transactional.id": self.role, "transaction.timeout.ms": 600_000}

    def _take_over(self) -> None:
        self._producer = Producer(self._settings | self._identity() | {"compression.type": "lz4"})
        self._producer.init_transactions(PATIENCE_SECONDS)

    def _write(self, writes: Sequence[tuple[Write, bytes | None]]) -> None:
        self._producer.begin_transaction()
        for write, value in writes:
            self._send(self._producer, write, value)
        flush(self._producer)

    def _sends_offsets(self) -> bool:
        """In that call librdkafka waits for ever for a coordinator that has left the cluster."""
        return len(self._broker.addresses) == 1

    def _send_offset(self, consumer: Consumer, offset: int) -> None:
        offsets = [TopicPartition(*OFFSETS_PLACE, offset)]
        group = consumer.consumer_group_metadata()
        self._producer.send_offsets_to_transaction(offsets, group, PATIENCE_SECONDS)

    def _end(self, commit: bool) -> None:
        end = self._producer.commit_transaction if commit else self._producer.abort_transaction
        end(PATIENCE_SECONDS)


def flush(producer: Producer) -> None:
    if left := producer.flush(PATIENCE_SECONDS):
        raise Failure(f"{left} writes were never answered")
