"""What the machine can do without a broker."""

import mmap
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compare.host import warm_memory
from compare.samples import Series

ROW = "The machine"
MIB = 1 << 20
CHUNK_BYTES, PAGE_BYTES = 4 * MIB, 4096
DIRECT = Series(ROW, "Direct writes", "MB/s")
SYNCED_OFTEN = Series(ROW, "Writes synced every 4 MiB", "MB/s")


@dataclass(frozen=True)
class Size:
    """A run ends at whichever comes first."""

    seconds: int
    bytes: int


def write(path: Path, size: Size, *, flags: int = 0, syncs_each: bool = False) -> float:
    # Direct writes need aligned memory.
    with mmap.mmap(-1, CHUNK_BYTES) as chunk, _new_file(path, flags) as file:
        chunk.write(os.urandom(CHUNK_BYTES))
        warm_memory(size.bytes + size.bytes // 4)
        start, written = time.monotonic(), 0
        while written < size.bytes and time.monotonic() < start + size.seconds:
            written += os.write(file, chunk)
            if syncs_each:
                os.fdatasync(file)
        os.fdatasync(file)
        return written / 1e6 / (time.monotonic() - start)


def sync(path: Path, size: Size, *, overwrites: bool) -> float:
    page, pages = os.urandom(PAGE_BYTES), min(size.bytes, 16 * MIB) // PAGE_BYTES
    with _new_file(path) as file:
        # A page at a time: a longer write makes larger folios, which are synced whole.
        for _ in range(pages if overwrites else 0):
            os.write(file, page)
        os.fsync(file)
        start, count = time.monotonic(), 0
        while count < pages and time.monotonic() < start + size.seconds:
            os.pwrite(file, page, count * PAGE_BYTES)
            os.fdatasync(file)
            count += 1
        return count / (time.monotonic() - start)


def loopback(_: Path, size: Size) -> float:
    def send(address: tuple[str, int]) -> None:
        with socket.socket() as connection:
            # As the brokers send.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
            connection.connect(address)
            chunk = os.urandom(MIB)
            for _ in range(0, size.bytes, MIB):
                connection.sendall(chunk)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as threads:
        sending = threads.submit(send, listener.getsockname())
        with listener.accept()[0] as connection:
            buffer, start, received = bytearray(MIB), time.monotonic(), 0
            while count := connection.recv_into(buffer):
                received += count
            seconds = time.monotonic() - start
        sending.result()
        return received / 1e6 / seconds


@contextmanager
def _new_file(path: Path, flags: int = 0) -> Iterator[int]:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | flags)
    try:
        yield file
    finally:
        os.close(file)
        path.unlink()


LIMITS: dict[Series, Callable[[Path, Size], float]] = {
    DIRECT: partial(write, flags=os.O_DIRECT),
    Series(ROW, "Writes with one final sync", "MB/s"): write,
    SYNCED_OFTEN: partial(write, syncs_each=True),
    Series(ROW, "4 KiB appended", "syncs/s"): partial(sync, overwrites=False),
    Series(ROW, "4 KiB overwritten", "syncs/s"): partial(sync, overwrites=True),
    Series(ROW, "One TCP stream on loopback", "MB/s"): loopback,
}
