"""One of the programs in programs/, kept running from call to call because starts are slow."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from harness import Failure
from harness.process import PATIENCE_SECONDS, TIED_TO_US

# A child is tied to the thread that starts it, so that one must outlive the test that asks first.
_STARTER = ThreadPoolExecutor(1)


class Refused(Failure):
    """The client reported an error."""


class Program:
    def __init__(self, command):
        self.command = command
        self._child = None

    def ask(self, request, on_record):
        """Returns the result, and passes on each record that the call prints meanwhile."""
        if not self._child:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = [*TIED_TO_US, *self.command]
            self._child = _STARTER.submit(subprocess.Popen, command, **pipes).result()
        deadline = threading.Timer(PATIENCE_SECONDS, self._child.kill)
        deadline.start()
        try:
            print(json.dumps(request), file=self._child.stdin, flush=True)
            while not (line := self._next_line(request)).keys() & {"result", "error"}:
                if "offset" in line:
                    on_record(line)
        except BaseException:
            self.close()  # The next call must not meet the rest of this one.
            raise
        finally:
            deadline.cancel()
        if "error" in line:
            raise Refused(line["error"])
        return line["result"]

    def close(self):
        if self._child:
            with self._child as child:
                child.kill()
            self._child = None

    def _next_line(self, request):
        if not (line := self._child.stdout.readline()):
            raise Failure(f"the program ended or ran out of time during {request['call']}")
        return json.loads(line)
