"""Confluent's tiered-storage walk-through, on Ottla and MinIO, with every step checked."""

import argparse
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from harness import Failure, Minio, Ottla, wait_for
from harness.narration import check, type_command
from memory import MemoryWatch

BUCKET = "tiered-storage"
TOPIC = "test-topic"
RECORD_BYTES = 5000


@dataclass(frozen=True)
class Scale:
    records: int
    segment_bytes: int
    hotset_ms: int
    retention_ms: int
    # Left to the broker's defaults when None.
    check_interval_ms: int | None
    patience_seconds: int


FULL = Scale(5_000_000, 104_857_600, 60_000, 600_000, None, patience_seconds=3600)
SMALL = Scale(10_000, 10_485_760, 10_000, 600_000, 500, patience_seconds=180)


def broker_settings(scale: Scale, store: Minio) -> dict[str, object]:
    settings: dict[str, object] = {
        "confluent.tier.feature": "true",
        "confluent.tier.enable": "true",
        "confluent.tier.backend": "S3",
        "confluent.tier.s3.bucket": BUCKET,
        "confluent.tier.s3.region": store.credentials()["AWS_REGION"],
        "confluent.tier.s3.aws.endpoint.override": store.credentials()["AWS_ENDPOINT_URL"],
        "confluent.tier.local.hotset.ms": scale.hotset_ms,
        "log.segment.bytes": scale.segment_bytes,
        "log.retention.ms": scale.retention_ms,
    }
    if scale.check_interval_ms:
        settings["log.retention.check.interval.ms"] = scale.check_interval_ms
        settings["remote.log.manager.task.interval.ms"] = scale.check_interval_ms
    return settings


