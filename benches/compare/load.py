"""Jobs for the light client, `benches/load`."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness import Broker, Failure
from harness.paths import LOAD
from harness.process import PATIENCE_SECONDS, TIED_TO_US


class Job:
    """A client that has connected, and waits to be started."""

    def __init__(self, child: subprocess.Popen[str]) -> None:
        self._child = child

    def start(self) -> None:
        print(file=self._child.stdin, flush=True)

    def wait(self) -> dict[str, float]:
        """The client's report, once it has come to its limit."""
        if self._child.wait(PATIENCE_SECONDS) != 0:
            raise Failure(f"the client failed: {self._child.args!r}")
        assert self._child.stdout
        return dict(json.load(self._child.stdout))

    def stop(self) -> dict[str, float]:
        """The client's report, without waiting for its limit."""
        assert self._child.stdin
        self._child.stdin.close()
        return self.wait()

    def perform(self) -> dict[str, float]:
        self.start()
        return self.wait()


@contextmanager
def job(action: str, broker: Broker, topic: str, **options: object) -> Iterator[Job]:
    """`record_bytes=100` stands for `--record-bytes 100`, and `again=True` for `--again`."""
    if not LOAD.exists():
        raise Failure(f"{LOAD} does not exist: build with `--examples`, or set OTTLA_LOAD_BIN")
    command = [str(LOAD), action, "--bootstrap", broker.address, "--topic", topic, "--gate"]
    for name, value in options.items():
        command += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    pipe = subprocess.PIPE
    with subprocess.Popen([*TIED_TO_US, *command], stdin=pipe, stdout=pipe, text=True) as child:
        try:
            assert child.stdout
            if child.stdout.readline() != "ready\n":
                raise Failure(f"the client could not begin: {command}")
            yield Job(child)
        finally:
            child.kill()


def perform(action: str, broker: Broker, topic: str, **options: object) -> dict[str, float]:
    with job(action, broker, topic, **options) as ready:
        return ready.perform()
