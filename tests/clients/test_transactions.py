"""What a transaction writes, and the offsets that it sends, count only once it has committed."""

import subprocess
import time

import pytest
from confluent_kafka import KafkaException, Producer

from clients import clients_with, kcat
from harness import run, wait_for
from harness.admin import connection, create_topic, end_offsets
from harness.process import PATIENCE_SECONDS, TIED_TO_US
from helpers import committed_offsets, produce
from program import Refused


def payloads(client, broker, topic, isolation, **options):
    """Everything up to a last record that this adds, since few clients can tell a marker's end."""
    [last] = produce(broker, topic, ["last"])
    records = client.read(broker, topic, last, {"isolation.level": isolation}, **options)
    assert records[-1]["offset"] == last
    return [record["payload"] for record in records[:-1]]


def rival(broker, topic):
    """A producer with the transactional id that a client uses for this topic."""
    producer = Producer({**connection(broker), "transactional.id": topic})
    producer.list_topics(topic)
    producer.init_transactions(PATIENCE_SECONDS)
    return producer


def begin(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, value)
    assert producer.flush(PATIENCE_SECONDS) == 0


class Transactions:
    """A client's transactional producer, on a topic of its own."""

    def __init__(self, broker, client):
        self.broker, self.client, self.topic = broker, client, create_topic(broker)

    def init(self):
        self._call("init", {"transactional.id": self.topic})

    def send(self, *values):
        blank = {"ts": int(time.time() * 1000), "key": None, "headers": []}
        self._call("send", records=[{**blank, "payload": value} for value in values])

    def end(self, commit):
        self._call("end", commit=commit)

    def read(self, isolation):
        return payloads(self.client, self.broker, self.topic, isolation)

    def _call(self, name, settings=None, **arguments):
        self.client.call(name, self.broker, self.topic, settings, **arguments)


@pytest.fixture
def transactions(broker, client):
    return Transactions(broker, client)


@clients_with("transactions")
def test_only_committed_records_are_read_after_a_restart(broker, transactions):
    transactions.init()
    for value, commit in [("a", True), ("b", False), ("c", False), ("d", True)]:
        transactions.send(f"{value}1", f"{value}2")
        transactions.end(commit)

    broker.restart()
    transactions.init()
    transactions.send("e")
    transactions.end(commit=True)

    assert transactions.read("read_committed") == ["a1", "a2", "d1", "d2", "e"]
    everything = ["a1", "a2", "b1", "b2", "c1", "c2", "d1", "d2", "e", "last"]
    assert transactions.read("read_uncommitted") == everything


@clients_with("transactions")
def test_an_open_transaction_outlives_a_killed_broker(broker, transactions):
    transactions.init()
    transactions.send("a")

    broker.process.kill()
    broker.start()
    transactions.end(commit=True)
    transactions.send("b")
    transactions.end(commit=True)

    assert transactions.read("read_committed") == ["a", "b"]


@clients_with("transactions")
def test_the_newer_producer_fences_the_older(broker, transactions):
    older = rival(broker, transactions.topic)
    begin(older, transactions.topic, "fenced by the client")
    transactions.init()
    transactions.send("kept")
    transactions.end(commit=True)
    with pytest.raises(KafkaException, match="fenced"):
        older.commit_transaction(PATIENCE_SECONDS)

    transactions.send("fenced by a rival")
    rival(broker, transactions.topic)
    with pytest.raises(Refused, match=r"(?i)fence|epoch"):
        transactions.end(commit=True)

    assert transactions.read("read_committed") == ["kept"]


@clients_with("transactions")
def test_offsets_move_only_with_a_transaction_that_commits(broker, client):
    source, target = create_topic(broker), create_topic(broker)
    produce(broker, source, ["a", "b", "c"])
    consumer = {"group.id": source, "auto.offset.reset": "earliest", "enable.auto.commit": "false"}
    client.call("init", broker, source, {"transactional.id": source})

    for commit, offset in [(True, 1), (False, 1), (True, 2)]:
        client.call("relay", broker, source, consumer, target=target, commit=commit)
        assert committed_offsets(broker, source) == {0: offset}

    assert payloads(client, broker, target, "read_committed") == ["a", "b"]
    assert payloads(client, broker, target, "read_uncommitted") == ["a", "b", "b", "last"]


@clients_with("transactions")
def test_a_reader_waits_at_an_open_transaction(broker, client):
    topic = create_topic(broker)
    produce(broker, topic, ["before"])
    producer = rival(broker, topic)
    begin(producer, topic, "aborted")

    def abort_after_the_first_fetch(record):
        if record["payload"] == "before":
            producer.abort_transaction(PATIENCE_SECONDS)

    read = payloads(client, broker, topic, "read_committed", on_record=abort_after_the_first_fetch)
    assert read == ["before"]


def test_kcat_commits_at_the_end_of_its_input_and_aborts_at_a_signal(broker, clients):
    topic = create_topic(broker)
    command = [*kcat(broker, {"transactional.id": topic}), "-P", "-t", topic]

    with subprocess.Popen([*TIED_TO_US, *command], stdin=subprocess.PIPE, text=True) as aborting:
        print("aborted\n" * 1000, file=aborting.stdin, flush=True)  # It reads a block at a time.
        wait_for("the first records", lambda: end_offsets(broker, topic)[0])
        assert clients["kcat"].read(broker, topic, None) == []
        aborting.terminate()
    run(*command, stdin="committed\n")

    assert payloads(clients["kcat"], broker, topic, "read_committed") == ["committed"]
    assert "aborted" in payloads(clients["kcat"], broker, topic, "read_uncommitted")
