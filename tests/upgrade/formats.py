"""Every kind of stored file or object, and where its version stands."""

import re
from pathlib import Path
from typing import NamedTuple


class Format(NamedTuple):
    paths: str  # a glob
    pattern: bytes  # whose groups are the version
    is_binary: bool = False

    def files(self, root: Path) -> list[Path]:
        """A journal is empty until it is first used."""
        return sorted(path for path in root.glob(self.paths) if path.stat().st_size)

    def version(self, file: Path) -> int:
        [digits, *_] = self._match(file.read_bytes()).groups()
        return int.from_bytes(digits) if self.is_binary else int(digits)

    def set_version(self, file: Path, version: int) -> None:
        data = bytearray(file.read_bytes())
        match = self._match(bytes(data))
        for group in range(len(match.groups()), 0, -1):
            digits = version.to_bytes(4) if self.is_binary else b"%d" % version
            data[slice(*match.span(group))] = digits
        file.write_bytes(data)

    def _match(self, data: bytes) -> re.Match[bytes]:
        if not (match := re.match(self.pattern, data, re.DOTALL)):
            raise ValueError(f"{self.paths} does not match {self.pattern!r}")
        return match


JSON = rb'\{"format":(\d+)'
FORMATS = {
    "data directory": Format("data/cluster.json", JSON),
    "volume": Format("data/volume-*/volume.json", JSON),
    "catalog": Format("data/volume-*/catalog", rb"ottla-catalog (\d+)"),
    "groups": Format("data/volume-*/groups.state", rb"ottla-groups (\d+)"),
    "transactions": Format("data/volume-*/transactions.state", rb"ottla-transactions (\d+)"),
    "policies": Format("data/volume-*/policies.state", rb"ottla-policies (\d+)"),
    "checkpoint": Format("data/volume-*/checkpoint", rb"ottla-checkpoint (\d+)"),
    "journal": Format("data/volume-*/journal-?", rb"ottlajnl(....)", is_binary=True),
    "decisions": Format("data/decisions/*", rb"ottla-decisions (\d+)"),
    "tier": Format("bucket/*/cluster.json", JSON),
    "manifest": Format("bucket/manifests/*", rb"ottlaman(....)", is_binary=True),
    "object": Format("bucket/*/topics/*/*/*", rb"ottlaseg(....).*(....)ottlaseg\Z", is_binary=True),
}
# Kafka's formats and WebAssembly, which carry versions of their own, and what holds no data.
FOREIGN = [
    "data/volume-*/logs/*/*/*.log",
    "data/volume-*/logs/*/*/*index",
    "data/volume-*/policy-modules/*.wasm",
    "data/volume-*/set-aside/**/*",
    "bucket/*/policies/*.wasm",
    "data/compiled/*",
]
