"""Runs the steps of `docs/migration.md` as they are written, from Kafka to Ottla and back."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from harness import TOOLS, Kafka, Ottla, Process, wait_for
from harness.admin import connection, delete_topic, end_offsets
from harness.paths import REPOSITORY
from harness.process import PATIENCE_SECONDS
from helpers import committed_offsets, kafka_tool
from records import Transactions, committed_values, read_to_end

pytestmark = pytest.mark.ottla_only

TOPIC, PARTITIONS, RETENTION_MS = "orders", 3, "864000000"
CONFIGURE, COPY, COMPARE, SHOW_LAG, CLEAN_UP = re.findall(
    r"^```sh\n(.*?)^```$", (REPOSITORY / "docs/migration.md").read_text(), re.MULTILINE | re.DOTALL
)
# These only shorten MirrorMaker's start.
SHORTCUTS = """
plugin.discovery = service_load
new.plugin.discovery = service_load
offset.storage.partitions = 1
status.storage.partitions = 1
"""


@pytest.fixture
def kafka(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")
    with Kafka(tmp_path / "kafka", {"group.initial.rebalance.delay.ms": 0}) as kafka:
        yield kafka


@pytest.fixture
def ottla(tmp_path):
    with Ottla(tmp_path / "ottla", {"group.initial.rebalance.delay.ms": 0}) as ottla:
        yield ottla


def write(broker, name):
    """Writes to every partition, and returns the values."""
    values = [f"{name} {n}" for n in range(100)]
    producer = Producer({**connection(broker), "enable.idempotence": True})
    producer.list_topics(TOPIC, PATIENCE_SECONDS)
    for n, value in enumerate(values):
        producer.produce(TOPIC, value, f"key {n}", n % PARTITIONS, headers={"from": name})
    assert producer.flush(PATIENCE_SECONDS) == 0
    return values


def contents(broker):
    return [
        (it.partition(), it.timestamp(), it.key(), it.value(), it.headers())
        for it in read_to_end(broker, TOPIC)
    ]


def topics(broker):
    return set(AdminClient(connection(broker)).list_topics(timeout=PATIENCE_SECONDS).topics)


def retention_ms(broker):
    admin, topic = AdminClient(connection(broker)), ConfigResource("topic", TOPIC)
    return admin.describe_configs([topic])[topic].result()["retention.ms"].value


class Move:
    def __init__(self, old, new):
        self.old, self.new = old, new
        self.environment = os.environ | {
            "OLD": old.bootstrap,
            "NEW": new.bootstrap,
            "PATH": f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}",
        }

    def step(self, script):
        return subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.new.directory,
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        ).stdout

    @contextmanager
    def copying(self):
        self.step(CONFIGURE)
        with (self.new.directory / "mirror.properties").open("a") as settings:
            settings.write(SHORTCUTS)
        command = ["env", "-C", self.new.directory, "bash", "-c", f"exec {COPY}"]
        with Process(command, self.new.directory / "mirror.log", self.environment) as self.mirror:
            self.wait_for("the topic", lambda: TOPIC in topics(self.new))
            yield
            self.mirror.stop()
        self.step(CLEAN_UP)

    def wait_for(self, what, probe):
        wait_for(what, lambda: self.mirror.check_running() or probe(), interval=0.5)

    def wait_until_arrived(self, group):
        """The group has read everything on the old broker."""
        self.wait_for("the records", lambda: len(set(self.step(COMPARE).splitlines())) == 1)
        ends = end_offsets(self.new, TOPIC)
        self.wait_for(f"{group}'s position", lambda: committed_offsets(self.new, group) == ends)

    def lags(self):
        rows = re.findall(rf"^(\S+) +{TOPIC} +\d+ +\d+ +\d+ +(\d+) ", self.step(SHOW_LAG), re.M)
        return {group: sum(int(lag) for it, lag in rows if it == group) for group, _ in rows}


def move(old, new):
    """Two groups are at the end when it starts. One of them keeps up, and the other stops."""
    for group in ("billing", "audit"):
        committed_values(old, TOPIC, group)
    topics_before = topics(old)

    steps = Move(old, new)
    with steps.copying():
        steps.wait_until_arrived("audit")
        meanwhile = write(old, "during the move")
        assert sorted(committed_values(old, TOPIC, "billing")) == sorted(meanwhile)
        steps.wait_until_arrived("billing")
        assert steps.lags() == {"billing": 0, "audit": len(meanwhile)}

    assert contents(new) == contents(old)
    assert end_offsets(new, TOPIC) != end_offsets(old, TOPIC), "positions needed no translation"
    assert retention_ms(new) == RETENTION_MS
    assert topics(old) == topics_before
    wait_for("MirrorMaker's topics to go", lambda: not any(".internal" in it for it in topics(new)))

    afterwards = write(new, "after the move")
    assert sorted(committed_values(new, TOPIC, "billing")) == sorted(afterwards)
    assert sorted(committed_values(new, TOPIC, "audit")) == sorted(meanwhile + afterwards)


def leave_gaps(broker):
    """Markers and aborted records take up offsets that the copy will not have."""
    writer = Transactions(broker, TOPIC)
    writer.abort("aborted")
    writer.commit("committed")
    wait_for("the commit", lambda: committed_values(broker, TOPIC, "billing")[:1] == ["committed"])


def test_a_topic_and_its_groups_move_into_ottla_and_back(kafka, ottla):
    admin = AdminClient(connection(kafka))
    topic = NewTopic(TOPIC, PARTITIONS, config={"retention.ms": RETENTION_MS})
    admin.create_topics([topic])[TOPIC].result()
    write(kafka, "before the move")
    committed_values(kafka, TOPIC, "billing")

    leave_gaps(kafka)
    move(kafka, ottla)

    delete_topic(kafka, TOPIC)
    wait_for("the stale topic to go", lambda: TOPIC not in topics(kafka))
    kafka_refuses = "durability=relaxed,remote.storage.enable=true"
    kafka_tool("kafka-configs", ottla, "--topic", TOPIC, "--alter", "--add-config", kafka_refuses)
    leave_gaps(ottla)
    move(ottla, kafka)
