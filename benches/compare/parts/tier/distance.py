"""A proxy on loopback that puts a store at a distance, by holding each HTTP request back.

The bytes go from socket to socket inside the kernel, so the proxy takes little from the machine.
"""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

PIPE_BYTES = 1 << 20


class Distance:
    """`address` reaches `target` with `seconds` added to each request."""

    def __init__(self, target: str, seconds: float) -> None:
        host, _, port = target.rpartition(":")
        self._target, self._seconds = (host, int(port)), seconds
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        # Whatever the client sends after a reply begins a new request.
        answered = threading.Event()
        answered.set()

        def hold_request() -> None:
            if answered.is_set():
                answered.clear()
                time.sleep(self._seconds)

        with client, socket.create_connection(self._target) as store:
            replies = threading.Thread(
                target=_pass, args=(store, client, answered.set), daemon=True
            )
            replies.start()
            _pass(client, store, hold_request)
            replies.join()


def _pass(source: socket.socket, sink: socket.socket, before_sending: Callable[[], None]) -> None:
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    outlet, inlet = os.pipe()
    with suppress(OSError):  # Beyond a user's share of pipe memory, the default size has to do.
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    with suppress(OSError):
        while held := os.splice(source.fileno(), inlet, PIPE_BYTES):
            before_sending()
            while held:
                held -= os.splice(outlet, sink.fileno(), held)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
    os.close(outlet)
    os.close(inlet)