class Story:
    def __init__(self, scale: Scale, store: Minio, broker: Ottla, memory: MemoryWatch) -> None:
        self.scale, self.store, self.broker, self.memory = scale, store, broker, memory

    def tell(self) -> None:
        self.step("1. Create a topic, with no configs of its own")
        created = self.type(f"kafka-topics --create --topic {TOPIC} --partitions 1")
        check(f"Created topic {TOPIC}" in created, "the topic exists")

        self.step("2. Write")
        first_write = time.time()
        self.write(self.scale.records)

        self.step("3. Objects appear in the bucket")
        self.see_uploads()

        self.step("4. Segments leave the disk after the hotset time")
        self.see_evictions(first_write)

        self.step("5. Read from the beginning")
        self.read_from_the_bucket()

        self.step("6. Objects go when retention ends, and when the topic does")
        self.see_retention_end()
        self.see_the_topic_go()

    def write(self, records: int) -> None:
        output = self.type(
            f"kafka-producer-perf-test --topic {TOPIC} --num-records {records}"
            f" --record-size {RECORD_BYTES} --throughput -1"
            " --command-property acks=all batch.size=8196"
        )
        # The tool counts a record only when it is acknowledged.
        summary = output.splitlines()[-1]
        check(summary.startswith(f"{records} records sent"), f"{records:,} records were written")

    def see_uploads(self) -> None:
        full_segments = self.scale.records * RECORD_BYTES // self.scale.segment_bytes
        self.wait_until(
            f"the bucket holds {full_segments} segments",
            lambda: len(self.objects()) >= full_segments,
        )
        self.see_log_line("upload started", r"offset\w*=\d")
        self.see_log_line("upload finished", r"offset\w*=\d", r"duration\w*=\d")

    def see_evictions(self, first_write: float) -> None:
        # The last, partly filled segment is rolled and uploaded once it is as old as the hotset.
        self.wait_until(
            "no record is left on the disk",
            lambda: all(int(log.stem) == self.scale.records for log in self.broker.segments(TOPIC)),
        )
        evicted_at = datetime.fromisoformat(self.see_log_line("segment evicted").split()[0])
        kept_seconds = evicted_at.timestamp() - first_write
        check(
            kept_seconds >= self.scale.hotset_ms / 1000,
            f"the first segment stayed for the hotset time (it went after {kept_seconds:.0f} s)",
        )

    def read_from_the_bucket(self) -> None:
        records = self.scale.records
        output = self.type(
            f"kafka-consumer-perf-test --topic {TOPIC} --num-records {records} --timeout 60000"
        )
        names, values = (line.split(", ") for line in output.splitlines() if ", " in line)
        received = int(dict(zip(names, values, strict=True))["data.consumed.in.nMsg"])
        if received < records and "object deleted" in self.broker.log():
            raise Failure("retention ended before the read did: raise it with --retention-ms")
        check(received == records, f"{records:,} records were read")

        from_tier = self.broker.metric("ottla_fetched_bytes_total", source="tier")
        from_disk = self.broker.metric("ottla_fetched_bytes_total", source="disk")
        check(
            from_tier >= records * RECORD_BYTES and from_disk == 0,
            f"they came from the bucket ({from_tier:,.0f} bytes; disk: {from_disk:,.0f})",
        )

    def see_retention_end(self) -> None:
        print("Rather than wait for it, shorten the retention:")
        self.type(f"kafka-configs --alter --topic {TOPIC} --add-config retention.ms=1000")
        self.wait_until("the expired objects are gone", lambda: not self.objects())
        self.see_log_line("object deleted")
        self.type(f"kafka-configs --alter --topic {TOPIC} --delete-config retention.ms")

    def see_the_topic_go(self) -> None:
        deletions = self.broker.log().count("object deleted")
        self.write(2 * self.scale.segment_bytes // RECORD_BYTES)
        self.wait_until("there are new objects", lambda: len(self.objects()) >= 2)
        self.type(f"kafka-topics --delete --topic {TOPIC}")
        self.wait_until("the topic's objects are gone", lambda: not self.objects())
        self.wait_until(
            "the log says so", lambda: self.broker.log().count("object deleted") >= deletions + 2
        )

    def step(self, title: str) -> None:
        print(f"\n== {title}")
        self.memory.phase = title

    def type(self, command: str) -> str:
        return type_command(self.broker, command, self.scale.patience_seconds)

    def objects(self) -> dict[str, int]:
        return self.store.objects(BUCKET, ".segment")

    def wait_until(self, claim: str, condition: Callable[[], bool]) -> None:
        def probe() -> bool:
            self.broker.process.check_running()
            return condition()

        check(wait_for(f"this: {claim}", probe, self.scale.patience_seconds, interval=0.25), claim)

    def see_log_line(self, words: str, *patterns: str) -> str:
        """Shows and returns the broker's first line with these words; it must match `patterns`."""
        line = wait_for(f'"{words}"', lambda: re.search(f".*{words}.*", self.broker.log()))[0]
        print(f"log: {line}")
        for pattern in patterns:
            if not re.search(pattern, line):
                raise Failure(f"that line does not match {pattern}")
        return line


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/tiered-storage/run", description=__doc__)
    option = parser.add_argument
    option("--full", action="store_true", help="25 GB, with the walk-through's own settings")
    option("--records", type=int, help="another number of records")
    option("--retention-ms", type=int, help="for a machine that cannot write and read in 10 min")
    option("--dir", type=Path, help="where the data goes (default: the temporary directory)")
    arguments = parser.parse_args()
    scale = FULL if arguments.full else SMALL
    scale = replace(
        scale,
        records=arguments.records or scale.records,
        retention_ms=arguments.retention_ms or scale.retention_ms,
    )
    if scale.records * RECORD_BYTES < scale.segment_bytes:
        parser.error(f"--records must fill a segment of {scale.segment_bytes:,} bytes")

    with tempfile.TemporaryDirectory(prefix="ottla-example-", dir=arguments.dir) as scratch:
        # At worst, all is on the broker's disk and in the bucket at once.
        if shutil.disk_usage(scratch).free < (needed := 2 * scale.records * RECORD_BYTES):
            raise Failure(f"{scratch} needs {needed / 1e9:.0f} GB free: use --dir or --records")
        with Minio(Path(scratch, "minio")) as store:
            store.create_bucket(BUCKET)
            settings = broker_settings(scale, store)
            print(
                "$ ottla serve", *(f"--set {k}={v}" for k, v in settings.items()), sep=" \\\n    "
            )
            with (
                Ottla(Path(scratch, "ottla"), settings, env=store.credentials()) as broker,
                MemoryWatch(broker.process) as memory,
            ):
                Story(scale, store, broker, memory).tell()


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
