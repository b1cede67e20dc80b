"""A real file system that is small enough to fill."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Process, wait_for
from harness.process import TIED_TO_US


class SmallDisk:
    def __init__(self, holder: Process, mount_point: Path) -> None:
        self.path = Path(f"/proc/{holder.pid}/root{mount_point.resolve()}")
        # A program that resolves the links in its paths must run inside the namespace.
        self.enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount"]
        self.enter += ["--preserve-credentials", *TIED_TO_US]
        self._ballast = self.path / "ballast"

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def fill(self, leaving: int = 0) -> None:
        """As another program would."""
        with self._ballast.open("ab", buffering=0) as ballast:
            while (excess := self.free_bytes() - leaving) > 0:
                try:
                    ballast.write(bytes(min(excess, 1 << 20)))
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise

    def release(self, size: int) -> None:
        os.truncate(self._ballast, self._ballast.stat().st_size - size)

    def empty(self) -> None:
        self._ballast.unlink()


@contextmanager
def small_disk(directory: Path, size: int) -> Iterator[SmallDisk]:
    """A tmpfs in a mount namespace of its own, which needs no root and ends with its process."""
    directory.mkdir(parents=True)
    script = f'mount -t tmpfs -o size={size} small "$0" && echo mounted && exec "$@"'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(directory)]
    with Process([*command, *TIED_TO_US, "sleep", "infinity"], directory / "mount.log") as holder:

        def is_mounted() -> bool:
            holder.check_running()
            return "mounted" in holder.log()

        wait_for("a small file system", is_mounted)
        yield SmallDisk(holder, directory)
