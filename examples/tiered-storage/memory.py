"""A process's resident memory over time."""

import threading
import time
from itertools import groupby
from typing import NamedTuple, Self

from harness import Failure, Process

SAMPLE_SECONDS = 0.25
ROW_SECONDS = 30


class Sample(NamedTuple):
    seconds: float
    phase: str
    mebibytes: float


class MemoryWatch:
    """Samples while the context is open, and prints a table when it closes."""

    def __init__(self, process: Process) -> None:
        self.phase = "Start"
        self._process = process
        self._samples: list[Sample] = []
        self._peak_bytes = 0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        print(f"\nThe broker's resident memory in MiB (peak {self._peak_bytes / 2**20:.0f})")
        print(f"{'second':>6} {'least':>6} {'most':>6}")
        for _row, group in groupby(self._samples, lambda s: (s.phase, s.seconds // ROW_SECONDS)):
            samples = list(group)
            sizes, first = [sample.mebibytes for sample in samples], samples[0]
            print(f"{first.seconds:6.0f} {min(sizes):6.0f} {max(sizes):6.0f}  {first.phase}")

    def _watch(self) -> None:
        start = time.monotonic()
        while not self._done.is_set():
            try:
                mebibytes = self._process.resident_bytes() / 2**20
                self._peak_bytes = self._process.peak_resident_bytes()
            except Failure:  # the process has ended, which its owner will report
                return
            self._samples.append(Sample(time.monotonic() - start, self.phase, mebibytes))
            self._done.wait(SAMPLE_SECONDS)
