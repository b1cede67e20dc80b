"""The resident memory of a broker that has taken records, and has had nothing to do since."""

import time
from contextlib import ExitStack

from compare import load
from compare.marks import OTTLA, alone, at_most
from compare.parts.start.first_record import write_first_record
from compare.run import Run
from harness import Ottla
from harness.admin import create_topic

MIB = 1 << 20
RESIDENT, ANONYMOUS, MAPPED = "resident MiB", "of which anonymous", "of which mapped files"
ROWS = FIRST, RESTART, BURST = (
    "Idle after the very first start",
    "Idle after a restart",
    "Idle after a restart and a burst",
)
QUIET_SECONDS = 8

LINES = [
    line
    for row in ROWS
    for line in (alone(row, RESIDENT, at_most(25)), alone(row, ANONYMOUS), alone(row, MAPPED))
]


def measure(run: Run) -> None:
    if not any(map(run.wants, ROWS)):
        return
    with run.attempt("Idle memory"), ExitStack() as stack:
        # Each round has a broker of its own, so that all of them sit out the quiet together.
        homes = [run.directory / f"idle-{number}" for number in range(run.rounds)]
        brokers = [stack.enter_context(Ottla(home, run.settings)) for home in homes]
        for row in ROWS:
            for broker in brokers:
                if row == RESTART:
                    broker.restart()
                if row == BURST:
                    _burst(run, broker)
                write_first_record(broker, "idle")
            time.sleep(run.size(QUIET_SECONDS, 0))
            for broker in brokers:
                resident, own = broker.process.resident_bytes(), broker.process.anonymous_bytes()
                parts = {RESIDENT: resident, ANONYMOUS: own, MAPPED: resident - own}
                run.record(row, OTTLA, {name: size / MIB for name, size in parts.items()})


def _burst(run: Run, broker: Ottla) -> None:
    """Requests of several sizes from many connections, since each size has buffers of its own."""
    topic = create_topic(broker, 16)
    for size in (8 << 10, 100 << 10, 1 << 20):
        sizes = {"batch_bytes": size, "request_bytes": size}
        load.perform(
            "produce", broker, topic, records=run.size(100_000, 1000), producers=16, **sizes
        )
    load.perform("consume", broker, topic, groups=4)
