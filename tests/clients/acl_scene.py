"""A broker that enforces ACLs, its two users on the wire, and things for them to ask about."""

import re
import time
from itertools import count
from uuid import UUID

from differential.batches import TRANSACTIONAL, Batch, Record
from differential.brokers import (
    KAFKA_FEATURES,
    KAFKA_SETTINGS,
    NEVER_MS,
    SETTINGS,
    BriefKafka,
    until,
)
from differential.codec import embedded
from differential.connection import Connection
from harness import Ottla
from harness.server import free_address

USER, PASSWORD = "alice", "wonderland"
PLAIN_LOGIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
GUARDED = SETTINGS | {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
        f'{PLAIN_LOGIN} user_{USER}="{PASSWORD}";'
    ),
    "group.consumer.heartbeat.interval.ms": 200,
    "group.consumer.min.heartbeat.interval.ms": 200,
}

# The protocol's numbers.
ANY, MATCH, LITERAL, PREFIXED = range(1, 5)
DENY, ALLOW = 2, 3
KINDS = {"topic": 2, "group": 3, "cluster": 4, "id": 5}
_OPERATIONS = """All Read Write Create Delete Alter Describe ClusterAction DescribeConfigs
    AlterConfigs IdempotentWrite"""
OPERATIONS = {name: code for code, name in enumerate(_OPERATIONS.split(), 2)}
EVERY_ACL = {
    "resource_type_filter": ANY,
    "resource_name_filter": None,
    "pattern_type_filter": ANY,
    "principal_filter": None,
    "host_filter": None,
    "operation": ANY,
    "permission_type": ANY,
}


class GuardedOttla(Ottla):
    """Its first port is the super user's, and `door` asks for a login."""

    def __init__(self, directory):
        super().__init__(directory, GUARDED)
        self.door = free_address()
        self.settings["listeners"] = f"PLAINTEXT://{self.address},SASL_PLAINTEXT://{self.door}"


class GuardedKafka(BriefKafka):
    def __init__(self, directory):
        protocols = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT"
        settings = GUARDED | KAFKA_SETTINGS | {"listener.security.protocol.map": protocols}
        super().__init__(directory, settings, KAFKA_FEATURES)
        self.door = free_address()
        listeners = f"\nlisteners=SASL_PLAINTEXT://{self.door},"
        self._config.write_text(self._config.read_text().replace("\nlisteners=", listeners))


def error_codes(reply):
    """All that it has, at any depth, but for NONE."""
    return set(re.findall(r"'(?:partition_)?error_code': '(\w+)'", repr(reply))) - {"NONE"}


def acl(right, name, permission=ALLOW, pattern=PREFIXED, principal=f"User:{USER}", host="*"):
    """`right` is an operation and a kind of resource, such as `Read topic`."""
    operation, kind = right.split()
    if kind == "cluster":
        name, pattern = "kafka-cluster", LITERAL
    resource = {"resource_type": KINDS[kind], "resource_name": name}
    entry = {"principal": principal, "host": host, "operation": OPERATIONS[operation]}
    return resource | {"resource_pattern_type": pattern} | entry | {"permission_type": permission}


class User(Connection):
    """Logs in whenever it connects."""

    def send(self, api, version, client_id, fields):
        if not self._socket and not api.startswith("Sasl"):
            assert not error_codes(self.call("SaslHandshake", 1, mechanism="PLAIN"))
            login = f"\0{USER}\0{PASSWORD}".encode()
            assert not error_codes(self.call("SaslAuthenticate", 1, auth_bytes=login))
        super().send(api, version, client_id, fields)


class SuperUser(Connection):
    def insist(self, api, version, **fields):
        """Kafka's broker learns of a topic, and loads a coordinator, only after a moment."""

        def succeeds():
            reply = self.call(api, version, **fields)
            return not error_codes(reply) and reply

        return until(f"{api} to succeed", succeeds)

    def acls(self, **wanted):
        resources = self.insist("DescribeAcls", 3, **EVERY_ACL | wanted)["resources"]
        return [
            {"resource_type": it["resource_type"], "resource_name": it["resource_name"]}
            | {"resource_pattern_type": it["pattern_type"], **entry}
            for it in resources
            for entry in it["acls"]
        ]

    def grant(self, *acls, principal=f"User:{USER}"):
        """Leaves the user these rules and no others."""
        own = {"principal_filter": principal}
        self.insist("DeleteAcls", 3, filters=[EVERY_ACL | own])
        until("the rules to go", lambda: not self.acls(**own))
        if acls:
            self.insist("CreateAcls", 3, creations=list(acls))
            until("the rules to arrive", lambda: len(self.acls(**own)) == len(acls))


def batch(value, producer=None):
    records = [Record(int(time.time() * 1000), None, value.encode(), [], 0)]
    if not producer:
        return Batch(records).write(-1)
    epoch = producer["producer_epoch"]
    transactional = Batch(records, flags=TRANSACTIONAL, producer_epoch=epoch, base_sequence=0)
    return transactional.write(producer["producer_id"])


