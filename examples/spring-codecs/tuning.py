"""A Spring Kafka application tries each codec on your data, with every step checked."""

import argparse
import hashlib
import json
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import Broker, Failure, Ottla, run
from harness.data import json_logs
from harness.java import QUICK_START, javac
from harness.narration import check
from harness.paths import OTTLA

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
SOURCES = Path(__file__).parent / "src/main"
BATCH_SIZE = 10_000  # as in application.yml
SAMPLE_RECORDS = 20_000


class Batch(NamedTuple):
    records: int
    size: int
    codec: str
    valid: bool


class Trial(NamedTuple):
    codec: str
    stored_bytes: int
    batches: int
    cpu_ms: int


class Lab:
    def __init__(self, broker: Broker, lines: list[bytes], directory: Path) -> None:
        self.broker, self.lines = broker, lines
        self.data = directory / "records.txt"
        self.data.write_bytes(b"".join(line + b"\n" for line in lines))
        classes = javac(SOURCES.glob("java/lab/*.java"), directory / "classes", "spring")
        self.java = ["java", *QUICK_START, "-cp", f"{SOURCES / 'resources'}:{classes}"]

    def try_codec(self, codec: str) -> Trial:
        print(f"\n== {codec}")
        topic = f"lab-{codec}"
        cpu_ms = self.run_application(topic, codec)
        batches = self.dump_log(topic)
        check(
            all(batch.valid and batch.codec == codec for batch in batches),
            f"all {len(batches):,} batches are stored with the codec {codec}, and are valid",
        )
        check(sum(batch.records for batch in batches) == len(self.lines), "they hold every record")
        if codec == "none":
            # With a codec the producer has to guess when a batch is full.
            check(
                all(batch.size <= BATCH_SIZE or batch.records == 1 for batch in batches),
                f"no batch of several records is over {BATCH_SIZE:,} bytes",
            )
        stored_bytes = sum(segment.stat().st_size for segment in self.broker.segments(topic))
        check(
            sum(batch.size for batch in batches) == stored_bytes,
            f"they are all that is in the log's {stored_bytes:,} bytes",
        )
        return Trial(codec, stored_bytes, len(batches), cpu_ms)

    def run_application(self, topic: str, codec: str) -> int:
        """Returns the milliseconds of CPU that it took to send."""
        choice = [f"--lab.topic={topic}", f"--spring.kafka.producer.compression-type={codec}"]
        same = [
            f"--lab.data={self.data}",
            f"--spring.kafka.bootstrap-servers={self.broker.address}",
        ]
        print("$ java lab.CodecLab", *choice, *same)
        output = run(*self.java, "lab.CodecLab", *choice, *same)
        report = re.search(r"^cpu-ms (\d+)\n(?:.*\n)*?sha256 (\w+)$", output, re.MULTILINE)
        if not report:
            raise Failure(f"the application did not report:\n{output}")
        check(
            report[2] == hashlib.sha256(self.data.read_bytes()).hexdigest(),
            f"the listener got the {len(self.lines):,} records unchanged and in order",
        )
        return int(report[1])

    def dump_log(self, topic: str) -> list[Batch]:
        files = ",".join(map(str, self.broker.segments(topic)))
        print(f"$ kafka-dump-log --files {files}")
        dump = run("kafka-dump-log", "--files", files)
        print(dump.splitlines()[-1])
        fields = r" count: (\d+) .* size: (\d+) .* compresscodec: (\w+) .* isvalid: (\w+)"
        return [
            Batch(int(records), int(size), codec, valid == "true")
            for records, size, codec, valid in re.findall(fields, dump)
        ]

    def estimate(self, plain: Trial) -> None:
        """What Ottla can say from the uncompressed log alone, with no further run."""
        folder = self.broker.segments(f"lab-{plain.codec}")[0].parent
        print(f"\n== Without a producer\n$ ottla inspect --codecs {folder}")
        lines = run(OTTLA, "inspect", "--codecs", folder).splitlines()
        print(*lines[-len(CODECS) - 2 :], sep="\n")
        items = json.loads(run(OTTLA, "inspect", "--codecs", "--json", folder))
        sizes = {it["codec"]: it["bytes"] for it in items if it["type"] == "codec"}
        check(
            list(sizes) == CODECS and sizes[plain.codec] == plain.stored_bytes,
            "it has tried each codec on all that was stored",
        )


def compare(plain: Trial, compressed: list[Trial]) -> None:
    print(f"\n{'Codec':<8}{'Stored bytes':>14}{'Of none':>10}{'Batches':>10}{'CPU to send':>14}")
    for it in (plain, *compressed):
        share = it.stored_bytes / plain.stored_bytes
        print(
            f"{it.codec:<8}{it.stored_bytes:>14,}{share:>10.0%}{it.batches:>10,}{it.cpu_ms:>11} ms"
        )

    worthwhile = [it for it in compressed if it.stored_bytes <= 0.9 * plain.stored_bytes]
    if not worthwhile:
        print("\nNo codec saves a tenth of the space: leave compression-type at none.")
        return
    smallest = min(worthwhile, key=lambda it: it.stored_bytes)
    cheapest = min(worthwhile, key=lambda it: it.cpu_ms)
    print(f"\nFor the least disk and network, take {smallest.codec}.")
    print(f"Of the codecs that save space, {cheapest.codec} cost the producer the least CPU.")


def read_lines(path: Path) -> list[bytes]:
    try:
        data = path.read_bytes()
        data.decode()
    except (OSError, UnicodeDecodeError) as error:
        raise Failure(f"cannot read {path} as UTF-8 text: {error}") from error
    if not (lines := [line for line in data.splitlines() if line]):
        raise Failure(f"{path} has no records")
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/spring-codecs/run", description=__doc__)
    parser.add_argument("--data", type=Path, help="text, a record a line (default: JSON logs)")
    data = parser.parse_args().data
    lines = read_lines(data) if data else list(json_logs(SAMPLE_RECORDS))
    with (
        tempfile.TemporaryDirectory(prefix="ottla-example-") as name,
        Ottla(Path(name, "ottla"), {"group.initial.rebalance.delay.ms": 0}) as broker,
    ):
        lab = Lab(broker, lines, Path(name))
        plain, *compressed = map(lab.try_codec, CODECS)
        lab.estimate(plain)
    if not data:
        print()
        check(
            all(it.stored_bytes < plain.stored_bytes / 2 for it in compressed),
            "each codec at least halves the sample",
        )
    compare(plain, compressed)


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
