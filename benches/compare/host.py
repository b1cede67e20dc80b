"""The machine: what it is, what its kernel spends, and an equal start for each run."""

import mmap
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from harness import run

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


def kernel_thread_seconds() -> dict[int, float]:
    """The CPU time of each of the kernel's own threads. A container sees none."""
    seconds = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int((folder / "stat").read_text().rpartition(")")[2].split()[1]) == KTHREADD:
                seconds[int(folder.name)] = int((folder / "schedstat").read_text().split()[0]) / 1e9
    return seconds
