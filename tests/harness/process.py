"""Child processes, and waiting for things without guessing how long they take."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")

# Only a failing run ever waits this long, so it can be generous to a loaded machine.
PATIENCE_SECONDS = 120.0

# The kernel ends the child when we end, even if we are killed outright.
TIED_TO_US = ("setpriv", "--pdeathsig", "KILL")


class Failure(Exception):
    """Something that had to happen did not."""


def wait_for(
    what: str,
    probe: Callable[[], T | None],
    seconds: float = PATIENCE_SECONDS,
    interval: float = 0.05,
) -> T:
    """Polls `probe` until its result is true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds:.0f} s in vain for {what}")
        time.sleep(interval)
    return result


def run(*command: str | Path, stdin: str = "", seconds: float = PATIENCE_SECONDS) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    done = subprocess.run(
        [*TIED_TO_US, *command], input=stdin, capture_output=True, text=True, timeout=seconds
    )
    sys.stderr.write(done.stderr)
    if done.returncode != 0:
        raise Failure(f"{command[0]} exited with status {done.returncode}:\n{done.stdout[-4000:]}")
    return done.stdout


class Process:
    """A background process whose standard output and error go to one log file."""

    def __init__(
        self, command: Sequence[str | Path], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._log = log
        with log.open("wb") as file:
            self._child = subprocess.Popen(
                [*TIED_TO_US, *command], stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=env
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self.kill()
        if error:
            print(self.log_tail(), file=sys.stderr)

    @property
    def pid(self) -> int:
        return self._child.pid

    def log(self) -> str:
        """The whole lines written so far."""
        text = self._log.read_text(errors="replace")
        return text[: text.rfind("\n") + 1]

    def log_tail(self) -> str:
        return "\n".join([f"--- the end of {self._log.name}", *self.log().splitlines()[-40:]])

    def check_running(self) -> None:
        if (status := self._child.poll()) is not None:
            raise Failure(f"{self._log.stem} exited with status {status}\n{self.log_tail()}")

    def wait(self) -> int:
        return self._child.wait(PATIENCE_SECONDS)

    def stop(self) -> int:
        """Asks the process to end, and returns its exit status."""
        self.send(signal.SIGTERM)
        return self.wait()

    def send(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def freeze(self) -> None:
        """Returns once every thread stands still."""
        self.send(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)

    def kill(self) -> None:
        self._child.kill()
        self.wait()

    def cpu_seconds(self) -> float:
        """User and system time of all threads, living and ended, to the nanosecond."""
        # The clock that `clock_getcpuclockid` names, which Python lacks. /proc counts in 10 ms.
        return time.clock_gettime(~self.pid << 3 | 2)

    def resident_bytes(self) -> int:
        return self._status_bytes("VmRSS")

    def anonymous_bytes(self) -> int:
        """The part of what is resident that no file backs."""
        return self._status_bytes("RssAnon")

    def mappings(self) -> int:
        return len(self._proc("maps").read_text().splitlines())

    def peak_resident_bytes(self) -> int:
        """The most since the start."""
        return self._status_bytes("VmHWM")

    def _status_bytes(self, field: str) -> int:
        self.check_running()
        return int(self._proc("status").read_text().partition(f"{field}:")[2].split()[0]) * 1024

    def _proc(self, name: str) -> Path:
        return Path("/proc", str(self.pid), name)
