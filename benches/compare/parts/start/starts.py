"""From the command to the first acknowledged record: anew, after a stop, and after `kill -9`."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from compare import load
from compare.marks import KAFKA, OTTLA, Line, at_most, versus
from compare.parts.start.first_record import write_first_record
from compare.run import Run, in_turn
from compare.samples import Series
from harness import Broker, Kafka, Ottla

MS = "ms to the first record"

FIRST, RESTART = "Very first start", "Restart"
KILLED = "After kill -9: 100 MB of log, then a tail of 20 MB"
LONGER_LOG = "After kill -9: 1,900 MB of log, the same tail"
LONGER_TAIL = "After kill -9: 100 MB of log, a tail of 400 MB"
# The longer log leaves its active segment nearly full, which is the most that a start may look at.
MEGABYTES = {KILLED: (100, 20), LONGER_LOG: (1900, 20), LONGER_TAIL: (100, 400)}

# After a crash Kafka waits for its own session with its controller to expire, 9 s by default.
KAFKA_SETTINGS = {"broker.session.timeout.ms": 2000, "broker.heartbeat.interval.ms": 200}

LINES = [
    versus(FIRST, MS, KAFKA, at_most(1 / 10)),
    versus(RESTART, MS, KAFKA, at_most(1 / 50)),
    versus(KILLED, MS, KAFKA),
    Line(Series(LONGER_LOG, OTTLA, MS), Series(KILLED, OTTLA, MS), at_most(1.3)),
    Line(Series(LONGER_TAIL, OTTLA, MS), Series(KILLED, OTTLA, MS)),
]


def measure(run: Run) -> None:
    # A life's system, and the rows of its three starts.
    lives = [
        (KAFKA, (FIRST, RESTART, KILLED)),
        (OTTLA, (FIRST, RESTART, KILLED)),
        (OTTLA, (None, None, LONGER_LOG)),
        (OTTLA, (None, None, LONGER_TAIL)),
    ]
    wanted = [it for it in lives if any(row and run.wants(row) for row in it[1])]
    for number in range(run.rounds):
        for system, rows in in_turn(wanted, number):
            with run.attempt(f"{system}: {rows[2]}"), TemporaryDirectory(dir=run.directory) as home:
                times = _live(run, system, Path(home), *MEGABYTES[rows[2]])
                for row, seconds in zip(rows, times, strict=True):
                    if row:
                        run.record(row, system, {MS: seconds * 1000})


def _live(run: Run, system: str, home: Path, log_mb: int, tail_mb: int) -> Iterator[float]:
    """The seconds that each of a broker's three starts takes."""
    began = time.monotonic()
    # Making a `Kafka` formats its storage.
    broker: Broker = Kafka(home, KAFKA_SETTINGS) if system == KAFKA else Ottla(home, run.settings)
    with ExitStack() as processes:

        def start(topic: str, began: float) -> float:
            processes.enter_context(broker.launch())
            write_first_record(broker, topic)
            return time.monotonic() - began

        def write(megabytes: int) -> None:
            records = megabytes * run.size(1000, 10)
            # Small batches would fill Ottla's journal, and the checkpoint then would end the tail.
            load.perform("produce", broker, "log", records=records, batch_bytes=512 << 10)

        yield start("log", began)
        write(log_mb)
        # A clean stop is the one way to have both brokers flush and checkpoint all of it.
        broker.stop()
        yield start("new", time.monotonic())
        write(tail_mb)
        broker.process.kill()
        yield start("log", time.monotonic())
