"""Writes the fixtures of a release with the broker as it is now."""

import argparse
import copy
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import zstandard

from harness import Failure, Minio, Ottla
from harness.paths import REPOSITORY
from upgrade.fixture import FIXTURES, SETTINGS, Fixture, Promise
from upgrade.story import Story

BUCKET, PREFIX = "fixture", "prefix"
BRISK = {
    "log.cleaner.backoff.ms": 100,
    "log.retention.check.interval.ms": 100,
    "remote.log.manager.task.interval.ms": 100,
    # A checkpoint would leave nothing that only the journal has.
    "log.flush.offset.checkpoint.interval.ms": 3_600_000,
}
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def write(fixture: Fixture, volumes: int, is_killed: bool, directory: Path) -> None:
    with Minio(directory / "store") as store, ExitStack() as clients:
        store.create_bucket(BUCKET)
        settings = SETTINGS | BRISK | {"default.replication.factor": volumes}
        broker = Ottla(directory, settings, f"s3://{BUCKET}/{PREFIX}", store.credentials(), volumes)
        # The decision log holds the volumes' paths as they are given.
        os.chdir(directory)
        broker.data = Path("data")
        with broker:
            story = Story(broker, clients)
            story.tell()
            broker.stop()
            in_bucket = copy.deepcopy(story.contents)
            if is_killed:
                broker.start()
                cut_power(broker, story)
            if "a transaction has timed out" in broker.log():
                raise Failure("the open transaction has timed out; try again on an idle machine")

            kept = directory / "kept"
            shutil.copytree(broker.data, kept / "data", ignore=shutil.ignore_patterns("compiled"))
            for key in store.objects(BUCKET):
                path = kept / "bucket" / Path(key).relative_to(PREFIX)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(store.read(BUCKET, key) or b"")
            check_for_paths(kept, [directory, REPOSITORY, Path.home()])
            fixture.pack(kept, Promise(volumes, story.contents, in_bucket))

            broker.start()  # for the members to leave
            clients.close()


def cut_power(broker: Ottla, story: Story) -> None:
    """Kills it, and drops from the segments what was synced only in the journal."""
    synced = {path: path.stat().st_size for path in broker.data.rglob("*.log")}
    story.write_a_little_more()
    broker.process.kill()
    for path in broker.data.rglob("*.log"):
        os.truncate(path, synced.get(path, 0))


def check_for_paths(directory: Path, paths: list[Path]) -> None:
    for file in filter(Path.is_file, directory.rglob("*")):
        for contents in unpacked(file.read_bytes()):
            for path in paths:
                if f"{path}/".encode() in contents:
                    raise Failure(f"{file} mentions {path}")


def unpacked(data: bytes) -> Iterator[bytes]:
    yield data
    position = -1
    while (position := data.find(ZSTD_MAGIC, position + 1)) >= 0:
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[position:])


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/upgrade/write", description=__doc__)
    parser.add_argument("name", help="of the new folder in tests/upgrade/fixtures")
    parser.add_argument("--replace", action="store_true", help="only for an unreleased format")
    options = parser.parse_args()
    if (FIXTURES / options.name).exists() and not options.replace:
        parser.error(f"{options.name} exists, and a released fixture must never change")

    for ending, volumes in [("stopped", 1), ("killed", 3)]:
        fixture = Fixture(f"{options.name}/{ending}")
        with tempfile.TemporaryDirectory() as directory:
            write(fixture, volumes, ending == "killed", Path(directory))
        print(f"{fixture.archive}: {fixture.archive.stat().st_size:,} bytes")


main()
