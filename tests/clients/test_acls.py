"""ACLs as users meet them: in `kafka-acls`, in the Java client and librdkafka, and in their API."""

import re
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer
from confluent_kafka.admin import AdminClient

from acl_scene import (
    ALLOW,
    DENY,
    EVERY_ACL,
    LITERAL,
    MATCH,
    OPERATIONS,
    PASSWORD,
    PLAIN_LOGIN,
    PREFIXED,
    USER,
    Scene,
    User,
    acl,
    error_codes,
)
from differential.brokers import NEVER_MS
from harness import wait_for
from harness.admin import create_topic, unique_name
from helpers import committed_offsets, kafka_tool, produce, read_all
from program import Refused

pytestmark = pytest.mark.xdist_group("acls")
both_libraries = pytest.mark.parametrize("name", ["java", "confluent-kafka"])


def login(broker, name="confluent-kafka"):
    settings = {"bootstrap.servers": broker.door, "security.protocol": "SASL_PLAINTEXT"}
    settings["sasl.mechanism"] = "PLAIN"
    if name == "java":
        jaas = f'{PLAIN_LOGIN} username="{USER}" password="{PASSWORD}";'
        return settings | {"sasl.jaas.config": jaas}
    return settings | {"sasl.username": USER, "sasl.password": PASSWORD}


def refused(kind):
    """Java names an exception, and librdkafka a code."""
    return pytest.raises(Refused, match=f"(?i){kind}.?Authorization")


def records(*values):
    blank = {"ts": int(time.time() * 1000), "key": None, "headers": []}
    return [blank | {"payload": value} for value in values]


@pytest.fixture
def user(guarded_broker):
    with closing(User(guarded_broker.door)) as user:
        yield user


@pytest.fixture
def call(clients, name, guarded_broker):
    """Makes a call of the client, as the user."""

    def call(what, topic, settings=None, **arguments):
        settings = login(guarded_broker, name) | (settings or {})
        return clients[name].call(what, guarded_broker, topic, settings, **arguments)

    return call


@pytest.mark.parametrize("name", ["java"])
def test_kafka_acls_makes_a_producer_and_a_consumer(guarded_broker, super_user, call):
    def acls(*arguments):
        return kafka_tool("kafka-acls", guarded_broker, "--topic", topic, *arguments)

    topic, principal = unique_name(), ("--allow-principal", f"User:{USER}")
    super_user.grant()
    acls("--add", *principal, "--producer", "--consumer", "--group", topic)
    wait_for("the rules", lambda: len(super_user.acls(resource_name_filter=topic)) == 5)
    call("produce", topic, records=records("made the topic"))
    listed = re.findall(r"principal=User:alice, host=\*, operation=(\w+)", acls("--list"))
    assert sorted(listed) == ["CREATE", "DESCRIBE", "READ", "WRITE"]

    acls("--remove", "--force", *principal, "--producer")
    wait_for("two rules", lambda: len(super_user.acls(resource_name_filter=topic)) == 2)
    with refused("topic"):
        call("produce", topic, {"enable.idempotence": "false"}, records=records("refused"))
    read = []
    settings = {"group.id": topic, "auto.offset.reset": "earliest"}
    call("read", topic, settings, on_record=read.append, offset=0)
    assert [it["payload"] for it in read] == ["made the topic"]


@both_libraries
def test_a_client_reads_writes_and_administers_only_with_the_right(
    guarded_broker, super_user, call
):
    topic, read = create_topic(guarded_broker), []
    from_the_start = {"auto.offset.reset": "earliest"}
    # With a topic that it may write to, it gets as far as being refused this one.
    super_user.grant(acl("Describe topic", topic), acl("Write topic", "another"))
    with refused("topic"):
        call("produce", topic, records=records("refused"))
    # librdkafka's reader has this group, though it joins none.
    reader = acl("Read group", "unused")
    super_user.grant(acl("Write topic", topic), reader)
    call("produce", topic, records=records("allowed"))
    for what, arguments in (("read", {"on_record": read.append}), ("configs", {})):
        with refused("topic"):
            call(what, topic, from_the_start, **arguments, offset=0)
    with refused("topic"):
        call("delete_topic", topic)
    with refused("group"):
        call("committed", topic)
    assert call("groups", topic) == []

    super_user.grant(acl("Read topic", topic), reader)
    call("read", topic, from_the_start, on_record=read.append, offset=0)
    assert [it["payload"] for it in read] == ["allowed"]


