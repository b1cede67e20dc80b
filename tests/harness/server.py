"""What the servers share: a directory, a port that survives restarts, and a log per start."""

import os
import random
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from harness.process import Process, wait_for

# Each of up to eight pytest workers has ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(15000, 31000)[_WORKER % 8 * 2000 :][:2000]
_ports_given: set[int] = set()


def free_addresses(count: int) -> list[str]:
    """Loopback addresses in a row, below the ephemeral ports that a client could take meanwhile."""
    while True:
        first = random.SystemRandom().choice(_PORTS[:-count])
        ports = range(first, first + count)
        if _ports_given.isdisjoint(ports) and all(map(_is_free, ports)):
            _ports_given.update(ports)
            return [f"127.0.0.1:{port}" for port in ports]


def free_address() -> str:
    return free_addresses(1)[0]


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class Server(ABC):
    """Entering the context starts the server; leaving it ends it, whatever state it is in."""

    def __init__(self, directory: Path, ports: int = 1) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data = directory / "data"
        self.addresses = free_addresses(ports)
        self.address = self.addresses[0]
        self._starts: list[Process] = []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.process.kill()
        if error:
            print(self.process.log_tail(), file=sys.stderr)

    @property
    def process(self) -> Process:
        """The latest start."""
        return self._starts[-1]

    def log(self) -> str:
        """The output of every start."""
        return "".join(start.log() for start in self._starts)

    def start(self) -> None:
        """Starts the server and waits until it serves."""
        self.launch()

        def ready() -> bool:
            self.process.check_running()
            return self._is_ready()

        try:
            wait_for(f"{type(self).__name__} to start", ready)
        except BaseException:
            self.process.kill()
            raise

    def launch(self) -> Process:
        """Starts the server without waiting, for a start that is meant to fail."""
        log = self.directory / f"{type(self).__name__.lower()}-{len(self._starts) + 1}.log"
        self._starts.append(Process(self._command(), log, self._environment()))
        return self.process

    @abstractmethod
    def _command(self) -> Sequence[str | Path]: ...

    @abstractmethod
    def _environment(self) -> Mapping[str, str]: ...

    @abstractmethod
    def _is_ready(self) -> bool: ...
