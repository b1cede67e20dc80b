"""A broker on MinIO with clients at work on it, and the verdict on what they have seen."""

import random
import re
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from faults.bucket import BUCKET, Bucket, strays
from faults.checker import anomalies
from faults.consumers import Auditor, Browser, Member
from faults.history import History, Outcome, Place
from faults.java_transactor import JavaTransactor, compile_transactor
from faults.producers import Sender, Transactor, Writer
from faults.small_disk import SmallDisk, small_disk
from faults.topics import PLACES, RULES, TOPICS
from faults.worker import Worker
from harness import Failure, Minio, Ottla, wait_for
from harness.admin import connection

T = TypeVar("T")

MIB = 1 << 20
RESERVE_BYTES = 8 * MIB
SETTINGS = {
    "log.roll.ms": 1000,
    "tier.upload.lag.ms": 1500,
    "log.cleaner.backoff.ms": 300,
    "log.retention.check.interval.ms": 500,
    "log.flush.offset.checkpoint.interval.ms": 700,
    "remote.log.manager.task.interval.ms": 200,
    "confluent.tier.topic.delete.check.interval.ms": 200,
    "group.initial.rebalance.delay.ms": 0,
    "min.insync.replicas": 2,
    "volume.reserve.bytes": RESERVE_BYTES,
    "policy.decision.log.bytes": MIB,
}
# What the broker's log must show, for a trial to have tested it.
CHORES = {
    "uploads": "upload finished",
    "evictions": "segment evicted",
    "deletions by retention": "records deleted by retention",
    "compactions": "log compacted",
}


class Setup(NamedTuple):
    volumes: int
    disk_bytes: int | None = None


SETUPS = {
    "one-volume": Setup(1),
    "three-volumes": Setup(3),
    "small-disk": Setup(1, disk_bytes=128 * MIB),
}


class Target(Ottla):
    def __init__(self, directory: Path, volumes: int, store: Minio, disk: SmallDisk | None) -> None:
        settings = SETTINGS | {"default.replication.factor": volumes}
        super().__init__(directory, settings, f"s3://{BUCKET}/trial", store.credentials(), volumes)
        self._enter = disk.enter if disk else []
        self.data = (disk.path if disk else directory) / "data"

    def _command(self) -> Sequence[str | Path]:
        return [*self._enter, *super()._command()]