class Scene:
    """One of each thing that a request can be about. Their names have a prefix of their own."""

    NAME = re.compile(r"scene\d+-\w+")
    _numbers = count(1)

    def __init__(self):
        self.number = next(self._numbers)
        self.prefix = prefix = f"scene{self.number}-"
        self.topic, self.missing = f"{prefix}topic", f"{prefix}missing"
        self.record, self.user = f"{prefix}record", f"{prefix}user"
        # Without members, with one that awaits its assignment, and under the consumer protocol.
        self.group, self.team, self.crowd = (prefix + it for it in ("group", "team", "crowd"))
        self.spare_groups = [f"{prefix}spare{it}" for it in range(4)]
        self.topic_id, self.member = UUID(int=1), {"member_id": "none", "generation_id": 1}
        # Between transactions, and in one that has written to partition 1.
        self.idle, self.busy = (
            {"transactional_id": prefix + it, "producer_id": 1, "producer_epoch": 0}
            for it in ("idle", "busy")
        )

    def create(self, super_user):
        topic = {"name": self.topic, "num_partitions": 2, "replication_factor": 1}
        created = super_user.insist("CreateTopics", 7, topics=[topic], timeout_ms=NEVER_MS)
        self.topic_id = created["topics"][0]["topic_id"]
        super_user.insist("Produce", 9, **self.produce(0, batch(self.record)))
        super_user.insist("OffsetCommit", 8, **self.commit(1))
        joined = super_user.insist("JoinGroup", 3, **self.join(self.team))
        self.member = {it: joined[it] for it in self.member}
        super_user.insist("ConsumerGroupHeartbeat", 1, **self.subscribe("first"))

        super_user.insist("FindCoordinator", 1, key_type=1)
        for producer in (self.idle, self.busy):
            name = {"transactional_id": producer["transactional_id"]}
            given = super_user.insist("InitProducerId", 2, **name, transaction_timeout_ms=900_000)
            producer |= {it: given[it] for it in ("producer_id", "producer_epoch")}
        super_user.insist("AddPartitionsToTxn", 3, **self.enlist(self.busy))
        super_user.insist("Produce", 9, **self.produce(1, batch(self.record, self.busy), self.busy))

        super_user.insist("AlterUserScramCredentials", 0, upsertions=[self.credential(4096)])
        super_user.insist("DescribeUserScramCredentials", 0, users=[{"name": self.user}])
        super_user.grant(self.acl("Read topic"), principal=f"User:{self.user}")
        return self

    def look(self, super_user):
        """All that a request could change."""
        names = [{"name": self.topic}, {"name": self.missing}]
        groups = [self.group, self.team, *self.spare_groups]
        ids = [it["transactional_id"] for it in (self.idle, self.busy)]
        both = {"name": self.topic, "partition_indexes": [0, 1]}
        configs = [
            {
                "resource_type": 2,
                "resource_name": self.topic,
                "configuration_keys": ["retention.ms"],
            },
            {"resource_type": 4, "resource_name": "", "configuration_keys": None},
        ]
        return [
            super_user.call("Metadata", 12, topics=names, allow_auto_topic_creation=False),
            *(super_user.call("ListOffsets", 1, **self.list_offsets(it)) for it in (-1, -2)),
            super_user.call("DescribeConfigs", 1, resources=configs),
            super_user.call("DescribeProducers", 0, topics=[both]),
            super_user.call("DescribeGroups", 5, groups=groups),
            super_user.call("ConsumerGroupDescribe", 1, group_ids=[self.crowd]),
            super_user.call(
                "OffsetFetch", 7, group_id=self.group, topics=[both], require_stable=True
            ),
            super_user.call("DescribeTransactions", 0, transactional_ids=ids),
            super_user.call("DescribeUserScramCredentials", 0, users=[{"name": self.user}]),
            super_user.acls(principal_filter=f"User:{self.user}"),
        ]

    # Requests, and parts of them.

    def named(self, **fields):
        return {"name": self.topic, "topic_id": self.topic_id, **fields}

    def produce(self, index, records, producer=None):
        topics = [self.named(partition_data=[{"index": index, "records": records}])]
        fields = {"acks": -1, "timeout_ms": NEVER_MS, "topic_data": topics}
        return fields | {"transactional_id": producer and producer["transactional_id"]}

    def fetch(self):
        partitions = [{"partition": 0, "partition_max_bytes": 1 << 20}]
        topic = {"topic": self.topic, "topic_id": self.topic_id, "partitions": partitions}
        return {"topics": [topic]}

    def list_offsets(self, timestamp):
        partitions = [{"partition_index": it, "timestamp": timestamp} for it in (0, 1)]
        return {"replica_id": -1, "topics": [{"name": self.topic, "partitions": partitions}]}

    def commit(self, offset):
        partition = {"committed_offset": offset, "committed_metadata": self.record}
        return {"group_id": self.group, "topics": [self.named(partitions=[partition])]}

    def join(self, group):
        subscription = embedded("ConsumerProtocolSubscription", 0, topics=[self.topic])
        protocols = [{"name": "range", "metadata": subscription}]
        times = {"session_timeout_ms": NEVER_MS, "rebalance_timeout_ms": NEVER_MS}
        return {"group_id": group, "protocol_type": "consumer", "protocols": protocols, **times}

    def subscribe(self, member):
        fields = {"group_id": self.crowd, "member_id": member, "rebalance_timeout_ms": NEVER_MS}
        return fields | {"subscribed_topic_names": [self.topic], "topic_partitions": []}

    def enlist(self, producer):
        fields = producer | {"topics": [{"name": self.topic, "partitions": [1]}]}
        return {f"v3_and_below_{name}": value for name, value in fields.items()}

    def credential(self, iterations):
        secret = {"salt": b"salt" * 4, "salted_password": b"x" * 32}
        return {"name": self.user, "mechanism": 1, "iterations": iterations, **secret}

    def acl(self, right):
        return acl(right, self.topic, principal=f"User:{self.user}")
