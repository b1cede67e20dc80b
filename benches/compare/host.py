"""The machine: what it is, what its kernel spends, and an equal start for each run."""

import mmap
import os
import platform
import re
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from harness import Failure, run, wait_for

KTHREADD = 2


def describe_machine(directory: Path) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = run("findmnt", "--noheadings", "--output=FSTYPE", "--target", directory).split()
    kernel = platform.release().partition("-")[0]
    return f"{cores}, {memory:.0f} GiB, Linux {kernel}, {file_system[-1]}"


def warm_memory(size: int) -> None:
    """Touches and frees memory, which the page cache is then the next to be given.

    A virtual machine hands pages that stay free back to its host, and filling those costs many
    times more than filling the recycled ones of a machine in service.
    """
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS) as memory:
        with suppress(OSError):  # a kernel without huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
        for place in range(0, size, mmap.PAGESIZE):
            memory[place] = 1


def await_quiet(
    cpu_seconds: Callable[[], float], *, cores_max: float, window: float, seconds: float
) -> None:
    """Until a `window` in which less than `cores_max` are used, or for `seconds` at most."""

    def is_quiet() -> bool:
        before = cpu_seconds()
        time.sleep(window)
        return cpu_seconds() - before < cores_max * window

    with suppress(Failure):
        wait_for("a quiet broker", is_quiet, seconds=seconds, interval=0)


class Threads:
    """Counts the CPU time that some threads take from now on. Threads may come and go."""

    def __init__(self, patterns: Sequence[str], is_counted: Callable[[str, int], bool]) -> None:
        self._patterns, self._is_counted = patterns, is_counted
        self._before = self._read()

    @classmethod
    def of_the_kernel(cls) -> Self:
        """A container sees none."""
        return cls(["[0-9]*"], lambda _, parent: parent == KTHREADD)

    @classmethod
    def compiling_java(cls, pids: Iterable[int]) -> Self:
        return cls([f"{pid}/task/*" for pid in pids], lambda name, _: "CompilerThre" in name)

    def seconds(self) -> float:
        return sum(now - self._before.get(thread, 0) for thread, now in self._read().items())

    def _read(self) -> dict[Path, float]:
        seconds = {}
        for thread in (it for pattern in self._patterns for it in Path("/proc").glob(pattern)):
            with suppress(FileNotFoundError, ProcessLookupError):
                name, _, rest = (thread / "stat").read_text(errors="replace").rpartition(")")
                if self._is_counted(name, int(rest.split()[1])):
                    seconds[thread] = int((thread / "schedstat").read_text().split()[0]) / 1e9
        return seconds
