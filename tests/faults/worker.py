"""A client on a thread of its own, which records in the history all that it does."""

import random
import sys
import threading
import traceback
import uuid
from abc import ABC, abstractmethod
from typing import Any

from faults.history import History
from harness import Broker, Failure
from harness.admin import connection

# A client must find a restarted broker at once, or most of a trial is waiting.
IMPATIENT = {
    "reconnect.backoff.ms": 20,
    "reconnect.backoff.max.ms": 50,
    "retry.backoff.ms": 20,
    "retry.backoff.max.ms": 50,
    "socket.nagle.disable": True,
    "metadata.recovery.strategy": "none",
    "log_level": 0,
}


class Worker(ABC):
    """No fault may give it an error that its library does not retry."""

    def __init__(self, role: str, broker: Broker, history: History, dice: random.Random) -> None:
        self.role = role
        self.name = f"{role}-{uuid.uuid4().hex[:4]}"
        self.successes = 0
        self.stopping = threading.Event()
        self._broker, self._history = broker, history
        self._dice = random.Random(dice.random())
        self._settings: dict[str, Any] = connection(broker) | IMPATIENT
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def is_running(self) -> bool:
        """Raises what has ended it, if that was an error."""
        is_alive = self._thread.is_alive()
        if self._error:
            raise Failure(f"the client {self.name} failed: {self._error!r}") from self._error
        return is_alive

    def whereabouts(self) -> str:
        frame = sys._current_frames().get(self._thread.ident or 0)
        calls = traceback.extract_stack(frame) if frame else []
        return " > ".join([self.name, *(it.name for it in calls[4:])])

    def _run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self._error = error

    @abstractmethod
    def _work(self) -> None:
        """Goes on until `stopping` is set, and then finishes what it has begun."""
