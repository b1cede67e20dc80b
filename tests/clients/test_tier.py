"""The tier on MinIO when things go wrong: crashes, outages, a rival and mistaken settings."""

import random
import shutil
import signal
from contextlib import suppress

import pytest
from confluent_kafka import KafkaException, Producer

from harness import Minio, Ottla, wait_for
from harness.admin import connection, create_topic, delete_topic
from harness.process import Failure
from helpers import MIB, produce, read_all

pytestmark = pytest.mark.ottla_only

EVICT_AT_ONCE = {
    "log.segment.bytes": MIB,
    "log.local.retention.bytes": 1,
    "log.retention.check.interval.ms": 100,
    "remote.log.manager.task.interval.ms": 100,
    "confluent.tier.topic.delete.check.interval.ms": 100,
}


def tiered_broker(directory, store, bucket="tier", **settings):
    settings = EVICT_AT_ONCE | settings
    return Ottla(directory / "ottla", settings, f"s3://{bucket}/prefix", store.credentials())


def value(number):
    """Distinct, and incompressible, so that objects are as large as their segments."""
    return number.to_bytes(8) + random.Random(number).randbytes(50_000)


def write(broker, topic, numbers):
    assert produce(broker, topic, map(value, numbers)) == list(numbers)


def check_holds(broker, topic, count):
    """The log is the first `count` values: none lost, repeated, moved or changed."""
    wrong = [found != value(offset) for offset, found in enumerate(read_all(broker, topic))]
    assert (len(wrong), sum(wrong)) == (count, 0)


def wait_until_tiered(broker, topic):
    wait_for("the closed segments to leave the disk", lambda: len(broker.segments(topic)) == 1)


def refusal(broker):
    """What a start that must fail says."""
    with broker.launch() as process:
        assert process.wait() != 0
        assert "ottla ready" not in process.log()
        return process.log()


class SteadyWriter:
    """One idempotent producer with acks=all that keeps writing, and retrying, through crashes."""

    BACKLOG = 100

    def __init__(self, broker, topic):
        settings = {"enable.idempotence": True, "batch.size": 200_000, "message.timeout.ms": 0}
        self.producer = Producer(connection(broker) | settings)
        self.topic = topic
        self.sent = self.acknowledged = 0

    def write_until(self, what, condition):
        def step():
            while self.sent - self.acknowledged < self.BACKLOG:
                assert self.sent < 40_000, f"wrote 2 GB without seeing {what}"
                self.producer.produce(self.topic, value(self.sent), on_delivery=self.on_reply)
                self.sent += 1
            self.producer.poll(0)
            return condition()

        wait_for(what, step, interval=0.002)

    def write_more(self, count):
        target = self.acknowledged + count
        self.write_until(f"{count} acknowledgements", lambda: self.acknowledged >= target)

    def on_reply(self, error, message):
        assert error is None
        assert message.offset() == int.from_bytes(message.value()[:8]) == self.acknowledged
        self.acknowledged += 1


def test_kill_9_during_writes_and_uploads_loses_nothing_and_leaves_nothing(tmp_path, store):
    with tiered_broker(tmp_path, store, **{"log.segment.bytes": 20 * MIB}) as broker:
        topic = create_topic(broker)
        writer = SteadyWriter(broker, topic)

        def kill_during_an_upload():
            """Whether the upload was still unfinished when the signal arrived."""
            earlier = store.unfinished_uploads()

            def part_has_arrived():
                uploads = store.unfinished_uploads().items()
                return any(parts for upload, parts in uploads if upload not in earlier)

            writer.write_until("a multipart upload", part_has_arrived)
            broker.process.kill()
            caught = part_has_arrived()
            broker.start()
            return caught

        for _ in range(4):
            writer.write_more(random.randrange(1, 500))
            broker.process.kill()
            broker.start()
            assert any(kill_during_an_upload() for _ in range(10))

        assert writer.producer.flush(120) == 0
        assert writer.acknowledged == writer.sent
        wait_until_tiered(broker, topic)
        check_holds(broker, topic, writer.sent)
        assert broker.metric("ottla_fetched_bytes_total", source="tier") > 0

        # A kill after S3 has named an upload and before the broker has recorded that name leaves
        # an upload that only a rule on the bucket can remove. No part is sent until then.
        wait_for("the parts to go", lambda: not any(store.unfinished_uploads().values()))

        def holds_each_segment_once():
            keys = store.objects("tier", ".segment")
            return len({key.rpartition("/")[2].partition("-")[0] for key in keys}) == len(keys)

        wait_for("the bucket to hold one object for each base offset", holds_each_segment_once)
        delete_topic(broker, topic)
        wait_for("the objects to go", lambda: not store.objects("tier", ".segment"))
        rest = store.objects("tier").keys() - store.objects("tier", ".manifest").keys()
        assert [key.rpartition("/")[2] for key in rest] == ["cluster.json"]


