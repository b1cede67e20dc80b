"""Kafka Streams with `exactly_once_v2`, while the broker and then the application are killed."""

import random
import re
import shutil
from collections import Counter, defaultdict
from contextlib import contextmanager

from clients import PROGRAMS
from harness import Process, compile_java, wait_for
from harness.admin import create_topic, end_offsets
from harness.java import QUICK_START
from helpers import kafka_tool, produce
from records import Transactions, read_to_end, stable_offsets, start_offsets

APPLICATION = "word-count"
REPARTITION = f"{APPLICATION}-words-repartition"
CHANGELOG = f"{APPLICATION}-counts-changelog"
PARTITIONS = 2
WORDS = [f"word{n}" for n in range(50)]

SETTINGS = {
    "application.id": APPLICATION,
    "processing.guarantee": "exactly_once_v2",
    # Without a cache every count is written, so one that is lost or repeated cannot hide.
    "statestore.cache.max.bytes": 0,
    # A transaction that the test holds open must not end by a timeout.
    "transaction.timeout.ms": Transactions.TIMEOUT_MS,
    # A successor takes a killed instance's place at once.
    "group.instance.id": "only",
    "reconnect.backoff.max.ms": 200,
    "repartition.purge.interval.ms": 200,
    "topic.segment.ms": 500,
    "topic.min.cleanable.dirty.ratio": 0.01,
}


class WordCount:
    """The application, and what it must have counted."""

    def __init__(self, broker, directory):
        self.broker, self.directory = broker, directory
        self.input, self.output = (create_topic(broker, PARTITIONS) for _ in range(2))
        self.state, self.pauses = directory / "state", directory / "pauses"
        self.pauses.mkdir()
        self.expected, self.dice = Counter(), random.Random(1)
        # RocksDB unpacks its library into the temporary folder, and a killed JVM leaves it there.
        flags = [*QUICK_START, f"-Djava.io.tmpdir={directory}"]
        self.program = compile_java(PROGRAMS / "WordCount.java", directory, *flags, jars="streams")

    def start(self):
        settings = SETTINGS | {"bootstrap.servers": self.broker.bootstrap, "state.dir": self.state}
        arguments = [self.input, self.output, self.pauses]
        arguments += [f"{key}={value}" for key, value in settings.items()]
        self.process = Process([*self.program, *arguments], self.directory / "streams.log")
        return self.process

    def wait_for(self, what, probe):
        return wait_for(what, lambda: self.process.check_running() or probe(), interval=0.1)

    def write(self, lines, partition):
        self.expected.update(" ".join(lines).split())
        produce(self.broker, self.input, lines, partition)

    def write_text(self, lines=100):
        for partition in range(PARTITIONS):
            self.write([" ".join(self.dice.choices(WORDS, k=10)) for _ in range(lines)], partition)

    def counts(self):
        """Each word's committed counts, in order."""
        counts = defaultdict(list)
        for message in read_to_end(self.broker, self.output):
            counts[message.key().decode()].append(int(message.value()))
        return counts

    def check_counts(self):
        def all_counted():
            counts = self.counts()
            return all(n in counts[word] for word, n in self.expected.items()) and counts

        counts = self.wait_for("the last counts", all_counted)
        assert counts == {word: list(range(1, n + 1)) for word, n in self.expected.items()}

    @contextmanager
    def paused_in_a_transaction(self, word):
        """Inside, the broker has a count that is not committed, and input that is not counted."""

        def is_uncommitted(topic):
            keys = [it.key().decode() for it in read_to_end(self.broker, topic, "read_uncommitted")]
            stable = stable_offsets(self.broker, topic)
            return word in keys and stable != end_offsets(self.broker, topic)

        (self.pauses / word).touch()
        self.write_text()
        self.write([word], partition=0)
        self.wait_for("the pause", lambda: f"paused at {word}" in self.process.log())
        self.write_text()
        for topic in (self.output, CHANGELOG):
            self.wait_for(f"a transaction in {topic}", lambda topic=topic: is_uncommitted(topic))
        assert word not in self.counts()
        yield
        (self.pauses / word).unlink()

    def wait_until_busy(self):
        before = end_offsets(self.broker, self.output)
        self.write_text(lines=300)
        self.wait_for("new counts", lambda: end_offsets(self.broker, self.output) != before)


def crash(broker):
    broker.process.kill()
    broker.start()


def abort_what_is_open(broker):
    """An instance without its state has a new transactional id, and would wait for the timeout."""
    listed = kafka_tool("kafka-transactions", broker, "list")
    [orphan] = re.findall(rf"^({APPLICATION}\S+)\s.*\sOngoing", listed, re.MULTILINE)
    kafka_tool(
        "kafka-transactions", broker, "forceTerminateTransaction", "--transactionalId", orphan
    )


def test_counts_are_exact_through_crashes_and_a_loss_of_state(own_broker, tmp_path):
    broker, app = own_broker, WordCount(own_broker, tmp_path)

    with app.start() as first:
        app.write_text()
        app.check_counts()

        with app.paused_in_a_transaction("first"):
            crash(broker)
            assert "first" not in app.counts()
        app.check_counts()

        # These fall wherever the commit cycle happens to be.
        for _ in range(3):
            app.wait_until_busy()
            crash(broker)
        app.check_counts()

        app.wait_for("a purge", lambda: all(start_offsets(broker, REPARTITION).values()))
        counted = app.expected.total()
        app.wait_for("compaction", lambda: len(read_to_end(broker, CHANGELOG)) < counted)
        with app.paused_in_a_transaction("second"):
            first.kill()

    shutil.rmtree(app.state)
    abort_what_is_open(broker)
    with app.start() as second:
        app.check_counts()
        restored = re.findall(rf"^restored (\d+) records from {CHANGELOG}", second.log(), re.M)
        assert len(restored) == PARTITIONS
        assert sum(map(int, restored)) > len(WORDS)

    written = [it.key() for it in read_to_end(broker, app.output, "read_uncommitted")]
    assert written.count(b"second") >= 2, "the aborted count is in the log, beside the real one"
