"""The faults. Each finds the broker and the store serving, kills the broker, and leaves them so.

An aimed kill can come too late. It counts under its aim only if what it left shows that it hit.
"""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from confluent_kafka import KafkaError, Producer

from faults.producers import flush
from faults.small_disk import SmallDisk
from faults.topics import COMPACTED, EVICTED, EXPIRING
from faults.trial import MIB, RESERVE_BYTES, Trial
from harness import Failure, Process
from harness.admin import connection
from harness.paths import OTTLA

AIM_SECONDS = 0.001
MULTIPART_BYTES = 9 * MIB


class Nemesis:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._broker, self._store = trial.broker, trial.store
        self._dice, self._counts = trial.dice, trial.counts
        self._recovery_seconds = self._stop_seconds = 0.05

    def strike(self, kills: int) -> Iterator[str]:
        """Deals the faults in shuffled rounds, each with every kind, and yields their names."""
        while True:
            for fault in self._dice.sample(deck := self.deck(), len(deck)):
                if self._counts["kills"] >= kills:
                    return
                self.play(fault)
                yield fault.__name__

    def play(self, fault: Callable[[], None]) -> None:
        self._trial.wait_for_work()
        fault()

    def deck(self) -> list[Callable[[], None]]:
        deck = [self.at_random, self.in_recovery, self.in_upload, self.in_multipart_upload]
        deck += [self.in_compaction, self.in_stop, self.store_outage, self.disks_lost]
        if len(self._broker.addresses) > 1:
            deck += [self.volume_away]
        if self._trial.disk:
            deck += [self.down_to_the_reserve, self.reserve_eaten]
        return deck

    def at_random(self) -> None:
        self._pause(0.5)
        self._kill_at_work()
        self._broker.start()

    def in_recovery(self) -> None:
        self._kill_at_work()
        self._launch()
        self._pause(self._recovery_seconds)
        self._kill()
        self._counts["kills in recovery"] += not self._logged("ottla ready")
        self._launch()
        begun = time.monotonic()
        self._wait_until_ready()
        self._recovery_seconds = time.monotonic() - begun

    def in_upload(self) -> None:
        started = self._logged("upload started")
        self._aim("an upload", lambda: self._logged("upload started") > started)
        self._pause(0.01)
        self._kill()
        is_unfinished = self._logged("upload started") > self._logged("upload finished")
        self._counts["kills in an upload"] += is_unfinished
        self._broker.start()

    def in_multipart_upload(self) -> None:
        earlier = self._store.unfinished_uploads()

        def has_parts() -> bool:
            uploads = self._store.unfinished_uploads().items()
            return any(parts for name, parts in uploads if name not in earlier)

        self._trial.writer.orders.put((EXPIRING.places()[0], MULTIPART_BYTES))
        # The upload may be over between two looks, or retention may come first.
        deadline = time.monotonic() + 5
        self._aim("a part", lambda: has_parts() or time.monotonic() > deadline)
        self._kill()
        self._counts["kills in a multipart upload"] += has_parts()
        self._broker.start()

    def in_compaction(self) -> None:
        def rewritten() -> set[str]:
            paths = self._broker.segments(COMPACTED.name)
            return {path.name for path in paths if len(path.suffixes) > 1}

        earlier, passes = rewritten(), self._logged("log compacted")
        self._aim("a compaction", lambda: rewritten() - earlier)
        self._kill()
        self._counts["kills in a compaction"] += self._logged("log compacted") == passes
        self._broker.start()

    def in_stop(self) -> None:
        self._broker.process.send(signal.SIGTERM)
        self._pause(self._stop_seconds)
        self._broker.process.kill()
        status = self._broker.process.wait()
        if status not in (0, -signal.SIGKILL):
            raise Failure(f"a stop ended with status {status}")
        self._counts.update(["kills", "kills in a clean stop"] if status else ["clean stops"])
        # The window follows the time that a stop takes, so that kills reach all of it.
        self._stop_seconds *= 1.5 if status else 0.5
        self._broker.start()

    def store_outage(self) -> None:
        with self._store_down():
            self._trial.wait_for_work()
            self._pause(1)
            self._kill_at_work()
            self._broker.launch()
            self._pause(0.5)
            # Seldom, since such a start waits for the store for some seconds.
            if self._dice.random() < 0.2:
                self._trial.wait_for_work()
                self._counts["starts without the store"] += 1
        self._wait_until_ready()

    def volume_away(self) -> None:
        """One kill comes as it leaves or after, and one as it returns or catches up."""
        volume = self._dice.choice(range(len(self._broker.addresses))) + 1
        for order in ["offline", "online"]:
            command = [str(OTTLA), "volume", order, str(volume)]
            command += ["--admin", f"http://{self._broker.http_address}"]
            with Process(command, self._broker.directory / "volume.log"):
                self._pause(0.3)
                self._kill()
            self._broker.start()
            self._broker.volume(order, volume)
            self._trial.wait_for_work()
        self._counts["volumes away and back"] += 1

    def down_to_the_reserve(self) -> None:
        """With the store down, writes go on until the reserve, are refused, and catch up."""

        def is_lean() -> bool:
            """Or else retention might free space before the store is back."""
            with suppress(FileNotFoundError):
                return sum(it.stat().st_size for it in self._broker.segments(EXPIRING.name)) < MIB
            return False

        def is_short() -> bool:
            self._disk().fill(leaving=RESERVE_BYTES - 2 * MIB)
            return self._is_full()

        self._trial.wait_for("large records to leave the disk", is_lean)
        with self._store_down():
            # The broker looks at the disk only now and then. This shows when it has.
            self._trial.wait_for("the volume to be short", is_short)
            self._disk().release(12 * MIB)
            self._trial.wait_for("the volume to have room", lambda: not self._is_full())
            self._trial.wait_for("the volume to be full", self._write_unless_full)
            free = self._disk().free_bytes()
            if not RESERVE_BYTES - MIB < free < RESERVE_BYTES + 4 * MIB:
                raise Failure(f"writes were refused with {free} bytes free")
            self._check_refusal()
            if self._has_failed():
                raise Failure("the volume has failed, although it kept its reserve")
            self._kill()
        self._broker.start()
        self._trial.wait_for_work()
        self._disk().empty()
        self._counts["disks down to the reserve"] += 1

    def reserve_eaten(self) -> None:
        def fill_until_failed() -> bool:
            self._disk().fill()
            return self._has_failed()

        self._trial.wait_for("a write to fail", fill_until_failed)
        self._pause(0.2)
        if self._dice.random() < 0.5:
            self._disk().empty()
            self._broker.volume("online", 1)
            self._trial.wait_for_work()
            self._disk().fill()
        self._kill()

        # This start may be refused, but must do no harm.
        self._disk().fill()
        with suppress(Failure):
            self._broker.start()
        self._broker.process.kill()
        self._disk().empty()
        self._broker.start()
        self._counts["disks filled by another file"] += 1

    def disks_lost(self) -> None:
        """The bucket is frozen while the clients are at work, and they end before the broker."""
        begun = time.time()
        self._trial.wait_for("the backup to get on", lambda: self._saved_until() > begun, 0.1)
        self._pause(1)
        saved_until = self._saved_until()
        with self._store_down():
            self._trial.stop_clients()
            self._broker.process.kill()
        self._trial.restore(saved_until)

    def _saved_until(self) -> float:
        return time.time() - self._broker.metric("ottla_tier_backup_lag_seconds")

    def _kill_at_work(self) -> None:
        self._aim("a write", self._is_busy)
        self._pause(2 * AIM_SECONDS)
        self._kill()

    def _is_busy(self) -> bool:
        return any(it.unanswered for it in self._trial.producers)

    def _kill(self) -> None:
        self._broker.process.check_running()
        is_busy = self._is_busy()
        self._broker.process.kill()
        self._counts.update({"kills": 1, "kills with writes unanswered": is_busy})

    def _launch(self) -> None:
        """Returns once the start has begun to change what is stored."""

        def stamps() -> list[int]:
            return [it.stat().st_mtime_ns for it in self._broker.data.glob("volume-*/catalog")]

        before = stamps()
        self._broker.launch()
        self._aim("recovery to begin", lambda: stamps() != before)

    def _wait_until_ready(self) -> None:
        self._aim("the broker to serve", lambda: self._logged("ottla ready"))

    @contextmanager
    def _store_down(self) -> Iterator[None]:
        if self._dice.random() < 0.3:
            self._store.process.kill()
            yield
            self._store.start()
            self._counts["stores killed"] += 1
        else:
            self._store.process.send(signal.SIGSTOP)
            yield
            self._store.process.send(signal.SIGCONT)
            self._counts["stores paused"] += 1

    def _write_unless_full(self) -> bool:
        writer = self._trial.writer
        if writer.orders.empty() and writer.unanswered < 10:
            writer.orders.put((EVICTED.places()[0], MIB // 2))
        return self._is_full()

    def _check_refusal(self) -> None:
        errors: list[KafkaError | None] = []
        producer = Producer(
            connection(self._broker) | {"retries": 0, "message.max.bytes": 16 * MIB}
        )
        producer.produce(EXPIRING.name, bytes(5 * MIB), on_delivery=lambda it, _: errors.append(it))
        flush(producer)
        if [it and it.code() for it in errors] != [KafkaError.KAFKA_STORAGE_ERROR]:
            raise Failure(f"a write to a full disk got {errors}")

    def _is_full(self) -> bool:
        return self._broker.metric("ottla_full_volumes") > 0

    def _has_failed(self) -> bool:
        return self._broker.metric("ottla_failed_volumes") > 0

    def _disk(self) -> SmallDisk:
        assert self._trial.disk
        return self._trial.disk

    def _logged(self, words: str) -> int:
        return self._broker.process.log().count(words)

    def _aim(self, what: str, probe: Callable[[], object]) -> None:
        self._trial.wait_for(what, probe, AIM_SECONDS)

    def _pause(self, seconds_max: float) -> None:
        time.sleep(self._dice.uniform(0, seconds_max))
