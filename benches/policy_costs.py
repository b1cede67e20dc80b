"""What policies cost in the running broker: instructions for each batch, and reloads under load.

Instructions are counted by Valgrind's callgrind, in all of the broker's threads. It does not see
the kernel, so a policy's share of the whole is smaller than the one given here.
"""

import argparse
import random
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer

from harness import Failure, Ottla, run, wait_for
from harness.admin import connection, create_topic, end_offsets
from harness.paths import REPOSITORY
from harness.traffic import Traffic

ADAPTIVE = REPOSITORY / "policies/adaptive.wasm"
PUPPET = REPOSITORY / "tests/policies/puppet/puppet.wasm"
RECORD_BYTES, RECORDS_PER_BATCH = 100, 150  # 16 KB with their framing
MIB = 1 << 20


class CountedOttla(Ottla):
    def _command(self) -> Sequence[str | Path]:
        tool = ["--tool=callgrind", "--instr-atstart=no", "--fair-sched=yes"]
        return [
            "valgrind",
            *tool,
            f"--callgrind-out-file={self.directory}/counts",
            *super()._command(),
        ]

    def control(self, option: str) -> None:
        run("callgrind_control", option, str(self.process.pid))


@dataclass(frozen=True)
class Count:
    """Instructions for each batch."""

    total: float
    policy: float


def count(directory: Path, policy: Path | None, is_tiered: bool, batches: int) -> Count:
    """Random records, one request at a time, to a topic that allows every codec."""
    settings = {
        "remote.log.manager.task.interval.ms": 2000,
        "log.retention.check.interval.ms": 10_000,
    }
    with CountedOttla(directory, settings) as broker:
        if policy:
            broker.policy("load", policy)
        configs = {"compression.allowed.types": "gzip,snappy,lz4,zstd"}
        if is_tiered:
            configs |= {"remote.storage.enable": "true", "segment.bytes": str(16 * MIB)}
        topic, dice = create_topic(broker, 1, configs), random.Random(1)
        producer = Producer({**connection(broker), "linger.ms": 1000, "enable.idempotence": True})

        def produce(count: int) -> None:
            for _ in range(count):
                for _ in range(RECORDS_PER_BATCH):
                    producer.produce(topic, dice.randbytes(RECORD_BYTES))
                producer.flush()
            if is_tiered:
                closed = len(broker.segments(topic)) - 1
                wait_for("uploads", lambda: broker.metric("ottla_tier_uploads_total") == closed)

        # Enough to have every module compiled before the counting starts.
        warm_up = 1100 if is_tiered else 100
        produce(warm_up)
        calls = "ottla_policy_calls_total"
        wait_for("a retention pass", lambda: broker.metric(calls, decision="retention"))
        broker.control("--instr=on")
        produce(batches)
        broker.control("--dump")
        if end_offsets(broker, topic)[0] != (warm_up + batches) * RECORDS_PER_BATCH:
            raise Failure("records are missing")

    table = run("callgrind_annotate", "--inclusive=yes", "--threshold=100", directory / "counts.1")

    def per_batch(name: str) -> float:
        if not (row := re.search(rf"^ *([\d,]+) .*{name}", table, re.MULTILINE)):
            raise Failure(f"callgrind has no count for {name}")
        return int(row[1].replace(",", "")) / batches

    return Count(per_batch("PROGRAM TOTALS"), per_batch("batch_codec"))


def instructions(directory: Path, batches: int) -> None:
    if not shutil.which("valgrind"):
        raise Failure("this needs Valgrind: apt-get install valgrind")
    print("| Topic | Policy | Instructions a batch | Asking the policy | Against the default |")
    print("|---|---|---|---|---|")
    for is_tiered in (False, True):
        policies = {"default": None, "adaptive": ADAPTIVE}
        policies |= {} if is_tiered else {"one whose answers never stand": PUPPET}
        counts: list[Count] = []
        for name, policy in policies.items():
            counts.append(
                it := count(directory / f"{is_tiered}-{len(counts)}", policy, is_tiered, batches)
            )
            asking = f"{it.policy:,.0f} ({it.policy / it.total:.2%})"
            change = f"{it.total / counts[0].total - 1:+.1%}" if policy else ""
            topic = "tiered" if is_tiered else "local"
            print(f"| {topic} | {name} | {it.total:,.0f} | {asking} | {change} |", flush=True)


def reloads(directory: Path, count: int) -> None:
    """Each is a file with a hash of its own, so each is compiled."""
    module, delays, sizes = ADAPTIVE.read_bytes(), [], []
    with Ottla(directory, {"group.initial.rebalance.delay.ms": 0}) as broker:
        topic, policies = create_topic(broker), broker.data / "policies"
        with Traffic(broker, topic) as traffic:
            for number in range(count):
                # At any point between two scans.
                time.sleep(random.uniform(0, 0.2))
                (policies / "mine.wasm").write_bytes(module + b"\0\x07\x06%06d" % number)
                saved = time.monotonic()

                def is_live(loads: int = number + 1) -> bool:
                    return broker.log().count("loaded policy `mine`") == loads

                wait_for("the reload", is_live, interval=0.01)
                delays.append(time.monotonic() - saved)
                sizes.append(broker.process.resident_bytes() / MIB)
    print(f"{count} reloads beside {traffic.received:,} records, with no client error")
    print(
        f"From saved to live: median {statistics.median(delays):.2f} s, at most {max(delays):.2f} s"
    )
    fifths = [statistics.median(sizes[n * count // 5 : (n + 1) * count // 5]) for n in range(5)]
    print("Median resident MiB in each fifth of the run:", ", ".join(f"{it:.1f}" for it in fifths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["instructions", "reloads"])
    parser.add_argument("--count", type=int, help="of batches (default 10,000) or reloads (1,000)")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.what == "instructions":
            instructions(Path(directory), arguments.count or 10_000)
        else:
            reloads(Path(directory), max(arguments.count or 1000, 5))


if __name__ == "__main__":
    main()
