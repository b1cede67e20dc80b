"""Each real client as a process, behind one interface.

The programs in programs/ take `COMMAND TOPIC KEY=VALUE...` and speak kcat's JSON, a record a line:

    produce  sends the records on standard input, and fails unless all are acknowledged
    read     prints partition 0 from its start to its end
    join     prints records, `{"assigned": [...]}` and `{"revoked": [...]}` until SIGTERM
"""

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from harness import TOOLS, Process, run

PROGRAMS = Path(__file__).parent / "programs"


@dataclass
class Client:
    command: list
    eager: str
    cooperative: str | None = None
    sets_timestamps = True

    def produce(self, broker, topic, records, codec):
        settings = {"compression.type": codec, "linger.ms": 20}
        lines = "".join(json.dumps(record) + "\n" for record in records)
        run(*self.command_line("produce", broker, topic, settings), stdin=lines)

    def read(self, broker, topic):
        output = run(*self.command_line("read", broker, topic, {"auto.offset.reset": "earliest"}))
        return [json.loads(line) for line in output.splitlines()]

    def join(self, broker, topic, log, settings):
        """Starts a member of the group that is named after the topic."""
        settings = {
            "group.id": topic,
            "auto.offset.reset": "earliest",
            "auto.commit.interval.ms": 100,
            "heartbeat.interval.ms": 200,
            "reconnect.backoff.max.ms": 200,
            # Longer than a test waits: whatever must happen cannot happen by a timeout.
            "session.timeout.ms": 240_000,
            **settings,
        }
        return Member(self.command_line("join", broker, topic, settings), log)

    def command_line(self, action, broker, topic, settings):
        settings = {"bootstrap.servers": broker.bootstrap, **settings}
        return [*self.command, action, topic, *(f"{k}={v}" for k, v in settings.items())]


@dataclass
class Kcat(Client):
    command: list = field(default_factory=lambda: ["kcat"])
    eager: str = "range"
    cooperative: str | None = "cooperative-sticky"
    sets_timestamps = False

    def produce(self, broker, topic, records, codec):
        headers = records[0]["headers"]
        assert all(record["headers"] == headers for record in records), "kcat has one set a run"
        flags = [f"-H{k}={v}" for k, v in zip(headers[::2], headers[1::2], strict=True)]
        flags += ["-P", "-t", topic, "-p0", "-z", codec, "-Z", "-K|", "-Xlinger.ms=20"]
        lines = "".join(f"{each['key'] or ''}|{each['payload'] or ''}\n" for each in records)
        run("kcat", "-b", broker.address, *flags, stdin=lines)

    def command_line(self, action, broker, topic, settings):
        flags = ["-b", broker.address, "-J", "-u", "-Xcheck.crcs=true"]
        flags += [f"-X{key}={value}" for key, value in settings.items()]
        if action == "read":
            return ["kcat", *flags, "-C", "-t", topic, "-p0", "-o", "beginning", "-e", "-q"]
        return ["kcat", *flags, "-E", "-G", settings["group.id"], topic]


def all_clients(java_command):
    java_assignors = "org.apache.kafka.clients.consumer"
    assignors = "kafka.coordinator.assignors"
    kafka_python = [sys.executable, PROGRAMS / "kafka_python_client.py"]
    return {
        "java": Client(
            java_command,
            f"{java_assignors}.RangeAssignor",
            f"{java_assignors}.CooperativeStickyAssignor",
        ),
        "confluent-kafka": Client(
            [sys.executable, PROGRAMS / "confluent_client.py"], "range", "cooperative-sticky"
        ),
        "kafka-python": Client(
            kafka_python,
            f"{assignors}.range:RangePartitionAssignor",
            f"{assignors}.cooperative_sticky:CooperativeStickyAssignor",
        ),
        "kafka-python-2.0.2": Client(
            ["env", f"PYTHONPATH={TOOLS / 'old-kafka-python'}", *kafka_python],
            f"{assignors}.range:RangePartitionAssignor",
        ),
        "kcat": Kcat(),
    }


NAMES = list(all_clients([]))


class Member(Process):
    """A running member of a group, observed through what it has printed."""

    def partitions(self):
        owned = set()
        for line in self._lines():
            owned = (owned | set(line.get("assigned", []))) - set(line.get("revoked", []))
        return owned

    def revoked(self):
        """Every partition that it had to give up so far, once for each time."""
        return [partition for line in self._lines() for partition in line.get("revoked", [])]

    def received(self):
        return [(line["partition"], line["offset"]) for line in self._lines() if "offset" in line]

    def _lines(self):
        for line in self.log().splitlines():
            if line.startswith('{"'):
                yield json.loads(line)
            elif line.startswith("% Group"):  # kcat reports rebalances in prose
                event = "revoked" if "revoke" in line else "assigned"
                yield {event: [int(number) for number in re.findall(r" \[(\d+)\]", line)]}
