"""Types the manual's commands into Bash, with `ottla` and Kafka's tools on the PATH."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import TOOLS, Process, wait_for
from harness.paths import OTTLA

# kcat gives up on a slow machine after 5 seconds.
PATIENT_KCAT = 'kcat() { command kcat -m 120 "$@"; }'


def blocks(text: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


class Terminal:
    def __init__(self, directory: Path, **variables: str) -> None:
        (directory / "bin").mkdir()
        # A copy, so that it is as far from the checkout as an installed one.
        shutil.copy(OTTLA, directory / "bin/ottla")
        path = os.pathsep.join(map(str, [directory / "bin", TOOLS / "bin", os.environ["PATH"]]))
        self._directory = directory
        self._environment = os.environ | {"PATH": path, "no_proxy": "*"} | variables

    def type(self, text: str, seconds: float = 600) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["bash", "-euo", "pipefail", "-c", f"{PATIENT_KCAT}\n{text}"],
            cwd=self._directory,
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=seconds,
        )

    @contextmanager
    def serving(self, text: str) -> Iterator[Process]:
        """Runs an `ottla serve` in the background, and gives it once it is ready."""
        command = ["bash", "-c", f"cd {self._directory} && exec {text}"]
        with Process(command, self._directory / "ottla.log", self._environment) as broker:
            wait_for("the broker", lambda: broker.check_running() or "ottla ready" in broker.log())
            yield broker
