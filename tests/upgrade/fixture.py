"""A data directory and a bucket in an archive, and beside it what they must be found to hold."""

import json
import tarfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from harness import Ottla

FIXTURES = Path(__file__).parent / "fixtures"
CENTURIES_MS = 500 * 365 * 24 * 3600 * 1000
# Whenever a fixture is read, nothing in it may have expired.
SETTINGS: dict[str, object] = {
    "offsets.retention.minutes": CENTURIES_MS // 60_000,
    "producer.id.expiration.ms": CENTURIES_MS,
    "policy.retention.grace.ms": CENTURIES_MS,
    "group.consumer.session.timeout.ms": 600_000,
    "group.initial.rebalance.delay.ms": 0,
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


@dataclass
class Log:
    """A record is its offset, timestamp, key, value and headers."""

    start: int = 0
    end: int = 0
    records: list[list[Any]] = field(default_factory=list)
    uncommitted: list[int] = field(default_factory=list)  # offsets: aborted, or still open
    open_transactions: int = 0


@dataclass
class Contents:
    """Logs are named TOPIC-PARTITION. Their records include those that are in grace."""

    logs: dict[str, Log] = field(default_factory=dict)
    configs: dict[str, dict[str, str]] = field(default_factory=dict)
    broker_configs: dict[str, str] = field(default_factory=dict)
    offsets: dict[str, dict[str, list[Any]]] = field(default_factory=dict)  # offset and metadata
    members: dict[str, list[Any]] = field(default_factory=dict)  # protocol, and the logs it has
    policies: dict[str, str] = field(default_factory=dict)  # the module's SHA-256
    last_batch: dict[str, str] = field(default_factory=dict)  # of an idempotent producer, in hex
    users: dict[str, list[str]] = field(default_factory=dict)  # mechanism and password
    acls: list[list[str]] = field(default_factory=list)  # as librdkafka's `AclBinding` takes them

    @staticmethod
    def of(fields: dict[str, Any]) -> "Contents":
        logs = {name: Log(**log) for name, log in fields.pop("logs").items()}
        return Contents(logs, **fields)


class Promise(NamedTuple):
    volumes: int
    on_disk: Contents
    in_bucket: Contents


class Fixture(NamedTuple):
    name: str  # RELEASE/ENDING

    @property
    def archive(self) -> Path:
        return FIXTURES / f"{self.name}.tar.xz"

    def promise(self) -> Promise:
        fields = json.loads((FIXTURES / f"{self.name}.json").read_text())
        contents = (Contents.of(fields[it]) for it in ("on_disk", "in_bucket"))
        return Promise(fields["volumes"], *contents)

    def pack(self, directory: Path, promise: Promise) -> None:
        """`directory` has `data` and `bucket`."""

        def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
            return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

        self.archive.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(self.archive, "w:xz") as archive:
            for part in ("data", "bucket"):
                archive.add(directory / part, part, filter=anonymous)
        fields = promise._asdict() | {
            it: asdict(getattr(promise, it)) for it in promise._fields[1:]
        }
        (FIXTURES / f"{self.name}.json").write_text(
            json.dumps(fields, separators=(",", ":")) + "\n"
        )

    def unpack(self, directory: Path) -> Ottla:
        """Returns a broker for it, not yet started. The bucket becomes a directory."""
        with tarfile.open(self.archive) as archive:
            archive.extractall(directory, filter="data")
        return Ottla(
            directory, SETTINGS, f"file://{directory}/bucket", volumes=self.promise().volumes
        )


def all_fixtures() -> list[Fixture]:
    return [Fixture(f"{it.parent.name}/{it.stem}") for it in sorted(FIXTURES.glob("*/*.json"))]