@both_libraries
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_transaction_needs_its_id_its_group_and_its_topics(
    guarded_broker, super_user, call, protocol
):
    source, target = create_topic(guarded_broker), create_topic(guarded_broker)
    produce(guarded_broker, source, ["relayed"])
    member = {"group.id": source, "group.protocol": protocol, "auto.offset.reset": "earliest"}
    member["enable.auto.commit"] = "false"
    rights = [acl("Read topic", source), acl("Write topic", target)]

    super_user.grant(*rights)
    with refused("transactional.?id"):
        call("init", source, {"transactional.id": source})
    super_user.grant(*rights, acl("Write id", source))
    call("init", source, {"transactional.id": source})
    with refused("group"):
        call("relay", source, member, target=target, commit=True)
    super_user.grant(*rights, acl("Write id", source), acl("Read group", source))
    call("relay", source, member, target=target, commit=True)
    wait_for("the offset", lambda: committed_offsets(guarded_broker, source) == {0: 1})
    assert next(read_all(guarded_broker, target)) == b"relayed"
    # librdkafka gives the transaction up, and says only that of its records.
    with pytest.raises(Refused, match=r"TopicAuthorization|Purged"):
        call("send", source, records=records("refused"))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_pattern_finds_only_the_topics_that_may_be_seen(guarded_broker, super_user, protocol):
    shown, hidden = create_topic(guarded_broker), create_topic(guarded_broker)
    super_user.grant(acl("Read topic", shown), acl("Read group", shown))
    settings = {**login(guarded_broker), "group.id": shown, "group.protocol": protocol}
    assert list(AdminClient(login(guarded_broker)).list_topics().topics) == [shown]
    with closing(Consumer(settings)) as consumer:

        def assigned():
            assert consumer.poll(0.05) is None
            return [it.topic for it in consumer.assignment()]

        consumer.subscribe([f"^({shown}|{hidden})"])
        assert wait_for("an assignment", assigned) == [shown]


def test_a_reply_says_what_the_user_may_do(super_user, user):
    def bits(*operations):
        return sum(1 << OPERATIONS[it] for it in operations)

    def operations():
        cluster = user.call("DescribeCluster", 0, include_cluster_authorized_operations=True)
        yield cluster["cluster_authorized_operations"]
        topics = {"topics": [{"name": scene.topic}]}
        for reply in (
            user.call("Metadata", 12, **topics, include_topic_authorized_operations=True),
            user.call("DescribeTopicPartitions", 0, **topics),
        ):
            yield reply["topics"][0]["topic_authorized_operations"]
        asking = {"include_authorized_operations": True}
        for reply in (
            user.call("DescribeGroups", 5, groups=[scene.team], **asking),
            user.call("ConsumerGroupDescribe", 1, group_ids=[scene.crowd], **asking),
        ):
            yield reply["groups"][0]["authorized_operations"]

    scene = Scene().create(super_user)
    super_user.grant(acl("Create cluster", ""))
    assert list(operations()) == [0, *[-(2**31)] * 4]
    rights = ("Alter cluster", "Write topic", "AlterConfigs topic", "Delete group")
    super_user.grant(*(acl(it, scene.prefix) for it in rights))
    of_topic = bits("Write", "Describe", "AlterConfigs", "DescribeConfigs")
    of_group = bits("Delete", "Describe")
    assert list(operations()) == [bits("Alter", "Describe"), of_topic, of_topic, of_group, of_group]


