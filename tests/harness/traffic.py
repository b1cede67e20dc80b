"""A producer and a consumer that keep a topic busy, and notice anything amiss."""

import threading
from contextlib import closing
from typing import Any, Self

from confluent_kafka import Consumer, KafkaError, Message, Producer

from harness.admin import connection
from harness.brokers import Broker
from harness.process import PATIENCE_SECONDS, Failure, wait_for


class Traffic:
    """Leaving the context fails unless every record was written, and read once and in order."""

    def __init__(self, broker: Broker, topic: str) -> None:
        self.sent = self.received = 0
        self._topic = topic
        self._errors: list[object] = []
        self._settings: dict[str, Any] = {**connection(broker), "error_cb": self._errors.append}
        self._stop_producing, self._stop_consuming = threading.Event(), threading.Event()
        self._threads = [threading.Thread(target=it) for it in (self._produce, self._consume)]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._stop_producing.set()
        self._threads[0].join()
        try:
            if not error:
                wait_for("the last records", lambda: self._errors or self.received == self.sent)
        finally:
            self._stop_consuming.set()
            self._threads[1].join()
        if self._errors:
            raise Failure(f"the clients met {len(self._errors)} errors: {self._errors[:5]}")

    def _produce(self) -> None:
        def delivered(error: KafkaError | None, _: Message) -> None:
            if error:
                self._errors.append(error)

        # With no retries, an error from the broker cannot go unseen.
        producer = Producer({**self._settings, "acks": "all", "retries": 0, "linger.ms": 1})
        while not self._stop_producing.wait(0.005):
            for _ in range(10):
                producer.produce(self._topic, self._value(self.sent), on_delivery=delivered)
                self.sent += 1
            producer.poll(0)
        if producer.flush(PATIENCE_SECONDS):
            self._errors.append("records were never acknowledged")

    def _consume(self) -> None:
        group = {"group.id": self._topic, "auto.offset.reset": "earliest", "check.crcs": True}
        with closing(Consumer({**self._settings, **group})) as consumer:
            consumer.subscribe([self._topic])
            while not self._stop_consuming.is_set():
                for message in consumer.consume(1000, 0.05):
                    if message.error() or message.value() != self._value(self.received):
                        self._errors.append(message.error() or f"not record {self.received}")
                    self.received += 1

    @staticmethod
    def _value(number: int) -> bytes:
        return f"record {number} ".encode() * 20
