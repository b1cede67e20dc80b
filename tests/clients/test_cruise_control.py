"""Changing the replication factor under load, with `curl` and with Cruise Control's own client."""

import json
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from harness import Ottla, run, wait_for
from harness.admin import connection, create_topic
from helpers import read_all

pytestmark = pytest.mark.ottla_only

RACKS = {1: "a", 2: "a", 3: "b", 4: "c"}
PARTITIONS = 4
RECORDS_MAX = 200_000


@pytest.fixture
def ottla(tmp_path):
    # With capacities of their own, it does not matter how full the machine's disk is.
    config = tmp_path / "ottla.toml"
    table = "[[volume]]\nid = {}\nrack = '{}'\ncapacity = 10_000_000_000\n"
    config.write_text("".join(table.format(*volume) for volume in RACKS.items()))
    env = {"OTTLA_CONFIG": str(config)}
    with Ottla(tmp_path / "broker", {}, env=env, volumes=len(RACKS)) as broker:
        yield broker


def curl(broker, url, *options):
    url = f"http://{broker.http_address}/kafkacruisecontrol/{url}"
    return run("curl", "--silent", "--fail-with-body", "--noproxy", "*", *options, url)


def cccli(broker, *arguments):
    return run("env", "no_proxy=*", "cccli", "-a", broker.http_address, *arguments)


@contextmanager
def writing(broker, topic):
    """Yields a function that waits for more acknowledgements. Afterwards, reads everything back."""
    acknowledged, errors, stop = defaultdict(dict), [], threading.Event()

    def delivered(error, message):
        if error:
            errors.append(error)
        else:
            acknowledged[message.partition()][message.offset()] = message.value()

    def write():
        producer = Producer({**connection(broker), "enable.idempotence": True, "linger.ms": 1})
        for number in range(RECORDS_MAX):
            value = f"record {number} ".encode() * 20
            producer.produce(topic, value, None, number % PARTITIONS, delivered)
            producer.poll(0)
            if number % 4 == 3 and stop.wait(0.005):
                break
        assert producer.flush(120) == 0
        return number + 1

    def await_more():
        goals = {number: len(acknowledged[number]) + 20 for number in range(PARTITIONS)}
        wait_for("writes", lambda: all(len(acknowledged[n]) >= goals[n] for n in goals))

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(write)
        try:
            await_more()
            yield await_more
        finally:
            stop.set()
    assert errors == []
    assert sum(map(len, acknowledged.values())) == sent.result()
    for number, values in acknowledged.items():
        assert dict(enumerate(read_all(broker, topic, number))) == values


def await_replicas(broker, topic, factor):
    """Waits until nothing moves, and returns each partition's replicas."""
    wait_for("the moves", lambda: "NO_TASK_IN_PROGRESS" in curl(broker, "state?substates=executor"))
    metadata = AdminClient(connection(broker)).list_topics(topic, timeout=120)
    partitions = metadata.topics[topic].partitions.values()
    for partition in partitions:
        assert sorted(partition.isrs) == sorted(partition.replicas)
        assert len({RACKS[id] for id in partition.replicas}) == len(partition.replicas) == factor
    return [partition.replicas for partition in partitions]


def test_curl_raises_and_lowers_the_factor(ottla):
    topic = create_topic(ottla, PARTITIONS)
    with writing(ottla, topic) as await_more:
        url = f"topic_configuration?topic={topic[:4]}.*&replication_factor=3&dryrun=false"
        reply = curl(ottla, url, "-X", "POST")
        assert f"Optimization has {PARTITIONS} inter-broker replica(" in reply
        assert f"Cluster load after updating replication factor of topics [{topic}]" in reply
        await_replicas(ottla, topic, 3)
        await_more()

        body = "{replication_factor:{topic_by_replication_factor:{2:" + topic + "}}}"
        reply = json.loads(curl(ottla, "topic_configuration?dryrun=false&json=true", "-d", body))
        assert reply["summary"]["numReplicaMovements"] == PARTITIONS
        assert reply["summary"]["dataToMoveMB"] == 0
        await_replicas(ottla, topic, 2)
        await_more()


def test_the_python_client_changes_the_factor_and_drains_a_broker(ottla):
    topic = create_topic(ottla, PARTITIONS)
    with writing(ottla, topic) as await_more:
        for factor in (3, 2):
            change = ["--topic", topic, "--replication-factor", str(factor)]
            assert f"of topics [{topic}]" in cccli(ottla, "topic_configuration", *change)
            await_replicas(ottla, topic, factor)
            await_more()

        assert "Cluster load after removing broker [3]:" in cccli(ottla, "remove_broker", "3")
        assert all(3 not in replicas for replicas in await_replicas(ottla, topic, 2))
        assert "Cluster load after adding broker [3]:" in cccli(ottla, "add_broker", "3")
        assert any(3 in replicas for replicas in await_replicas(ottla, topic, 2))
        await_more()

    # It exits with 0 whatever the answer is.
    for endpoint, expected in {
        "rebalance": "Cluster load after rebalance:",
        "stop_proposal_execution": "Proposal execution stopped.",
        "fix_offline_replicas": "Optimization has 0 inter-broker",
        "proposals": "Optimized load:",
        "load": "LEADERS/REPLICAS",
        "partition_load": f"{topic}-0",
        "state": "NO_TASK_IN_PROGRESS",
        "kafka_cluster_state": "Under Replicated Partitions:",
        "user_tasks": "POST /kafkacruisecontrol/remove_broker?",
    }.items():
        assert expected in cccli(ottla, endpoint)