def test_a_new_topic_is_described_only_to_who_may_see_its_configs(super_user, user):
    prefix = unique_name()
    super_user.grant(acl("Create topic", prefix), acl("DescribeConfigs topic", f"{prefix}-open"))
    shape = {"num_partitions": 1, "replication_factor": 1}
    topics = [{"name": f"{prefix}-{it}", **shape} for it in ("closed", "open")]
    reply = user.call("CreateTopics", 7, topics=topics, timeout_ms=NEVER_MS)
    closed, shown = sorted(reply["topics"], key=lambda it: it["name"])
    assert not error_codes(reply)
    assert closed["topic_config_error_code"] == "TOPIC_AUTHORIZATION_FAILED"
    assert (closed["num_partitions"], closed["configs"]) == (-1, [])
    assert (shown["num_partitions"], bool(shown["configs"])) == (1, True)


def test_a_rule_applies_from_its_hosts(guarded_broker, super_user, user):
    topic = create_topic(guarded_broker)

    def is_described(*rules):
        super_user.grant(*(acl("Describe topic", topic, it, host=host) for it, host in rules))
        return not error_codes(user.call("Metadata", 12, topics=[{"name": topic}]))

    assert is_described((ALLOW, "127.0.0.1"))
    assert is_described((ALLOW, "127.0.0.0/8"), (DENY, "127.0.0.2"))
    assert not is_described((ALLOW, "127.0.0.2"), (ALLOW, "localhost"))
    assert not is_described((ALLOW, "*"), (DENY, "127.0.0.0/30"))


def test_filters_select_and_malformed_rules_fail_alone(super_user):
    own = {"principal_filter": f"User:{USER}"}
    literal, prefixed, wildcard, same, other = rules = [
        acl("Read topic", "orders", pattern=LITERAL),
        acl("Write topic", "ord"),
        acl("All topic", "*", DENY, LITERAL, host="10.0.0.1"),
        acl("Read topic", "orders"),
        acl("Read group", "orders", pattern=LITERAL),
    ]
    super_user.grant(*rules)
    orders = {"resource_type_filter": 2, "resource_name_filter": "orders"}
    for wanted, selected in [
        (orders, [literal, same]),
        (orders | {"pattern_type_filter": LITERAL}, [literal]),
        (orders | {"pattern_type_filter": MATCH}, [literal, prefixed, wildcard, same]),
        ({"pattern_type_filter": PREFIXED}, [prefixed, same]),
        ({"pattern_type_filter": MATCH}, rules),
        ({"operation": OPERATIONS["Read"]}, [literal, same, other]),
        ({"host_filter": "10.0.0.1"}, [wildcard]),
        ({"permission_type": DENY}, [wildcard]),
    ]:
        assert sorted(map(repr, super_user.acls(**own | wanted))) == sorted(map(repr, selected)), (
            wanted
        )

    faults = [
        {"resource_type": 4},
        {"resource_name": ""},
        {"principal": USER},
        {"host": ""},
        {"host": "10.0.0.0/33"},
    ]
    for fault in faults:
        results = super_user.call("CreateAcls", 3, creations=[literal | fault, literal])["results"]
        assert [it["error_code"] for it in results] == ["INVALID_REQUEST", "NONE"], fault

    filters = [EVERY_ACL | own | it for it in (orders, {"operation": OPERATIONS["Read"]})]
    results = super_user.call("DeleteAcls", 3, filters=filters)["filter_results"]
    assert [len(it["matching_acls"]) for it in results] == [2, 3]
    wait_for("the deletion", lambda: len(super_user.acls(**own)) == 2)


@pytest.mark.ottla_only
def test_a_fetch_session_is_its_owners(super_user, user):
    scene = Scene().create(super_user)
    session = super_user.call("Fetch", 12, **scene.fetch(), session_epoch=0)["session_id"]
    super_user.grant(acl("All topic", scene.prefix))
    borrowed = user.call("Fetch", 12, session_id=session, session_epoch=1)
    assert error_codes(borrowed) == {"FETCH_SESSION_ID_NOT_FOUND"}
    user.call("Fetch", 12, session_id=session, session_epoch=-1)
    assert scene.record in repr(super_user.call("Fetch", 12, session_id=session, session_epoch=1))
