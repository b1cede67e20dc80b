"""Policies under real clients, Kafka's tools and a real S3 server."""

import json
from contextlib import closing
from http.client import HTTPConnection

import pytest
from confluent_kafka import Consumer

from harness import Ottla, wait_for
from harness.admin import connection, create_topic
from harness.data import json_logs
from harness.paths import REPOSITORY
from harness.traffic import Traffic
from helpers import MIB, kafka_tool, produce, read_all, stored_codecs

pytestmark = pytest.mark.ottla_only

BRISK = {
    "log.retention.check.interval.ms": 50,
    "remote.log.manager.task.interval.ms": 50,
    "group.initial.rebalance.delay.ms": 0,
}


def test_a_thousand_reloads_cause_no_client_error_and_no_growth_in_memory(tmp_path):
    puppet = (REPOSITORY / "tests/policies/puppet/puppet.wasm").read_bytes()

    def reload(number):
        # A custom section gives it another hash, so every fiftieth is compiled afresh.
        module = puppet + b"\0\x04\x03%03d" % (number // 50)
        query = (
            f"param=append_codec={1 + number % 4}&param=evict_below=0&param=delete_below=-{number}"
        )
        with closing(HTTPConnection(broker.http_address, timeout=120)) as http:
            http.request("PUT", f"/api/v1/policies/puppet?{query}", module)
            reply = http.getresponse()
            assert reply.status == 200
            return json.load(reply)[0]

    def footprint():
        return broker.process.anonymous_bytes(), broker.process.mappings()

    # Or what has been freed would go on counting: glibc keeps a zstd context for each thread.
    purging = {"MIMALLOC_PURGE_DELAY": "0", "MALLOC_ARENA_MAX": "1"}
    with Ottla(tmp_path, BRISK, f"file://{tmp_path}", purging) as broker:
        topic = create_topic(broker, 1, {"compression.allowed.types": "gzip,snappy,lz4,zstd"})
        with Traffic(broker, topic) as traffic:
            wait_for("records to flow", lambda: traffic.received)
            footprints = []
            for number in range(1000):
                assert reload(number)["state"] == "running"
                footprints.append(footprint())

        assert stored_codecs(broker, topic) >= {"gzip", "snappy", "lz4", "zstd"}
        assert "ERROR" not in broker.log()
        # A module's code is 0.4 MiB in several mappings, so a leak would be far beyond these.
        early, late = footprints[100:300], footprints[-200:]
        assert min(size for size, _ in late) < max(size for size, _ in early) + 6 * MIB
        assert min(maps for _, maps in late) < max(maps for _, maps in early) + 100


def test_consumed_follows_a_real_group_on_a_topic_that_kafka_configs_gave_it(tmp_path):
    with Ottla(tmp_path, BRISK) as broker:
        broker.policy("load", REPOSITORY / "policies/consumed.wasm", "--topics", "")
        topic = create_topic(broker, 1, {"segment.bytes": str(MIB)})
        entity = ["--entity-type", "topics", "--entity-name", topic]
        configs = "policy.retention=consumed,policy.param.groups=billing,retention.ms=1"
        kafka_tool("kafka-configs", broker, *entity, "--alter", "--add-config", configs)
        assert "policy.param.groups=billing" in kafka_tool(
            "kafka-configs", broker, *entity, "--describe"
        )
        produce(broker, topic, [b"x" * 600_000] * 10)

        settings = {
            "group.id": "billing",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
        }
        with closing(Consumer({**connection(broker), **settings})) as consumer:
            consumer.subscribe([topic])
            read = [consumer.poll(120) for _ in range(6)]
            assert [message.offset() for message in read] == list(range(6))
            consumer.commit(read[-1], asynchronous=False)
            [entry] = wait_for("a deletion", lambda: broker.policy("decisions", "--offset", "0"))

        [verdict] = entry["verdicts"]
        assert (verdict["end_offset"], entry["parameters"]) == (6, {"groups": "billing"})
        facts = wait_for(
            "its facts", lambda: broker.policy("decisions", "--facts", str(entry["id"]))
        )
        [commit] = facts["partitions"][0]["commits"]
        assert (commit["group"], commit["offset"], commit["alive"]) == ("billing", 6, True)


@pytest.mark.parametrize("allowed", ["", "lz4,zstd"])
def test_adaptive_stores_a_quarter_of_json_logs_in_the_bucket(tmp_path, store, allowed):
    logs = list(json_logs(60_000))
    with Ottla(tmp_path, BRISK, "s3://tier/logs", store.credentials()) as broker:
        broker.policy("load", REPOSITORY / "policies/adaptive.wasm")
        configs = {"segment.bytes": str(4 * MIB), "compression.allowed.types": allowed}
        topic = create_topic(broker, 1, configs)
        produce(broker, topic, logs, settings={"batch.size": 16384})
        # This has the active segment rolled and uploaded, and the disk emptied.
        entity = ["--entity-type", "topics", "--entity-name", topic]
        kafka_tool(
            "kafka-configs", broker, *entity, "--alter", "--add-config", "local.retention.ms=1"
        )
        wait_for("the disk to empty", lambda: not broker.segments(topic))

        stored = sum(store.objects("tier").values())
        print(f"{stored / sum(map(len, logs)):.1%} of the values' bytes are in the bucket")
        assert stored <= sum(map(len, logs)) / 4
        assert list(read_all(broker, topic)) == logs
