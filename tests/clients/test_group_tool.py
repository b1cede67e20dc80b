"""`kafka-consumer-groups`, on a classic group and on one of KIP-848."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import wait_for
from harness.admin import connection, create_topic, unique_name
from helpers import committed_offsets, kafka_tool, produce
from records import committed_values
from tables import rows


def group_names(broker):
    listing = AdminClient(connection(broker)).list_consumer_groups().result()
    return {group.group_id for group in listing.valid}


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_it_shows_lag_and_resets_and_deletes(broker, protocol):
    group, topic, former_topic = unique_name(), create_topic(broker, 2), create_topic(broker)
    produce(broker, topic, [str(n) for n in range(10)])

    def tool(*arguments):
        return kafka_tool("kafka-consumer-groups", broker, "--group", group, *arguments)

    settings = {"group.id": group, "group.protocol": protocol, "client.id": "reader"}
    with closing(Consumer({**connection(broker), **settings, "enable.auto.commit": False})) as it:
        it.subscribe([topic])
        wait_for("the assignment", lambda: it.poll(0) or len(it.assignment()) == 2)
        positions = [(topic, 0, 6), (topic, 1, 0), (former_topic, 0, 0)]
        it.commit(offsets=[TopicPartition(*each) for each in positions], asynchronous=False)

        listed = kafka_tool(
            "kafka-consumer-groups", broker, "--list", "--type", protocol, "--state"
        )
        assert (group, protocol.title(), "Stable") in rows(listed, "GROUP", "TYPE", "STATE")
        members = rows(tool("--describe", "--members"), "CLIENT-ID", "#PARTITIONS")
        assert members == [("reader", "2")]

        # While it has a member, only the offsets of a topic that it no longer reads can go.
        assert "GroupNotEmptyException" in tool("--delete")
        deleted = tool("--delete-offsets", "--topic", topic, "--topic", former_topic)
        assert rows(deleted, "TOPIC", "STATUS") == sorted(
            [(topic, "Error:"), (topic, "Error:"), (former_topic, "Successful")]
        )
        assert "actively subscribed" in deleted

        columns = ["TOPIC", "PARTITION", "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG", "CLIENT-ID"]
        assert rows(tool("--describe"), *columns) == [
            (topic, "0", "6", "10", "4", "reader"),
            (topic, "1", "0", "0", "0", "reader"),
        ]

    tool("--reset-offsets", "--topic", f"{topic}:0", "--shift-by", "-3", "--execute")
    assert committed_values(broker, topic, group) == [str(n) for n in range(3, 10)]

    assert "was successful" in tool("--delete")
    assert group not in group_names(broker)
    assert committed_offsets(broker, group) == {}
