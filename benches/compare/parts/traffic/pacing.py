"""Gives Kafka's connections the congestion control that Ottla chooses for its own on loopback.

Under BBR, the default of some kernels, a sender spends much CPU on timers. Kafka has no setting to
avoid that, and over a real network neither broker would.
"""

import ctypes
import os
import socket
from contextlib import suppress
from pathlib import Path

from harness import Broker, Failure

# The same on every architecture. Python does not wrap it.
PIDFD_GETFD = 438


def use_reno(broker: Broker) -> None:
    """Sets it on the sockets of the broker's port. New connections inherit it from the listener."""
    port, pid = int(broker.address.rpartition(":")[2]), broker.process.pid
    has_listener = False
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        # The broker may have closed it since.
        with suppress(OSError):
            if not str(entry.readlink()).startswith("socket:"):
                continue
            with socket.socket(fileno=_borrow(pid, int(entry.name))) as it:
                if it.family != socket.AF_UNIX and it.getsockname()[1] == port:
                    it.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
                    has_listener |= bool(it.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
    if not has_listener:
        raise Failure("Kafka cannot be given Reno: allow pidfd_getfd, or use Cubic, not BBR")


def is_bbr_the_default() -> bool:
    return Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().startswith("bbr")


def _borrow(pid: int, descriptor: int) -> int:
    process = os.pidfd_open(pid)
    try:
        copy = ctypes.CDLL(None, use_errno=True).syscall(PIDFD_GETFD, process, descriptor, 0)
        if copy < 0:
            raise OSError(ctypes.get_errno(), "pidfd_getfd")
        return int(copy)
    finally:
        os.close(process)