def test_writes_go_on_while_the_store_is_down_and_uploads_catch_up(tmp_path, store):
    with tiered_broker(tmp_path, store) as broker:
        topic = create_topic(broker)
        write(broker, topic, range(100))
        wait_until_tiered(broker, topic)

        store.process.kill()
        write(broker, topic, range(100, 200))
        broker.restart()
        write(broker, topic, range(200, 300))
        assert int(broker.segments(topic)[0].stem) <= 100

        store.start()
        wait_until_tiered(broker, topic)
        check_holds(broker, topic, 300)


def test_the_very_first_start_does_not_need_the_store(tmp_path, store):
    store.process.kill()
    with tiered_broker(tmp_path, store) as broker:
        topic = create_topic(broker)
        write(broker, topic, range(100))
        check_holds(broker, topic, 100)

        store.start()
        wait_until_tiered(broker, topic)
        check_holds(broker, topic, 100)


def test_a_replaced_broker_is_fenced_before_it_deletes(tmp_path, store):
    with tiered_broker(tmp_path / "old", store) as old:
        topic = create_topic(old)
        write(old, topic, range(100))
        wait_until_tiered(old, topic)
        assert "run `ottla restore`" in refusal(tiered_broker(tmp_path / "blank", store))

        old.process.freeze()
        new = tiered_broker(tmp_path / "new", store)
        shutil.copytree(old.data, new.data)
        with new:
            objects = store.objects("tier", ".segment")
            old.process.send(signal.SIGCONT)
            # Either it has noticed already, or the deletion's manifest is what tells it.
            with suppress(KafkaException):
                delete_topic(old, topic)
            wait_for("the fence", lambda: old.metric("ottla_tier_fenced"))
            old.stop()
            assert "has been taken over" in refusal(old)

            assert store.objects("tier", ".segment").keys() >= objects.keys()
            write(new, topic, range(100, 150))
            wait_until_tiered(new, topic)
            check_holds(new, topic, 150)
            assert "no conditional writes" not in old.log() + new.log()


def test_a_wrong_bucket_fails_a_restore_and_the_start(tmp_path, store, capsys):
    broker = tiered_broker(tmp_path, store, bucket="teir")
    with pytest.raises(Failure):
        broker.on_files("restore")
    assert "check the bucket's name in --tier" in capsys.readouterr().err
    message = refusal(broker)
    assert "teir" in message
    assert "create the bucket" in message
    assert "--tier" in message


@pytest.mark.parametrize(
    ("variable", "cause"),
    [
        ("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch"),
    ],
)
def test_a_wrong_key_fails_the_start(tmp_path, store, variable, cause):
    broker = tiered_broker(tmp_path, store)
    broker.env[variable] = "mistyped"
    message = refusal(broker)
    assert cause in message
    assert "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" in message
    assert broker.env["AWS_SECRET_ACCESS_KEY"] not in message


def test_a_store_that_lacks_the_objects_is_refused(tmp_path, store):
    with tiered_broker(tmp_path, store) as broker, Minio(tmp_path / "other") as other:
        topic = create_topic(broker)
        write(broker, topic, range(100))
        wait_until_tiered(broker, topic)
        broker.stop()

        other.create_bucket("tier")
        broker.env = other.credentials()
        message = refusal(broker)
        assert f"{other.address} lacks" in message
        assert f"uploaded to s3://tier/prefix at http://{store.address}" in message
        assert not other.objects("tier")

        broker.env = store.credentials()
        broker.start()
        check_holds(broker, topic, 100)
