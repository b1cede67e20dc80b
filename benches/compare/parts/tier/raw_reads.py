"""Ranged reads straight from the store, into a buffer that nothing looks at."""

import socket
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import NamedTuple
from urllib.parse import urlsplit

from harness import Failure


class Range(NamedTuple):
    url: str  # signed
    start: int
    size: int


def ranges(sizes: Mapping[str, int], most_bytes: int) -> list[Range]:
    """Cuts up objects, which are given by their signed URLs."""
    return [
        Range(url, start, min(most_bytes, size - start))
        for url, size in sizes.items()
        for start in range(0, size, most_bytes)
    ]


class Connection:
    """`address` is the store's, or that of a proxy."""

    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self._socket = socket.create_connection((host, int(port)))
        # Small enough to stay in the processor's cache.
        self._buffer = memoryview(bytearray(256 << 10))

    def close(self) -> None:
        self._socket.close()

    def read(self, wanted: Range) -> None:
        url, last = urlsplit(wanted.url), wanted.start + wanted.size - 1
        lines = f"GET {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\n"
        self._socket.sendall(f"{lines}Range: bytes={wanted.start}-{last}\r\n\r\n".encode())
        start = b""
        while b"\r\n\r\n" not in start:
            start += self._receive(4096, 0)
        head, _, body = start.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 206"):
            raise Failure(f"the store refused a ranged read: {start!r}")
        missing = wanted.size - len(body)
        while missing:
            missing -= len(self._receive(missing, socket.MSG_WAITALL))

    def _receive(self, most_bytes: int, flags: int) -> memoryview:
        if not (size := self._socket.recv_into(self._buffer[:most_bytes], 0, flags)):
            raise Failure("the store hung up in the middle of a ranged read")
        return self._buffer[:size]


def seconds_to_read(address: str, wanted: list[Range], connections: int) -> float:
    def work(queue: Iterator[Range]) -> None:
        with closing(Connection(address)) as connection:
            for each in queue:
                connection.read(each)

    started = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(work, [iter(wanted)] * connections))
    return time.perf_counter() - started
