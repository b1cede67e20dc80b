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
_PORTS = range(15000 + _WORKER % 8, 32000, 8)
_ports_given: set[int] = set()


def free_address() -> str:
    """A loopback address below the ephemeral ports, where no client takes it during a restart."""
    while True:
        port = random.SystemRandom().choice(_PORTS)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return f"127.0.0.1:{port}"


class Server(ABC):
    """Entering the context starts the server; leaving it ends it, whatever state it is in."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.data = directory / "data"
        self.address = free_address()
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
