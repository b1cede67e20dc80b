"""A Java producer that loses nothing while the volumes under it fail, with every step checked."""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from harness import Failure, Ottla, Process, compile_java, run, wait_for
from harness.admin import end_offsets, placement
from harness.java import QUICK_START
from harness.narration import check, type_command

TOPIC = "payments"
VOLUMES = [1, 2, 3]
SEGMENT_BYTES = 1 << 20
# No segment spans more offsets: DurableProducer's records, and at most a marker for each.
SEGMENT_OFFSETS = 2 * SEGMENT_BYTES // 4000
SENDS = ["sync", "callbacks", "transactions"]
# How many records are acknowledged before each fault, and again after it.
RECORDS = 300


class Acknowledgement(NamedTuple):
    number: int
    offset: int
    millis: int


def acknowledgements(producer: Process) -> list[Acknowledgement]:
    lines = re.findall(r"^acknowledged (\d+) (\d+) (-?\d+)$", producer.log(), re.MULTILINE)
    return [Acknowledgement(*map(int, line)) for line in lines]


def failures(producer: Process) -> list[str]:
    return re.findall(r"^failed \d+ (.*)$", producer.log(), re.MULTILINE)


def await_more(producer: Process) -> None:
    wanted = len(acknowledgements(producer)) + RECORDS

    def has_enough() -> bool:
        producer.check_running()
        return len(acknowledgements(producer)) >= wanted

    wait_for("the producer to go on", has_enough)


