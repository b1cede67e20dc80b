"""Makes docs/dashboard.png, from a broker with a minute of real traffic.

    . scripts/env && python scripts/screenshot.py

The picture is set in Inter, if that font is installed.
"""

import itertools
import math
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from harness import Minio, Ottla
from harness.admin import connection
from harness.browser import chromium
from harness.data import json_logs
from harness.paths import REPOSITORY

SETTINGS = {
    "default.replication.factor": 2,
    "log.segment.bytes": 1 << 20,
    "remote.log.manager.task.interval.ms": 1000,
    "log.retention.check.interval.ms": 5000,
    "group.initial.rebalance.delay.ms": 0,
}
# Partitions, records a second, and the MiB of each partition that stay on the disk.
TOPICS = {"clicks": (2, 1900, 9), "orders": (2, 1100, 7), "payments": (1, 350, 5)}
# The topic, the seconds until it starts, and the most that it reads in a second.
GROUPS = {
    "search-index": ("clicks", 0, 10_000),
    "billing": ("orders", 0, 880),
    "backfill": ("clicks", 40, 1100),
    "fraud-check": ("payments", 0, 300),
}
TICKS_PER_SECOND = 10


def produce(broker: Ottla, stop: threading.Event) -> None:
    producer, began = Producer(connection(broker)), time.monotonic()
    values = itertools.cycle(list(json_logs(5000)))
    while not stop.wait(1 / TICKS_PER_SECOND):
        swell = 1 + 0.3 * math.sin((time.monotonic() - began) / 6)
        for topic, (partitions, rate, _) in TOPICS.items():
            for number in range(int(rate * swell / TICKS_PER_SECOND)):
                producer.produce(topic, next(values), f"user-{number}", number % partitions)
        producer.poll(0)
    producer.flush()


def consume(broker: Ottla, stop: threading.Event, group: str) -> None:
    topic, delay, rate = GROUPS[group]
    settings = {"group.id": group, "client.id": f"{group}-1", "auto.offset.reset": "earliest"}
    pace = {
        "auto.commit.interval.ms": 500,
        "fetch.queue.backoff.ms": 50,
        "queued.min.messages": 300,
    }
    sizes = {"max.partition.fetch.bytes": 50_000}
    stop.wait(delay)
    with closing(Consumer({**connection(broker), **settings, **pace, **sizes})) as consumer:
        consumer.subscribe([topic])
        while not stop.wait(1 / TICKS_PER_SECOND):
            consumer.consume(rate // TICKS_PER_SECOND, 0)


@contextmanager
def busy_broker(directory: Path, store: Minio) -> Iterator[Ottla]:
    store.create_bucket("ottla")
    with Ottla(directory / "broker", SETTINGS, "s3://ottla", store.credentials(), 3) as broker:
        admin = AdminClient(connection(broker))
        for topic, (partitions, _, kept) in TOPICS.items():
            new = NewTopic(topic, partitions, config={"local.retention.bytes": str(kept << 20)})
            admin.create_topics([new])[topic].result()
        policies = REPOSITORY / "policies"
        broker.policy("load", policies / "adaptive.wasm", "--topics", "payments")
        shadow = ["--shadow", "--topics", "orders", "--param", "groups=billing"]
        broker.policy("load", policies / "consumed.wasm", *shadow)

        stop = threading.Event()
        threads = [threading.Thread(target=produce, args=(broker, stop))]
        threads += [threading.Thread(target=consume, args=(broker, stop, it)) for it in GROUPS]
        for thread in threads:
            thread.start()
        try:
            yield broker
        finally:
            stop.set()
            for thread in threads:
                thread.join()


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        Minio(Path(directory, "store")) as store,
        busy_broker(Path(directory), store) as broker,
        chromium() as browser,
    ):
        time.sleep(15)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.goto(f"http://{broker.http_address}/")
        page.wait_for_timeout(60_000)
        page.screenshot(path=REPOSITORY / "docs/dashboard.png", full_page=True)


if __name__ == "__main__":
    main()
