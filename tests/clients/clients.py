"""Each real client as a process, behind one interface.

A program in programs/ answers the request that is its argument, or else those on standard input.
A request is a line of JSON with `call`, `topic`, `settings` under Kafka's names, and the call's
own arguments. The answer is records in kcat's JSON, then `{"result": ...}` or `{"error": ...}`.

    produce(records)       writes them, and fails unless all are acknowledged
    read(offset)           prints partition 0 from its start up to the record at this offset
    join                   prints records until SIGTERM, and each change of its partitions as
                           `{"assigned": [...]}` and `{"revoked": [...]}`, or `{"owns": [...]}`

    init                   starts the transactional producer, for these three:
    send(records)          begins a transaction, and writes them
    end(commit)            commits or aborts it
    relay(target, commit)  copies the group's next record and sends its offset, in a transaction

    create_topic(count, configs), partitions, add_partitions(count), delete_topic
    configs, set_configs(configs), offset_at(ts), delete_records(offset)
    groups, assignment, delete_group, committed, set_offset(offset), delete_offset

A group has the name of its topic, and an offset is that of partition 0.
"""

import json
import re
import sys
from pathlib import Path

import pytest

from harness import TOOLS, Process, run
from harness.java import QUICK_START
from program import Program

PROGRAMS = Path(__file__).parent / "programs"

FROM_THE_START = {"auto.offset.reset": "earliest"}
# A rebalance or a restart takes a moment with these, and many seconds with the defaults.
BRISK = {"auto.commit.interval.ms": 100, "reconnect.backoff.max.ms": 200}
# The session is longer than a test waits: whatever must happen cannot happen by a timeout.
CLASSIC = {"heartbeat.interval.ms": 200, "session.timeout.ms": 240_000}


class Client:
    """`lacks` names codecs, calls and features. An assignor is None where the default is one."""

    sets_timestamps = True

    def __init__(self, *command, lacks="", eager=None, cooperative=None):
        self.program = Program(command)
        self.lacks = set(lacks.split())
        self.assignors = {"eager": eager, "cooperative": cooperative}

    def call(self, name, broker, topic, settings=None, on_record=None, **arguments):
        request = _request(name, broker, topic, settings or {})
        return self.program.ask({**request, **arguments}, on_record)

    def produce(self, broker, topic, records, codec):
        self.call("produce", broker, topic, {"compression.type": codec}, records=records)

    def read(self, broker, topic, last, settings=None, on_record=lambda _: None):
        records = []

        def collect(record):
            records.append({**record, "headers": record.get("headers") or []})
            on_record(record)

        self._read(broker, topic, last, {**FROM_THE_START, **(settings or {})}, collect)
        return records

    def join(self, broker, topic, log, settings, protocol="eager"):
        """Starts a member of the group that is named after the topic."""
        settings = {"group.id": topic, **FROM_THE_START, **BRISK, **settings}
        settings |= {"group.protocol": "consumer"} if protocol == "consumer" else CLASSIC
        if assignor := self.assignors.get(protocol):
            settings["partition.assignment.strategy"] = assignor
        return Member(self._member_command(broker, topic, settings), log)

    def _read(self, broker, topic, last, settings, on_record):
        self.call("read", broker, topic, settings, on_record, offset=last)

    def _member_command(self, broker, topic, settings):
        return [*self.program.command, json.dumps(_request("join", broker, topic, settings))]


def _request(call, broker, topic, settings):
    settings = {"bootstrap.servers": broker.bootstrap, **settings}
    return {"call": call, "topic": topic, "settings": {k: str(v) for k, v in settings.items()}}


class Kcat(Client):
    """It needs no program around it, and has only what its own command line has."""

    sets_timestamps = False

    def produce(self, broker, topic, records, codec):
        headers = records[0]["headers"]
        assert all(record["headers"] == headers for record in records), "kcat has one set a run"
        flags = [f"-H{k}={v}" for k, v in zip(headers[::2], headers[1::2], strict=True)]
        lines = "".join(f"{each['key'] or ''}|{each['payload'] or ''}\n" for each in records)
        run(*kcat(broker, {}), "-P", "-t", topic, "-z", codec, "-Z", "-K|", *flags, stdin=lines)

    def _read(self, broker, topic, last, settings, on_record):
        output = run(*kcat(broker, settings), "-Xcheck.crcs=true", "-CJeq", "-t", topic)
        for line in output.splitlines():
            on_record(json.loads(line))

    def _member_command(self, broker, topic, settings):
        return [*kcat(broker, settings), "-J", "-u", "-E", "-G", topic, topic]


def kcat(broker, settings):
    flags = [f"-X{key}={value}" for key, value in settings.items()]
    return ["kcat", "-b", broker.address, *flags]


def all_clients(java_classes):
    def java(jars):
        flags = [*QUICK_START, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command = ["java", *flags, "-cp", f"{java_classes}:{TOOLS / jars}/*", "JavaClient"]
        sticky = "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"
        return Client(*command, cooperative=sticky)

    def python(name):
        return sys.executable, PROGRAMS / f"{name}_client.py"

    go = TOOLS / "go-clients"
    only_eager = "cooperative consumer"
    return {
        "java": java("kafka"),
        "java-3": java("old-kafka"),
        "confluent-kafka": Client(
            *python("confluent"), lacks="delete_offset", cooperative="cooperative-sticky"
        ),
        "kcat": Kcat(lacks="consumer transactions admin", cooperative="cooperative-sticky"),
        "kafka-python": Client(
            *python("kafka_python"),
            lacks="consumer",
            cooperative="kafka.coordinator.assignors.cooperative_sticky:CooperativeStickyAssignor",
        ),
        "kafka-python-2.0.2": Client(
            *("env", f"PYTHONPATH={TOOLS / 'old-kafka-python'}", *python("kafka_python")),
            lacks=f"{only_eager} static transactions delete_records delete_offset",
        ),
        "aiokafka": Client(*python("aiokafka"), lacks=f"{only_eager} delete_group delete_offset"),
        "franz-go": Client(go / "franz-go", eager="range"),
        "sarama": Client(go / "sarama", lacks="consumer", cooperative="cooperative-sticky"),
        "sarama-1.38": Client(go / "old-sarama", lacks=only_eager),
        "kafka-go": Client(
            go / "kafka-go", lacks=f"{only_eager} static transactions delete_records"
        ),
        "kafkajs": Client(
            *("env", f"NODE_PATH={TOOLS / 'javascript/node_modules'}"),
            *("node", PROGRAMS / "js/kafkajs.js"),
            lacks=f"{only_eager} static lz4 zstd delete_offset",
        ),
    }


def names_with(*features):
    return [name for name, client in all_clients("").items() if client.lacks.isdisjoint(features)]


def clients_with(*features):
    """Runs a test only for the clients that have these."""
    return pytest.mark.parametrize("client", names_with(*features), indirect=True)


def clients_with_each(argument, values, *features, but=()):
    """Runs a test for each client with each of the values that it has, but for some pairs."""
    pairs = [(name, value) for value in values for name in names_with(value, *features)]
    pairs = [pair for pair in pairs if pair not in but]
    return pytest.mark.parametrize(("client", argument), pairs, indirect=["client"])


class Member(Process):
    """A running member of a group, observed through what it has printed."""

    def partitions(self):
        owned = set()
        for line in self._lines():
            owned = set(line.get("owns", owned)) | set(line.get("assigned", []))
            owned -= set(line.get("revoked", []))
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