class Story:
    def __init__(self, broker: Ottla, program: list[str]) -> None:
        self.broker, self.program = broker, program
        self.acknowledged: list[Acknowledgement] = []
        self.gaps: dict[str, int] = {}

    def tell(self) -> None:
        print("\n== 1. Create the topic")
        self.create_topic()
        for sends in SENDS:
            print(f"\n== 2. The leader's volume is taken offline ({sends})")
            self.take_the_leader_offline(sends)
        for sends in SENDS:
            print(f"\n== 3. The leader's volume fails a write ({sends})")
            self.break_the_leader(sends)
        print("\n== 4. With two volumes down, writes are refused")
        self.see_refusal()
        print("\n== 5. Nothing is lost, repeated or reordered")
        self.read_everything()
        self.compare_replicas()

        print("\nThe longest pause between two acknowledgements:")
        for fault, millis in self.gaps.items():
            print(f"  {fault:<32}{millis:>6} ms")

    def create_topic(self) -> None:
        type_command(self.broker, f"kafka-topics --create --topic {TOPIC} --partitions 1")
        configs = "min.insync.replicas=2,unclean.leader.election.enable=false"
        type_command(self.broker, f"kafka-configs --alter --topic {TOPIC} --add-config {configs}")
        check(placement(self.broker, TOPIC).in_sync == VOLUMES, "it has three replicas in sync")

    def take_the_leader_offline(self, sends: str) -> None:
        leader = placement(self.broker, TOPIC).leader
        with self.writing(sends, "volume offline"):
            self.volume("offline", leader)
        self.bring_back(leader)

    def break_the_leader(self, sends: str) -> None:
        leader = placement(self.broker, TOPIC).leader
        with self.failing_writes(leader), self.writing(sends, "failed write"):
            reason = wait_for("the volume to fail", lambda: self.failure_of(leader))
            check("No space left on device" in reason, f"volume {leader} has failed: {reason}")
        self.bring_back(leader)

    def see_refusal(self) -> None:
        leader = placement(self.broker, TOPIC).leader
        followers = [volume for volume in VOLUMES if volume != leader]
        for volume in followers:
            self.volume("offline", volume)
        # Since Kafka 3.7 the backoff grows to a second, and 100 retries would take 100 seconds.
        steady = "retry.backoff.max.ms=100"
        with (
            self.start_producer("sync", steady) as plain,
            self.start_producer("transactions", steady) as transactional,
        ):
            for kind, producer in [("plain", plain), ("transactional", transactional)]:
                producer.wait()
                check(not acknowledgements(producer), f"nothing {kind} is acknowledged")
                told = " ".join(failures(producer))
                check("NotEnoughReplicasException" in told, f"the producer is told why: {told}")
        self.bring_back(*followers)

    def read_everything(self) -> None:
        committed, everything = (
            run(*self.program, isolation, self.broker.bootstrap, TOPIC).splitlines()
            for isolation in ("read_committed", "read_uncommitted")
        )
        expected = [f"read {it.number} {it.offset}" for it in self.acknowledged]
        check(
            committed == expected,
            f"read_committed gives just the {len(expected):,} acknowledged, at their offsets",
        )
        numbers = [it.number for it in self.acknowledged]
        check(numbers == list(range(len(numbers))), "they are in the order in which they were sent")
        others = set(everything) - set(committed)
        check(
            others and all(line.startswith("read aborted ") for line in others),
            f"read_uncommitted also gives {len(others)} records, all of them aborted on purpose",
        )

    def compare_replicas(self) -> None:
        def files(volume: int) -> dict[str, bytes]:
            return {it.name: it.read_bytes() for it in self.broker.segments(TOPIC, volume)}

        def are_identical() -> bool:
            first, *others = map(files, VOLUMES)
            return bool(first) and all(other == first for other in others)

        # The marker that ends the refused transaction may be on its way.
        claim = "each volume has the same segment files, byte for byte"
        check(wait_for(claim, are_identical), claim)

    @contextmanager
    def writing(self, sends: str, fault: str) -> Iterator[None]:
        """Keeps the producer at work from before the block until well after it."""
        leader = placement(self.broker, TOPIC).leader
        with self.start_producer(sends) as producer:
            await_more(producer)
            yield
            await_more(producer)
            producer.stop()
            check(not failures(producer), "no send has failed")
            acknowledged = acknowledgements(producer)
        self.acknowledged += acknowledged
        gap = max(later.millis - earlier.millis for earlier, later in pairwise(acknowledged))
        self.gaps[f"{fault}, {sends}"] = gap
        successor = placement(self.broker, TOPIC).leader
        check(successor != leader, f"volume {successor} took over; writes paused for {gap} ms")

    @contextmanager
    def failing_writes(self, volume: int) -> Iterator[None]:
        """Makes the kernel fail the volume's first write to one of the coming segments.

        A segment is named after its first offset. That is not known yet, so every name over a
        segment's worth of offsets becomes a link to /dev/full.
        """
        folder = self.broker.segments(TOPIC, volume)[0].parent
        first = end_offsets(self.broker, TOPIC)[0] + 2 * RECORDS
        links = [folder / f"{offset:020}.log" for offset in range(first, first + SEGMENT_OFFSETS)]
        print(f"On volume {volume}, a segment after offset {first} will be /dev/full.")
        for link in links:
            link.symlink_to("/dev/full")
        yield
        for link in links:
            link.unlink()

    def start_producer(self, sends: str, *settings: str) -> Process:
        first = str(len(self.acknowledged))
        command = [*self.program, sends, self.broker.bootstrap, TOPIC, first, *settings]
        return Process(command, self.broker.directory / f"producer-{sends}.log")

    def bring_back(self, *volumes: int) -> None:
        for volume in volumes:
            self.volume("online", volume)
        claim = "all three replicas are in sync again"
        check(wait_for(claim, lambda: placement(self.broker, TOPIC).in_sync == VOLUMES), claim)

    def failure_of(self, volume: int) -> str | None:
        reasons: dict[int, str | None] = {
            it["id"]: it["reason"] for it in self.broker.volume("list")
        }
        return reasons[volume]

    def volume(self, state: str, volume: int) -> None:
        print(f"$ ottla volume {state} {volume}")
        self.broker.volume(state, volume)


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/durable-producer/run", description=__doc__)
    parser.add_argument("--dir", type=Path, help="where the data goes (default: a temporary one)")
    with tempfile.TemporaryDirectory(prefix="ottla-example-", dir=parser.parse_args().dir) as name:
        source = Path(__file__).with_name("DurableProducer.java")
        program = compile_java(source, Path(name, "classes"), *QUICK_START)
        settings = {"default.replication.factor": 3, "log.segment.bytes": SEGMENT_BYTES}
        print("$ ottla serve --volumes 3", *(f"--set {k}={v}" for k, v in settings.items()))
        with Ottla(Path(name, "ottla"), settings, volumes=len(VOLUMES)) as broker:
            Story(broker, program).tell()


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
