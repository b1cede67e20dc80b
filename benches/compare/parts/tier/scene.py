"""A broker with a bucket of its own, and topics that only the bucket holds."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

from compare import load
from compare.host import warm_memory
from compare.run import Run
from harness import Minio, Ottla, wait_for
from harness.admin import create_topic, set_topic_configs, unique_name

RECORD_BYTES = 1000
SETTINGS = {"log.segment.bytes": 100 << 20, "remote.log.manager.task.interval.ms": 200}
# Every segment is closed, uploaded and evicted at once.
ONLY_IN_THE_TIER = {"remote.storage.enable": "true", "local.retention.ms": "1"}


class Archive(NamedTuple):
    topic: str
    records: int
    # The size of each object, by a signed URL.
    objects: Mapping[str, int]


@dataclass
class Scene:
    store: Minio
    bucket: str
    broker: Ottla

    @classmethod
    @contextmanager
    def open(cls, run: Run, store: Minio) -> Iterator[Self]:
        bucket = unique_name()
        store.create_bucket(bucket)
        settings = {**SETTINGS, **run.settings}
        with Ottla(run.directory / bucket, settings, f"s3://{bucket}", store.credentials()) as it:
            yield cls(store, bucket, it)
        shutil.rmtree(it.directory)

    def backlog(self, payload: str, records: int, partitions: int = 1) -> str:
        """A topic that is not tiered yet."""
        topic = create_topic(self.broker, partitions, {"remote.storage.enable": "false"})
        warm_memory(2 * records * RECORD_BYTES)
        shape = {"record_bytes": RECORD_BYTES, "batch_bytes": 64 << 10, "payload": payload}
        load.perform("produce", self.broker, topic, records=records, **shape)
        return topic

    def start_tiering(self, *topics: str) -> None:
        set_topic_configs(self.broker, ONLY_IN_THE_TIER, *topics)

    def await_eviction(self, *topics: str) -> None:
        for topic in topics:

            def is_evicted(topic: str = topic) -> bool:
                return self.broker.metric("ottla_log_local_bytes", topic=topic) == 0

            wait_for(f"{topic} to leave the disk", is_evicted, interval=0.2)

    def archive(self, payload: str, records: int, partitions: int = 1) -> Archive:
        before = self.store.objects(self.bucket, ".segment")
        topic = self.backlog(payload, records, partitions)
        self.start_tiering(topic)
        self.await_eviction(topic)
        os.sync()
        objects = {
            self.store.signed_url(self.bucket, key): size
            for key, size in self.store.objects(self.bucket, ".segment").items()
            if key not in before
        }
        return Archive(topic, records, objects)
