"""The benchmark's light client writes what it says, and fails on what it did not expect."""

import os

import pytest

from compare import load
from harness import Failure
from harness.admin import create_topic, end_offsets
from helpers import committed_offsets, produce, read_all, stored_codecs


@pytest.mark.parametrize("codec", ["none", "lz4"])
def test_another_client_reads_what_it_wrote(own_broker, codec):
    broker = own_broker
    topic = create_topic(broker, 3)
    shape = {"record_bytes": 300, "batch_bytes": 2000, "compression": codec}
    assert load.perform("produce", broker, topic, records=200, **shape)["records"] == 200
    assert end_offsets(broker, topic) == {0: 67, 1: 67, 2: 66}
    assert stored_codecs(broker, topic) == {codec}
    assert [len(value) for value in read_all(broker, topic)] == [300] * 67

    assert load.perform("consume", broker, topic, groups=2)["records"] == 400
    assert committed_offsets(broker, "load-1") == end_offsets(broker, topic)


def test_a_stray_record_fails_a_job(broker, capfd):
    topic = create_topic(broker)
    with load.job("produce", broker, topic, records=5) as job:
        produce(broker, topic, [b"stray"])
        with pytest.raises(Failure):
            job.perform()
    assert "ends at 6, and not at 5" in capfd.readouterr().err


def test_a_refused_batch_fails_a_job(broker, capfd):
    topic = create_topic(broker, configs={"max.message.bytes": "500"})
    with pytest.raises(Failure):
        load.perform("produce", broker, topic, records=1)
    assert "error code 10" in capfd.readouterr().err


def test_fetches_are_whole_when_parts_of_them_have_left_the_page_cache(broker):
    topic = create_topic(broker)
    load.perform("produce", broker, topic, records=12_000)
    (segment,) = broker.segments(topic)
    # Copies, ranges of one call, and ranges of several.
    for size in [20_000, 1 << 20, 7 << 20]:
        with segment.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 2 << 20, 6 << 20, os.POSIX_FADV_DONTNEED)
        read = load.perform("consume", broker, topic, partition_bytes=size, check_crcs=True)
        assert read["records"] == 12_000
