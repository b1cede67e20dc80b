"""A broker's disks are wiped, and it comes back from MinIO. Every step is checked."""

import argparse
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness import Failure, Minio, Ottla
from harness.admin import connection
from harness.data import json_logs
from harness.narration import check
from harness.process import PATIENCE_SECONDS

BUCKET = "backups"
TIER = f"s3://{BUCKET}/shop"
SETTINGS = {"tier.upload.lag.ms": 2000, "log.retention.ms": -1}
GROUP = "billing"
ORDERS_PER_PARTITION = 100
PRICES = {f"item-{number}".encode(): str(number).encode() for number in range(50)}


class Story:
    def __init__(self, partitions: int, store: Minio, broker: Ottla) -> None:
        self.partitions, self.store, self.broker = partitions, store, broker
        self.orders = list(json_logs(partitions * ORDERS_PER_PARTITION))

    def tell(self) -> None:
        print("\n== 1. Orders, prices, a group's offsets, and a transaction that is still open")
        self.do_business()
        self.broker.wait_for_backup()
        objects = self.store.objects(BUCKET)
        print(f"The bucket has {len(objects):,} objects, {sum(objects.values()):,} bytes in all.")

        print("\n== 2. A drill, while the broker runs")
        self.drill()

        print("\n== 3. The machine is lost")
        self.broker.process.kill()
        shutil.rmtree(self.broker.data)
        check(not self.broker.data.exists(), "the broker is dead, and its data directory is gone")

        print("\n== 4. It comes back")
        self.come_back()

        print("\n== 5. All is there")
        self.see_the_data(self.broker)
        with closing(self.consumer(self.broker)) as consumer:
            [committed] = consumer.committed([TopicPartition("orders", 0)], PATIENCE_SECONDS)
        check(committed.offset == ORDERS_PER_PARTITION // 2, "the group goes on where it was")

    def do_business(self) -> None:
        admin = AdminClient(connection(self.broker))
        topics = [
            NewTopic("orders", self.partitions),
            NewTopic("prices", 1, config={"cleanup.policy": "compact"}),
            NewTopic("transfers", 2),
            NewTopic("scratch", 1, config={"remote.storage.enable": "false"}),
        ]
        for created in admin.create_topics(topics).values():
            created.result()

        bulk = {"enable.idempotence": True, "queue.buffering.max.messages": 1_000_000}
        producer = Producer({**connection(self.broker), **bulk})
        producer.list_topics(timeout=PATIENCE_SECONDS)
        for number, order in enumerate(self.orders):
            producer.produce("orders", order, partition=number % self.partitions)
        for item, price in PRICES.items():
            producer.produce("prices", price, item)
        producer.produce("scratch", b"not worth keeping")
        check(producer.flush(PATIENCE_SECONDS) == 0, f"{len(self.orders):,} orders are written")

        with closing(self.consumer(self.broker)) as consumer:
            half_way = TopicPartition("orders", 0, ORDERS_PER_PARTITION // 2)
            consumer.commit(offsets=[half_way], asynchronous=False)

        patient = {"transactional.id": "bank", "transaction.timeout.ms": 600_000}
        bank = Producer({**connection(self.broker), **patient})
        bank.init_transactions()
        bank.list_topics("transfers")
        for transfer in [b"done", b"open"]:
            bank.begin_transaction()
            for account in range(2):
                bank.produce("transfers", transfer, partition=account)
            bank.commit_transaction() if transfer == b"done" else bank.flush()

    def drill(self) -> None:
        before = self.store.objects(BUCKET, ".segment")
        drill = Ottla(self.broker.directory.with_name("drill"), SETTINGS, TIER, self.broker.env)
        print(f"$ ottla restore --tier {TIER} --data-dir drill")
        print(drill.text_on_files("restore"))
        with drill:
            self.see_the_data(drill)
            drill.stop()
        check(self.store.objects(BUCKET, ".segment") == before, "the segments are as they were")
        self.order(b"after the drill")
        self.broker.wait_for_backup()
        check(self.broker.metric("ottla_tier_fenced") == 0, "the live broker goes on uploading")

    def come_back(self) -> None:
        began = time.monotonic()
        report = self.broker.text_on_files("restore", "--take-over")
        restored = time.monotonic()
        self.broker.start()
        serving = time.monotonic()
        with closing(self.consumer(self.broker)) as consumer:
            first = next(messages(consumer, "orders", [0]))
            read = time.monotonic()
        offset = self.order(b"after the restore")
        written = time.monotonic()

        print(f"$ ottla restore --tier {TIER} --data-dir data --take-over\n{report}")
        check(first.value() == self.orders[0], "the first order is read, from the bucket")
        check(offset == ORDERS_PER_PARTITION + 1, "a new one is written after the last")
        print(
            f"Back in {written - began:.2f} s, with {self.partitions:,} partitions of orders:"
            f" restore {restored - began:.2f} s, start {serving - restored:.2f} s,"
            f" first read {read - serving:.2f} s, first write {written - read:.2f} s"
        )

    def order(self, value: bytes) -> int | None:
        """Writes to partition 0, and returns the offset."""
        self.orders.append(value)
        offsets: list[int | None] = []
        producer = Producer({**connection(self.broker), "acks": "all"})
        producer.list_topics("orders")
        producer.produce(
            "orders", value, partition=0, on_delivery=lambda _, it: offsets.append(it.offset())
        )
        producer.flush(PATIENCE_SECONDS)
        return offsets[0]

    def see_the_data(self, broker: Ottla) -> None:
        orders = self.read(broker, "orders", self.partitions)
        found = sorted(order.value() or b"" for order in orders)
        check(found == sorted(self.orders), f"{len(found):,} orders are there, each once")
        prices = {price.key(): price.value() for price in self.read(broker, "prices", 1)}
        check(prices == PRICES, "so is the compacted topic")
        transfers = [transfer.value() for transfer in self.read(broker, "transfers", 2)]
        check(transfers == [b"done"] * 2, "the committed transfer is whole, the open one aborted")
        check(not self.read(broker, "scratch", 1), "the topic that opted out is empty")

    def read(self, broker: Ottla, topic: str, partitions: int) -> list[Message]:
        with closing(self.consumer(broker)) as consumer:
            return list(messages(consumer, topic, range(partitions)))

    def consumer(self, broker: Ottla) -> Consumer:
        settings = {
            "group.id": GROUP,
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 50,
        }
        return Consumer({**connection(broker), **settings})


def messages(consumer: Consumer, topic: str, partitions: Iterable[int]) -> Iterator[Message]:
    """What is committed, from the start to the end."""
    unfinished: set[int | None] = set(partitions)
    consumer.assign([TopicPartition(topic, it or 0, 0) for it in unfinished])
    while unfinished:
        if (message := consumer.poll(PATIENCE_SECONDS)) is None:
            raise Failure(f"{len(unfinished)} partitions of {topic} never came to their end")
        if not (error := message.error()):
            yield message
        elif error.code() == KafkaError._PARTITION_EOF:
            unfinished.discard(message.partition())
        else:
            raise KafkaException(error)


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/lost-machine/run", description=__doc__)
    parser.add_argument("--partitions", type=int, default=8, help="of orders (default: 8)")
    parser.add_argument("--dir", type=Path, help="where the data goes (default: a temporary one)")
    arguments = parser.parse_args()
    if not 1 <= arguments.partitions <= 1000:
        parser.error("--partitions must be from 1 to 1000")

    with (
        tempfile.TemporaryDirectory(prefix="ottla-example-", dir=arguments.dir) as scratch,
        Minio(Path(scratch, "minio")) as store,
    ):
        store.create_bucket(BUCKET)
        print(f"$ ottla serve --tier {TIER}", *(f"--set {k}={v}" for k, v in SETTINGS.items()))
        with Ottla(Path(scratch, "ottla"), SETTINGS, TIER, store.credentials()) as broker:
            Story(arguments.partitions, store, broker).tell()


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
