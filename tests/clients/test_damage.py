"""Damage as an operator meets it: `ottla verify`, `ottla inspect`, and going on without records."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from clients import names_with
from harness import Ottla, wait_for
from harness.admin import create_topic
from harness.paths import OTTLA
from helpers import MIB, kafka_tool, produce
from records import Transactions, committed_values, read_to_end, stable_offsets
from test_dump_log import dump_log

pytestmark = pytest.mark.ottla_only


def ottla(broker, *arguments, status=0, **options):
    command = [OTTLA, *arguments, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=broker.env, timeout=120, **options)
    assert done.returncode == status, done.stdout
    return json.loads(done.stdout)


def inspect(broker, place, kind, *flags):
    return [item for item in ottla(broker, "inspect", place, *flags) if item["type"] == kind]


def verify(broker, **options):
    tier = ["--tier", broker.tier] if broker.tier else []
    return ottla(broker, "verify", "--data-dir", broker.data, *tier, **options)


def spoil(broker, segment, offsets):
    """Changes the last byte of the batches that begin at these offsets."""
    data = bytearray(segment.read_bytes())
    for batch in inspect(broker, segment, "batch"):
        if batch["first_offset"] in offsets:
            data[batch["position"] + batch["bytes"] - 1] ^= 1
    segment.write_bytes(data)


def accept_losses(broker):
    flag = verify(broker, status=1)["to_accept_losses"]
    name, value = flag.removeprefix("--set ").split("=")
    broker.settings[name] = value
    broker.start()


@pytest.fixture(scope="module")
def with_gaps(tmp_path_factory):
    """The first of six records is lost, and so are the third and the fourth."""
    with Ottla(tmp_path_factory.mktemp("gaps"), {}) as broker:
        topic = create_topic(broker)
        produce(broker, topic, list("012345"), settings={"batch.num.messages": 1})
        broker.stop()
        spoil(broker, broker.segments(topic)[0], {0, 2, 3})
        accept_losses(broker)
        yield broker, topic


@pytest.mark.parametrize("client", names_with(), indirect=True)
def test_a_client_reads_across_gaps(with_gaps, client):
    records = client.read(*with_gaps, 5)
    assert [(it["offset"], it["payload"]) for it in records] == [(1, "1"), (4, "4"), (5, "5")]


def test_lost_markers_change_no_outcome_and_all_of_it_reaches_the_tier(tmp_path, store):
    settings = {"log.segment.bytes": MIB, "remote.log.manager.task.interval.ms": 100}
    with Ottla(tmp_path / "ottla", settings, "s3://tier/prefix", store.credentials()) as broker:
        topic = create_topic(broker, configs={"remote.storage.enable": "false"})
        writer = Transactions(broker, topic)
        for end, value in zip([writer.commit, writer.abort] * 3, "abcdef", strict=True):
            end(value)
        wait_for("the last marker", lambda: stable_offsets(broker, topic) == {0: 12})
        broker.stop()
        [segment] = broker.segments(topic)
        markers = [batch["marker"] for batch in inspect(broker, segment, "batch")]
        assert markers == [None, "commit", None, "abort"] * 3
        aborts = inspect(broker, segment.with_suffix(".txnindex"), "abort_entry")
        assert [it["last_offset"] for it in aborts] == [3, 7, 11]

        spoil(broker, segment, {1, 7, 11})
        accept_losses(broker)
        assert committed_values(broker, topic) == ["a", "c", "e"]
        dump = dump_log(broker.segments(topic))
        batches = re.findall(r"baseOffset: (\d+) .* count: (\d) .* isvalid: true", dump)
        assert batches == [(str(n), str(int(n not in (1, 7, 11)))) for n in range(12)]

        writer.commit("g")
        tiered = "remote.storage.enable=true,local.retention.bytes=1"
        kafka_tool("kafka-configs", broker, "--alter", "--topic", topic, "--add-config", tiered)
        wait_for("the gaps to leave the disk", lambda: len(broker.segments(topic)) <= 1)
        assert committed_values(broker, topic) == ["a", "c", "e", "g"]
        assert len(read_to_end(broker, topic, "read_uncommitted")) == 7
        broker.stop()

        broker.env = store.read_only_credentials("tier")
        first = inspect(broker, broker.tier, "object")[0]["key"]
        assert [it["value"] for it in inspect(broker, first, "record", "--records")] == ["a"]
        screen, terminal = pty.openpty()
        report = verify(broker, stderr=terminal)
        os.close(terminal)
        assert report["checked"]["objects"] == len(store.objects("tier", ".segment")) >= 6
        drawn = b""
        with os.fdopen(screen, "rb", buffering=0) as screen, suppress(OSError):
            while more := screen.read(4096):
                drawn += more
        # How many frames follow the first depends on its speed.
        assert b"Reading the state files" in drawn
        assert drawn.endswith(b"\r\x1b[K")
