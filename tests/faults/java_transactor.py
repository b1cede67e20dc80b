"""The same transactions through the Java client, which takes the newer flow (KIP-890)."""

import json
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer

from faults.history import Write
from faults.producers import OFFSETS_PLACE, Transactor
from harness import Failure, compile_java
from harness.java import QUICK_START
from harness.process import PATIENCE_SECONDS, TIED_TO_US


def compile_transactor(classes: Path) -> list[str]:
    return compile_java(Path(__file__).with_name("JavaTransactor.java"), classes, *QUICK_START)


class JavaTransactor(Transactor):
    def __init__(self, command: Sequence[str], log: Path, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._command, self._log = command, log

    def _work(self) -> None:
        names = [name for name in self._settings if "backoff" in name or "bootstrap" in name]
        settings = {name: self._settings[name] for name in names} | self._identity()
        settings |= {"max.block.ms": int(PATIENCE_SECONDS * 1000), "compression.type": "zstd"}
        command = [*TIED_TO_US, *self._command, *(f"{k}={v}" for k, v in settings.items())]
        pipe = subprocess.PIPE
        with (
            self._log.open("a") as log,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, text=True) as self._java,
        ):
            super()._work()

    def _take_over(self) -> None:
        self._ask("init")

    def _write(self, writes: Sequence[tuple[Write, bytes | None]]) -> None:
        words = [
            ",".join(map(str, [*it.place, it.key.decode(), (value or b"").decode(), it.name]))
            for it, value in writes
        ]
        for (write, _), offset in zip(writes, self._ask("write", *words), strict=True):
            write.offset, write.acknowledged_at = offset, time.time()

    def _sends_offsets(self) -> bool:
        return True

    def _send_offset(self, consumer: Consumer, offset: int) -> None:
        self._ask("offset", self.role, *OFFSETS_PLACE, offset)

    def _end(self, commit: bool) -> None:
        self._ask("commit" if commit else "abort")

    def _ask(self, *words: object) -> Any:
        print(*words, file=self._java.stdin, flush=True)
        if not (line := self._java.stdout and self._java.stdout.readline()):
            raise Failure(f"the Java client has ended:\n{self._log.read_text()[-3000:]}")
        return json.loads(line)
