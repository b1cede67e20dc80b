"""Ottla and Apache Kafka behind one interface, so that the same code can drive either."""

import json
import os
import re
import shutil
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, ClassVar

from harness.paths import OTTLA, TOOLS
from harness.process import PATIENCE_SECONDS, Failure, Process, run, wait_for
from harness.server import Server, free_address

OFFSET_FETCH, FIND_COORDINATOR = 9, 10


def read_metric(http_address: str, name: str, **labels: str) -> float:
    """The sum of the samples of `name` that carry these labels."""
    with closing(HTTPConnection(http_address, timeout=PATIENCE_SECONDS)) as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return sum(
        float(line.split()[-1])
        for line in lines
        if line.startswith((f"{name} ", f"{name}{{"))
        and all(f'{label}="{value}"' in line for label, value in labels.items())
    )


class Broker(Server):
    """`settings` are broker settings under Kafka's names."""

    def __init__(self, directory: Path, settings: Mapping[str, object], ports: int = 1) -> None:
        super().__init__(directory, ports)
        self.settings = dict(settings)
        self.bootstrap = ",".join(self.addresses)
        # What librdkafka needs to be let in.
        self.client_settings: dict[str, Any] = {}

    def segments(self, topic: str, volume: int | None = None) -> list[Path]:
        """The topic's `.log` files on one or all volumes, each replica's in order of offset."""
        root = self.data / f"volume-{volume}" if volume else self.data
        # Unlike a glob, the walk passes over folders that vanish under it. Kafka adds to the
        # name of a folder that it is about to remove; such a folder still counts.
        return sorted(
            Path(folder, name)
            for folder, _, files in os.walk(root)
            if Path(folder).name.partition(".")[0].rpartition("-")[0] == topic
            for name in files
            if name.endswith(".log")
        )

    def stop(self) -> None:
        self.process.stop()

    def restart(self) -> None:
        self.stop()
        self.start()


class Ottla(Broker):
    """`tier` is the value of `--tier`; `env` holds the keys and endpoint that it needs."""

    # A `compiled` folder for new data directories, which spares each the compiling.
    compiled: ClassVar[Path | None] = None

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, object],
        tier: str | None = None,
        env: Mapping[str, str] | None = None,
        volumes: int = 1,
        read_only: bool = False,
    ) -> None:
        super().__init__(directory, settings, ports=volumes)
        self.tier = tier
        self.read_only = read_only
        self.env = dict(env or {})
        self.http_address = free_address()

    def launch(self) -> Process:
        if self.compiled and not self.read_only and not self.data.exists():
            shutil.copytree(self.compiled, self.data / "compiled")
        return super().launch()

    def stop(self) -> None:
        if (status := self.process.stop()) != 0:
            raise Failure(f"Ottla stopped with status {status}\n{self.process.log_tail()}")

    def metric(self, name: str, **labels: str) -> float:
        return read_metric(self.http_address, name, **labels)

    def policy(self, *arguments: str | Path) -> Any:
        """What an `ottla policy` command reports."""
        return self._ask("policy", *arguments)

    def volume(self, *arguments: str | int | Path) -> Any:
        """What an `ottla volume` command reports."""
        return self._ask("volume", *map(str, arguments))

    def on_files(self, *arguments: str) -> Any:
        """What `ottla restore` or `ottla verify` reports, given its data directory and tier."""
        return json.loads(self.text_on_files(*arguments, "--json"))

    def text_on_files(self, *arguments: str) -> str:
        variables = [f"{name}={value}" for name, value in self._environment().items()]
        places = ["--data-dir", str(self.data), *(["--tier", self.tier] if self.tier else [])]
        return run("env", "-i", *variables, OTTLA, *arguments, *places)

    def wait_for_backup(self) -> None:
        """Returns once all that was acknowledged can be restored."""
        wait_for("the backup", lambda: self.metric("ottla_tier_backup_lag_seconds") == 0)

    def _ask(self, *command: str | Path) -> Any:
        return json.loads(run(OTTLA, *command, "--admin", f"http://{self.http_address}", "--json"))

    def _command(self) -> Sequence[str | Path]:
        if not OTTLA.exists():
            raise Failure(f"{OTTLA} does not exist: run `cargo build`, or set OTTLA_BIN")
        command: list[str | Path] = [OTTLA, "serve", "--data-dir", self.data]
        command += ["--listen", self.address, "--http", self.http_address]
        command += ["--volumes", str(len(self.addresses))]
        if self.tier:
            command += ["--tier", self.tier]
        if self.read_only:
            command.append("--read-only")
        for key, value in self.settings.items():
            command += ["--set", f"{key}={value}"]
        return command

    def _environment(self) -> Mapping[str, str]:
        # Nothing else is inherited: the user's own AWS keys or proxy must not reach the broker.
        return {"PATH": os.environ["PATH"], "RUST_BACKTRACE": "1", **self.env}

    def _is_ready(self) -> bool:
        line = rf"^ottla ready kafka=\S+ http={re.escape(self.http_address)}$"
        return bool(re.search(line, self.process.log(), re.MULTILINE))


class Kafka(Broker):
    """One node that is both broker and controller, or a broker that `joins` such a node.

    `features` are levels such as `NAME=0`. One that joins needs a `node.id` among its settings.
    """

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, object],
        features: Sequence[str] = (),
        joins: "Kafka | None" = None,
    ) -> None:
        super().__init__(directory, settings)
        self._joins = joins
        self.controller: str = joins.controller if joins else free_address()
        as_controller = "" if joins else f",CONTROLLER://{self.controller}"
        properties = {
            "node.id": 1,
            "process.roles": "broker" if joins else "broker,controller",
            "listeners": f"PLAINTEXT://{self.address}{as_controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": self.controller,
            "log.dirs": self.data,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            **settings,
        }
        self._config = directory / "server.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        quorum = "--no-initial-controllers" if joins else "--standalone"
        identity = [quorum, "--cluster-id", "b3R0bGEtdGVzdC1rYWZrYQ"]
        levels = [f"--feature={it}" for it in features]
        run(TOOLS / "bin/kafka-storage", "format", *identity, *levels, "--config", self._config)

    def start(self) -> None:
        """Kafka loads its group coordinator on demand. librdkafka fails calls that come sooner."""
        super().start()
        if not self._joins:
            wait_for("Kafka's group coordinator", self._coordinates_groups)

    def _coordinates_groups(self) -> bool:
        host, _, port = self.address.rpartition(":")
        with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as connection:

            def call(api: int, version: int, body: bytes) -> bytes:
                request = struct.pack(">hhih", api, version, 0, -1) + body
                connection.sendall(len(request).to_bytes(4) + request)
                with connection.makefile("rb") as reply:
                    return reply.read(int.from_bytes(reply.read(4)))

            group, all_topics, no_error = b"\0\1g", b"\xff" * 4, b"\0\0"
            call(FIND_COORDINATOR, 0, group)
            return call(OFFSET_FETCH, 2, group + all_topics).endswith(no_error)

    def _command(self) -> Sequence[str | Path]:
        return [TOOLS / "bin/kafka-server-start", self._config]

    def _environment(self) -> Mapping[str, str]:
        announce_start = "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"
        return {**os.environ, "JDK_JAVA_OPTIONS": announce_start}

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self.process.log()