class Trial:
    def __init__(
        self, broker: Ottla, store: Minio, disk: SmallDisk | None, java: list[str], seed: int
    ) -> None:
        self.broker, self.store, self.disk, self._java = broker, store, disk, java
        self.dice = random.Random(seed)
        self.history = History(RULES)
        self.counts = Counter[str]()
        self.clients: list[Worker] = []

    def start_clients(self) -> None:
        scene = self.broker, self.history, self.dice
        self.writer = Writer("writer", *scene)
        log = self.broker.directory / "java.log"
        second = partial(JavaTransactor, self._java, log) if self._java else Transactor
        self.producers: list[Sender] = [
            self.writer,
            Transactor("one", *scene),
            second("two", *scene),
        ]
        consumers = [Member("classic", *scene), Member("consumer", *scene), Browser("past", *scene)]
        self.clients = [*self.producers, *consumers]
        for client in self.clients:
            client.start()

    def stop_clients(self) -> None:
        for client in self.clients:
            client.stopping.set()
        self.wait_for("the clients to end", lambda: not any(it.is_running() for it in self.clients))

    def wait_for(self, what: str, probe: Callable[[], T | None], interval: float = 0.01) -> T:
        """Gives up at once if a client has failed or the broker has ended."""

        def guarded() -> T | None:
            self.broker.process.check_running()
            for client in self.clients:
                client.is_running()
            return probe()

        return wait_for(what, guarded, interval=interval)

    def wait_for_work(self, clients: Sequence[Worker] = ()) -> None:
        """Until the producers, or these clients, have all had a success that is new."""
        # The first may be a reply that an earlier broker gave.
        goals = {client: client.successes + 2 for client in clients or self.producers}
        for client, goal in goals.items():
            self.wait_for(f"{client.name} to get on", lambda: client.successes >= goal)  # noqa: B023

    def restore(self, saved_until: float) -> None:
        """Replaces the data directory of a dead broker, whose clients have stopped."""
        self.check()
        shutil.rmtree(self.broker.data)
        topics = self.broker.on_files("restore", "--take-over")["topics"]
        reach = {
            Place(topic["name"], it["partition"]): it["end_offset"]
            for topic in topics
            for it in topic["partitions"]
        }
        self.history.lose_disks(reach, saved_until)
        self.broker.start()
        self.audit()
        self.history.go_on()
        self.start_clients()
        self.counts["restores"] += 1
        self.counts["transactions open at a restore"] += max(
            len(it["aborted"]) for topic in topics for it in topic["partitions"]
        )

    def audit(self) -> None:
        """Reads all that the broker has, and checks the whole history. The clients have stopped."""
        auditor = Auditor("auditor", self.broker, self.history, self.dice)
        self.clients = [auditor]
        auditor.start()
        self.wait_for("every partition to be read to its end", lambda: not auditor.is_running())
        self.check()

    def check(self) -> None:
        found = anomalies(self.history)
        if panics := re.findall(r"^.*panicked at.*", self.broker.log(), re.MULTILINE):
            found["panic"] = panics
        if found:
            lines = [
                f"{kind} ({len(all_)}): {it}" for kind, all_ in found.items() for it in all_[:5]
            ]
            raise Failure("\n".join(["the history has anomalies", *lines]))

    def finish(self) -> None:
        self.wait_for_work(self.clients)
        for name, line in CHORES.items():
            self.wait_for(name, lambda: line in self.broker.log(), interval=0.2)  # noqa: B023
        self.stop_clients()
        self.broker.stop()
        self.broker.on_files("verify")
        self.broker.start()
        self.audit()
        self._check_bucket()
        self._count()

    def _check_bucket(self) -> None:
        bucket, admin = Bucket(self.store), AdminClient(connection(self.broker))
        found: list[str] = []

        def offsets(which: OffsetSpec) -> list[int]:
            replies = admin.list_offsets({TopicPartition(*place): which for place in PLACES})
            by_place = {Place(it.topic, it.partition): reply for it, reply in replies.items()}
            return [by_place[place].result().offset for place in PLACES]

        def is_tidy() -> bool:
            logs = map(range, offsets(OffsetSpec.earliest()), offsets(OffsetSpec.latest()))
            found[:] = strays(bucket.spans(), dict(zip(PLACES, logs, strict=True)))
            # A kill before an upload's id is recorded leaves one without parts.
            uploads = self.store.unfinished_uploads().items()
            found.extend(f"upload {name} is unfinished" for name, parts in uploads if parts)
            return not found

        try:
            self.wait_for("the bucket to be without strays", is_tidy, interval=0.2)
        except Failure as failure:
            raise Failure("\n".join([str(failure), *found[:10]])) from None
        self.counts["objects checked"] += len(bucket.spans())

        for reply in admin.delete_topics([topic.name for topic in TOPICS]).values():
            reply.result()
        self.wait_for("the deleted topics' objects to go", lambda: not bucket.spans(), interval=0.2)

    def _count(self) -> None:
        log, writes = self.broker.log(), self.history.writes.values()
        outcomes = Counter(self.history.outcomes().values())
        self.counts["records written"] += len(writes)
        self.counts["records read"] += sum(len(it.records) for it in self.history.readings)
        self.counts["transactions committed"] += outcomes[Outcome.COMMITTED]
        self.counts["transactions aborted"] += outcomes[Outcome.ABORTED]
        self.counts.update({name: log.count(line) for name, line in CHORES.items()})


@contextmanager
def begin(directory: Path, setup: Setup, seed: int, with_java: bool) -> Iterator[Trial]:
    java = compile_transactor(directory / "classes") if with_java else []
    with ExitStack() as stack:
        store = stack.enter_context(Minio(directory / "store"))
        store.create_bucket(BUCKET)
        size = setup.disk_bytes
        disk = stack.enter_context(small_disk(directory / "disk", size)) if size else None
        broker = stack.enter_context(Target(directory / "broker", setup.volumes, store, disk))

        admin = AdminClient(connection(broker))
        topics = [
            NewTopic(it.name, it.partitions, config={k: str(v) for k, v in it.configs.items()})
            for it in TOPICS
        ]
        for reply in admin.create_topics(topics).values():
            reply.result()
        del admin

        trial = Trial(broker, store, disk, java, seed)
        try:
            trial.start_clients()
            trial.wait_for_work(trial.clients)
            yield trial
        except Failure:
            print(*(it.whereabouts() for it in trial.clients), sep="\n", file=sys.stderr)
            raise
        finally:
            for client in trial.clients:
                client.stopping.set()
