"""Each client's admin calls do what they say, as seen by itself and by confluent-kafka."""

import time

import pytest
from confluent_kafka.admin import AdminClient

from clients import clients_with, clients_with_each
from harness import wait_for
from harness.admin import connection, create_topic, unique_name
from helpers import committed_offsets, produce


@pytest.fixture
def admin(broker, client):
    return lambda call, topic, **arguments: client.call(call, broker, topic, **arguments)


def topics(broker):
    return AdminClient(connection(broker)).list_topics().topics


def wait_for_partitions(broker, topic, count):
    """Kafka replies to a change before its broker shows it."""

    def shown():
        found = topics(broker).get(topic)
        return len(found.partitions if found else []) == count

    wait_for(f"{count} partitions", shown)


@clients_with("admin")
def test_a_topic_is_created_configured_grown_and_deleted(broker, admin):
    topic = unique_name()

    admin("create_topic", topic, count=2, configs={"retention.ms": "86400000"})
    wait_for_partitions(broker, topic, 2)
    configs = admin("configs", topic)
    assert (configs["retention.ms"], configs["cleanup.policy"]) == ("86400000", "delete")

    admin("set_configs", topic, configs={"max.message.bytes": "2000000"})
    wait_for("the change", lambda: admin("configs", topic)["max.message.bytes"] == "2000000")

    admin("add_partitions", topic, count=3)
    wait_for_partitions(broker, topic, 3)
    assert admin("partitions", topic) == 3

    admin("delete_topic", topic)
    wait_for_partitions(broker, topic, 0)


@clients_with("admin")
def test_an_offset_is_found_by_its_time(broker, admin):
    topic, now = create_topic(broker), int(time.time() * 1000)
    produce(broker, topic, "abcd", timestamps=[now - 900, now - 700, now - 300, now - 500])

    assert admin("offset_at", topic, ts=now - 600) == 2


@clients_with("admin", "delete_records")
def test_reading_starts_after_deleted_records(broker, client, admin):
    topic = create_topic(broker)
    produce(broker, topic, "abcd")

    admin("delete_records", topic, offset=2)

    assert [record["payload"] for record in client.read(broker, topic, 3)] == ["c", "d"]


@clients_with_each("protocol", ["eager", "consumer"], "admin")
def test_a_group_is_listed_and_described(broker, clients, admin, protocol, tmp_path):
    topic = create_topic(broker, 2)
    # kafka-go can decode only its own version of a subscription.
    joining = clients["kafka-go" if protocol == "eager" else "franz-go"]

    with joining.join(broker, topic, tmp_path / "member.log", {}, protocol) as member:
        wait_for("the assignment", lambda: member.partitions() == {0, 1})

        assert topic in admin("groups", topic)
        assert sorted(admin("assignment", topic)) == [0, 1]


@clients_with("admin")
def test_an_offset_is_set_and_fetched(broker, admin):
    topic = create_topic(broker)
    produce(broker, topic, "abcd")

    admin("set_offset", topic, offset=3)

    assert committed_offsets(broker, topic) == {0: 3}
    assert admin("committed", topic) == 3


@clients_with_each("call", ["delete_offset", "delete_group"], "admin")
def test_a_committed_offset_is_deleted(broker, clients, admin, call):
    topic = create_topic(broker)
    clients["confluent-kafka"].call("set_offset", broker, topic, offset=0)
    assert committed_offsets(broker, topic) == {0: 0}

    admin(call, topic)

    assert committed_offsets(broker, topic) == {}
