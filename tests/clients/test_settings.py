"""Ottla's settings against Apache Kafka's own list of them, and as Kafka's tools read them back."""

import re
import subprocess
from pathlib import Path

from confluent_kafka.admin import AdminClient, ConfigResource

from harness import compile_java, run
from harness.admin import connection, create_topic
from harness.java import QUICK_START
from harness.paths import OTTLA


def test_no_setting_of_kafkas_broker_is_unknown(tmp_path):
    source = Path(__file__).parent / "programs/BrokerKeys.java"
    names = run(*compile_java(source, tmp_path, *QUICK_START)).split()
    assert len(names) > 300

    # Ottla gives up to ten faults at a time. A value that a setting refuses shows that it is known.
    unknown = []
    pending = [*names, "not.one.of.them"]
    for start in range(0, len(pending), 10):
        file = tmp_path / "server.properties"
        file.write_text("".join(f"{name}=1\n" for name in pending[start : start + 10]))
        command = [OTTLA, "config", "--config", file]
        done = subprocess.run(command, env={}, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        unknown += re.findall(r'unknown setting "(.*?)"', done.stderr)
    assert unknown == ["not.one.of.them"]


def test_sizes_and_times_are_read_back_as_numbers(broker):
    topic = create_topic(broker, configs={"retention.ms": "10m", "segment.bytes": "100MB"})
    admin = AdminClient(connection(broker))
    [described] = admin.describe_configs([ConfigResource("topic", topic)]).values()
    configs = described.result(timeout=60)
    assert configs["retention.ms"].value == "600000"
    assert configs["segment.bytes"].value == "100000000"
