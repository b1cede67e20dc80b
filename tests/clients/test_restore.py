"""`ottla restore` from MinIO, with real clients. examples/lost-machine has a drill."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from harness import Ottla, wait_for
from harness.admin import connection, create_topic
from helpers import committed_offsets, produce, stored_batches
from records import Transactions, committed_values, read_to_end

pytestmark = pytest.mark.ottla_only

SETTINGS = {"tier.upload.lag.ms": 200, "log.cleaner.backoff.ms": 100}


def broker_in(directory, store, volumes=1):
    return Ottla(directory, SETTINGS, "s3://tier/prefix", store.credentials(), volumes)


def write_to_each(producer, topics, value, key="key"):
    for topic in topics:
        producer.produce(topic, value, key, partition=0)
    assert producer.flush(120) == 0


def test_a_take_over_fences_the_writer_and_shows_whole_transactions(tmp_path, store):
    with broker_in(tmp_path / "old", store, volumes=3) as old:
        events = create_topic(old, replicas=[[1, 2, 3]])
        eager = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0"}
        table = create_topic(old, configs=eager, replicas=[[3]])
        writer = Transactions(old, events).producer
        writer.list_topics(table)
        for value, commits in [("1", True), ("2", False), ("3", True)]:
            writer.begin_transaction()
            write_to_each(writer, [events, table], value)
            writer.commit_transaction() if commits else writer.abort_transaction()
        wait_for("compaction", lambda: old.metric("ottla_compaction_freed_bytes_total"))
        wait_for("the last marker", lambda: committed_values(old, events) == ["1", "3"])
        assert committed_values(old, events, group="readers") == ["1", "3"]
        position = committed_offsets(old, "readers")
        writer.begin_transaction()
        write_to_each(writer, [events, table], "open")
        old.wait_for_backup()

        new = broker_in(tmp_path / "new", store, volumes=2)
        report = new.on_files("restore", "--take-over", "--volumes", "2")
        aborted = {it["name"]: len(it["partitions"][0]["aborted"]) for it in report["topics"]}
        assert aborted == {events: 1, table: 1}
        assert report["settings"]["tier.upload.lag.ms"] == "200"

        # The old broker learns of it when it next has something to save.
        try_to_write = Producer({**connection(old), "message.timeout.ms": 1000})

        def has_noticed():
            # On a busy machine a record can time out before it is sent.
            try_to_write.produce(events, "late", partition=0)
            try_to_write.flush(120)
            return "fenced" in old.log()

        wait_for("the old broker to notice", has_noticed)

    with new:
        assert committed_values(new, events) == ["1", "3"]
        assert committed_values(new, table)[-1] == "3"
        assert not list(stored_batches(new, events))[2:], "only its marker is on the two volumes"
        assert committed_offsets(new, "readers") == position
        writer = Transactions(new, events).producer
        writer.list_topics(table)
        writer.begin_transaction()
        write_to_each(writer, [events, table], "4")
        writer.commit_transaction()
        wait_for("the marker", lambda: committed_values(new, events) == ["1", "3", "4"])
        values = [it.value() for it in read_to_end(new, events, "read_uncommitted")]
        assert values == [b"1", b"2", b"3", b"open", b"4"]


def test_consumers_that_were_ahead_go_back_to_where_the_logs_part(tmp_path, store, clients):
    saved, lost, later = ([f"{word} {n}" for n in range(10)] for word in ["saved", "lost", "later"])
    seen = {"java": [], "confluent-kafka": []}
    with ThreadPoolExecutor() as threads, broker_in(tmp_path / "old", store) as old:
        topic = create_topic(old)
        produce(old, topic, saved)
        old.wait_for_backup()
        store.process.kill()
        produce(old, topic, lost)
        brisk = {"reconnect.backoff.max.ms": 200}
        readers = [
            threads.submit(clients[name].read, old, topic, 29, brisk, records.append)
            for name, records in seen.items()
        ]
        wait_for("the consumers", lambda: all(len(records) == 20 for records in seen.values()))
        old.process.kill()
        store.start()

        # On another port, so that the consumers find a log that is longer than their position.
        new = broker_in(tmp_path / "new", store)
        new.on_files("restore", "--take-over")
        with new:
            assert produce(new, topic, later + later) == list(range(10, 30))
            new.stop()
        old.data = new.data
        old.start()
        for reader in readers:
            assert [record["payload"] for record in reader.result()] == saved + lost + later + later
