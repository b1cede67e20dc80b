"""What real clients do to a broker to make a fixture, and their notes on what it then holds."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import (
    AclBinding,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness import Failure, Ottla, wait_for
from harness.admin import connection
from harness.paths import REPOSITORY
from harness.process import PATIENCE_SECONDS
from upgrade.fixture import CENTURIES_MS, Contents, Log
from upgrade.observe import Observer, log_of, partition_of

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
POLICY = REPOSITORY / "tests/policies/keep-newest/keep-newest.wasm"
# The story must be over by then. A reader of the fixture sees this run out.
OPEN_TRANSACTION_MS = 30_000

TOPICS: dict[str, tuple[int, dict[str, str]]] = {
    "local": (2, {"remote.storage.enable": "false", "index.interval.bytes": "100"}),
    "salvaged": (1, {"remote.storage.enable": "false"}),
    "evicted": (1, {"local.retention.bytes": "1"}),
    "compacted": (1, {"cleanup.policy": "compact", "delete.retention.ms": str(CENTURIES_MS)}),
    "graced": (1, {"policy.retention": POLICY.stem}),
    "open": (2, {"durability": "relaxed"}),
}
USERS = {"alice": ["SCRAM-SHA-256", "alice's password"], "bob": ["SCRAM-SHA-512", "bob's"]}
ACLS: list[list[Any]] = [
    ["GROUP", "*", "LITERAL", "User:*", "192.0.2.7", "READ", "DENY"],
    ["TOPIC", "loc", "PREFIXED", "User:alice", "*", "WRITE", "ALLOW"],
    ["TOPIC", "local", "LITERAL", "User:bob", "127.0.0.1", "READ", "ALLOW"],
]


class Story:
    def __init__(self, broker: Ottla, clients: ExitStack) -> None:
        """`clients` ends those that must outlive the broker."""
        self.contents = Contents()
        self._broker, self._clients = broker, clients
        self._observer = Observer(broker)
        self._numbers = count()
        self._time = 0

    def tell(self) -> None:
        self._create_topics()
        self._grant_rights()
        self._salvage()
        self._every_codec("local-0")
        self._every_codec("local-1")
        self._delete_records("local-1", 4)
        self._evict()
        self._compact()
        self._put_in_grace()
        for protocol in ("classic", "consumer"):
            self._join(protocol)
        self._leave_a_transaction_open()
        self._note_last_batch()

    def write_a_little_more(self) -> None:
        for log in ("local-0", "local-1", "evicted-0", "compacted-0"):
            self._write(self._producer(), log)
        self._note_last_batch()

    def _create_topics(self) -> None:
        admin = self._observer.admin
        self._broker.policy("load", POLICY, "--topics", "", "--param", "records=3")
        self.contents.policies[POLICY.stem] = hashlib.sha256(POLICY.read_bytes()).hexdigest()
        self.contents.broker_configs = {"log.retention.ms": "-1", "log.roll.ms": str(CENTURIES_MS)}
        self._alter("broker", "1", self.contents.broker_configs)
        for name, (partitions, configs) in (TOPICS | {"deleted": (1, {})}).items():
            admin.create_topics([NewTopic(name, partitions, config=configs)])[name].result()
        admin.delete_topics(["deleted"])["deleted"].result()
        for name, (partitions, configs) in TOPICS.items():
            self.contents.configs[name] = dict(configs)
            self.contents.logs |= {f"{name}-{number}": Log() for number in range(partitions)}

    def _grant_rights(self) -> None:
        admin = self._observer.admin
        for name, (mechanism, password) in USERS.items():
            kind = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
            user = UserScramCredentialUpsertion(name, kind, password.encode())
            admin.alter_user_scram_credentials([user])[name].result()
        for reply in admin.create_acls([AclBinding(*acl) for acl in ACLS]).values():
            reply.result()
        self.contents.users, self.contents.acls = USERS, ACLS

    def _salvage(self) -> None:
        """The second of three batches is damaged, and given up."""
        producer, log = self._producer(), self.contents.logs["salvaged-0"]
        for _ in range(3):
            self._write(producer, "salvaged-0")
        self._broker.stop()
        for segment in self._broker.segments("salvaged"):
            segment.write_bytes(segment.read_bytes().replace(b"at 4,", b"at 0,"))
        self._broker.settings["log.accept.lost.offsets"] = "salvaged-0:3-5"
        self._broker.start()
        del self._broker.settings["log.accept.lost.offsets"], log.records[3:6]

    def _every_codec(self, log: str) -> None:
        for codec in CODECS:
            self._write(self._producer({"compression.type": codec}), log)

    def _delete_records(self, name: str, below: int) -> None:
        [reply] = self._observer.admin.delete_records([partition_of(name, below)]).values()
        reply.result()
        log = self.contents.logs[name]
        log.start, log.records = below, [it for it in log.records if it[0] >= below]

    def _evict(self) -> None:
        """Among what leaves the disk is an aborted transaction that spans two objects."""
        self._every_codec("evicted-0")
        producer = self._begin("ended")
        self._write(producer, "evicted-0")
        self._send_offset(producer, "evicted-0", 3)
        self.contents.offsets["transactional"] = {"evicted-0": [3, ""]}
        self._end(producer, ["evicted-0"], commit=True)

        producer.begin_transaction()
        self._write(producer, "evicted-0", is_committed=False)
        with self._new_segment("evicted"):
            self._write(producer, "evicted-0", is_committed=False)
        self._end(producer, ["evicted-0"], commit=False)
        end = self.contents.logs["evicted-0"].end
        with self._new_segment("evicted"):
            self._write(self._producer(), "evicted-0")

        def is_evicted() -> bool:
            return all(int(it.stem) >= end for it in self._broker.segments("evicted"))

        wait_for("the evictions", is_evicted)

    def _compact(self) -> None:
        producer, log = (
            self._producer({"compression.type": "lz4"}),
            self.contents.logs["compacted-0"],
        )
        self._write(producer, "compacted-0", ["replaced", "deleted", "kept"])
        self._write(producer, "compacted-0", ["replaced"])
        self._write(producer, "compacted-0", ["deleted"], is_tombstone=True)
        log.records = sorted({record[2]: record for record in log.records}.values())

        def is_compacted() -> bool:
            found = self._observer.records({"compacted-0": 0}, "read_committed")
            return found["compacted-0"] == log.records

        self._alter("topic", "compacted", {"max.compaction.lag.ms": "1"})
        wait_for("the compaction", is_compacted)
        self._alter("topic", "compacted", {"max.compaction.lag.ms": None})
        self._write(producer, "compacted-0")

    def _put_in_grace(self) -> None:
        self._write(self._producer(), "graced-0")
        with self._new_segment("graced"):
            self._write(self._producer(), "graced-0")
        start = self.contents.logs["graced-0"].start = 3
        earliest = OffsetSpec.earliest()
        wait_for("the policy", lambda: self._observer.offsets(earliest)["graced-0"] == start)

    def _join(self, protocol: str) -> None:
        settings = {"group.id": protocol, "group.protocol": protocol, "enable.auto.commit": False}
        settings |= {"session.timeout.ms": 300_000} if protocol == "classic" else {}
        consumer = Consumer(connection(self._broker) | settings)
        self._clients.enter_context(closing(consumer))
        consumer.subscribe(["open"])
        wait_for("an assignment", lambda: consumer.poll(0.1) or len(consumer.assignment()) == 2)
        self.contents.members[protocol] = [protocol, sorted(map(log_of, consumer.assignment()))]

        offsets = {
            "evicted-0": [len(protocol), f"by the {protocol} protocol"],
            "compacted-0": [2, ""],
        }
        commits = [partition_of(log, *offset) for log, offset in offsets.items()]  # type: ignore[arg-type]
        consumer.commit(offsets=commits, asynchronous=False)
        self.contents.offsets[protocol] = offsets

    def _leave_a_transaction_open(self) -> None:
        logs = ["open-0", "open-1"]
        producer = self._begin("open", OPEN_TRANSACTION_MS)
        for commit in (True, False, None):
            for log in logs:
                self._write(producer, log, is_committed=bool(commit))
                self.contents.logs[log].open_transactions = int(commit is None)
            if commit is not None:
                self._end(producer, logs, commit)
                producer.begin_transaction()
        self._send_offset(producer, "evicted-0", 9)

    def _note_last_batch(self) -> None:
        segments = self._broker.segments("local", volume=1)
        data = max(it for it in segments if it.parent.name == "local-0").read_bytes()
        while (length := 12 + int.from_bytes(data[8:12])) < len(data):
            data = data[length:]
        self.contents.last_batch = {"local-0": data.hex()}

    @contextmanager
    def _new_segment(self, topic: str) -> Iterator[None]:
        self._alter("topic", topic, {"segment.ms": "1"})
        yield
        self._alter("topic", topic, {"segment.ms": None})

    def _producer(self, settings: Mapping[str, object] | None = None) -> Producer:
        own = {"enable.idempotence": True, "linger.ms": 100}
        return Producer(connection(self._broker) | own | dict(settings or {}))

    def _begin(self, name: str, timeout_ms: int = 600_000) -> Producer:
        producer = self._producer({"transactional.id": name, "transaction.timeout.ms": timeout_ms})
        producer.init_transactions()
        producer.begin_transaction()
        return producer

    def _send_offset(self, producer: Producer, log: str, offset: int) -> None:
        with closing(
            Consumer(connection(self._broker) | {"group.id": "transactional"})
        ) as consumer:
            group = consumer.consumer_group_metadata()
            producer.send_offsets_to_transaction([partition_of(log, offset)], group)

    def _end(self, producer: Producer, logs: Iterable[str], commit: bool) -> None:
        producer.commit_transaction() if commit else producer.abort_transaction()
        for log in logs:
            self.contents.logs[log].end += 1

    def _write(
        self,
        producer: Producer,
        name: str,
        keys: Iterable[str] = (),
        is_committed: bool = True,
        is_tombstone: bool = False,
    ) -> None:
        """One batch. Unless `keys` are given, it has three records with new keys."""
        log, partition = self.contents.logs[name], partition_of(name)
        producer.list_topics(partition.topic)
        for key in keys or [f"key {next(self._numbers)}" for _ in range(3)]:
            self._time = max(self._time + 1, time.time_ns() // 1_000_000)
            value = None if is_tombstone else f"{name} at {log.end}, é{'.' * 30}"
            headers: Any = {"empty": "", "null": None} if log.end % 3 == 0 else {}

            def check(error: KafkaError | None, message: Message, offset: int = log.end) -> None:
                if error:
                    raise KafkaException(error)
                if message.offset() != offset:
                    raise Failure(f"{name} gave offset {message.offset()} in place of {offset}")

            producer.produce(
                partition.topic,
                value,
                key,
                partition.partition,
                check,
                timestamp=self._time,
                headers=headers,
            )
            log.records.append([log.end, self._time, key, value, headers])
            log.uncommitted += [] if is_committed else [log.end]
            log.end += 1
        if producer.flush(PATIENCE_SECONDS):
            raise Failure(f"a write to {name} was never answered")

    def _alter(self, kind: str, name: str, configs: Mapping[str, str | None]) -> None:
        resource = ConfigResource(kind, name)
        for key, value in configs.items():
            operation = AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
            resource.add_incremental_config(
                ConfigEntry(key, value, incremental_operation=operation)
            )
        self._observer.admin.incremental_alter_configs([resource])[resource].result()
