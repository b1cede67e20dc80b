"""What each API needs, as requests about a scene. The table in docs/acls.md says the same."""

from collections.abc import Callable
from dataclasses import dataclass

from acl_scene import EVERY_ACL, Scene, batch
from differential.brokers import NEVER_MS

TOPIC, BROKER = 2, 4
PATIENT = {"timeout_ms": NEVER_MS}


@dataclass
class Case:
    """`needs` has rights such as `Read topic`, between commas and in the order of the checks.

    `|` gives a choice. Without a right that ends in `?`, the reply only leaves out what `shows`
    names; without any other, it has the error for that kind of resource, or else `refusal`.
    """

    api: str
    needs: str
    # Of the scene and the version.
    request: Callable[[Scene, int], dict]
    # Whether it changes the scene if it is served.
    changes: bool = False
    # An attribute of the scene, whose value is in the reply if the request is served.
    shows: str | None = None
    versions: range = range(100)
    refusal: str | None = None

    def choices(self):
        return [need.rstrip("?").split(" | ") for need in self.needs.split(", ") if need]

    def errors(self):
        """For each need, the codes in a reply to a user who lacks it."""

        def errors(need):
            kind = need.split()[1].upper().replace("ID", "TRANSACTIONAL_ID")
            return set() if "?" in need else {self.refusal or f"{kind}_AUTHORIZATION_FAILED"}

        return [errors(need) for need in self.needs.split(", ") if need]


def since(version):
    return range(version, 100)


def partitions(scene, name, field, item=0):
    return [{name: scene.topic, field: [item]}]


def offsets(scene, version, is_about_all=False):
    wanted = {"name": scene.topic, "partition_indexes": [0]}
    if version < 8:
        return {"group_id": scene.group, "topics": None if is_about_all else [wanted]}
    topics = None if is_about_all else [scene.named(**wanted)]
    return {"groups": [{"group_id": scene.group, "topics": topics}]}


def configs(scene, kind, **fields):
    name = scene.topic if kind == TOPIC else ""
    return {"resources": [{"resource_type": kind, "resource_name": name, **fields}]}


def retention(scene, kind):
    name = "retention.ms" if kind == TOPIC else "log.retention.ms"
    return configs(scene, kind, configs=[{"name": name, "value": str(10**12 + scene.number)}])


def coordinator(key, key_type):
    return {"key": key, "coordinator_keys": [key], "key_type": key_type}


def join(scene, version):
    """Each is alone in its group, so that none has to wait."""
    group = scene.spare_groups[version] if version < 4 else scene.group
    return scene.join(group) | {"group_instance_id": "only"}


def new_topics(scene):
    shape = {"num_partitions": 1, "replication_factor": 1}
    return {"topics": [{"name": it, **shape} for it in (scene.topic, scene.missing)], **PATIENT}


def abort(scene):
    producer = {it: scene.busy[it] for it in ("producer_id", "producer_epoch")}
    return {"markers": [producer | {"topics": partitions(scene, "name", "partition_indexes", 1)}]}


RECORDS = [
    Case("Produce", "Write topic", lambda s, _: s.produce(0, batch("new")), changes=True),
    Case(
        "Produce",
        "Write topic",
        lambda s, _: s.produce(0, batch("new")) | {"acks": 0},
        changes=True,
        versions=since(3),
        refusal="CONNECTION_CLOSED",
    ),
    Case(
        "Produce",
        "Write id, Write topic",
        lambda s, _: s.produce(0, batch("new", s.idle), s.idle),
        changes=True,
        versions=since(3),
    ),
    Case("Fetch", "Read topic", lambda s, _: s.fetch(), shows="record"),
    Case(
        "Fetch",
        "ClusterAction cluster",
        lambda s, _: s.fetch() | {"replica_id": 2},
        versions=range(15),
        refusal="TOPIC_AUTHORIZATION_FAILED",
    ),
    Case("ListOffsets", "Describe topic", lambda s, _: s.list_offsets(-1)),
    Case(
        "OffsetForLeaderEpoch",
        "Describe topic | ClusterAction cluster",
        lambda s, _: {"topics": partitions(s, "topic", "partitions", {})},
    ),
    Case(
        "DeleteRecords",
        "Delete topic",
        lambda s, _: {"topics": partitions(s, "name", "partitions", {"offset": 1}), **PATIENT},
        changes=True,
    ),
    Case(
        "DescribeProducers",
        "Read topic",
        lambda s, _: {"topics": partitions(s, "name", "partition_indexes", 1)},
    ),
]

TOPICS = [
    Case("Metadata", "Describe topic", lambda s, _: {"topics": [{"name": s.topic}]}),
    Case(
        "Metadata",
        "Describe topic",
        lambda s, _: {"topics": [{"name": None, "topic_id": s.topic_id}]},
        shows="topic",
        versions=since(12),
    ),
    Case("Metadata", "Describe topic?", lambda _, v: {"topics": None if v else []}, shows="topic"),
    Case(
        "Metadata",
        "Describe topic, Create topic | Create cluster",
        lambda s, _: {"topics": [{"name": s.missing}]},
        changes=True,
    ),
    Case("DescribeTopicPartitions", "Describe topic", lambda s, _: {"topics": [{"name": s.topic}]}),
    Case("DescribeTopicPartitions", "Describe topic?", lambda *_: {}, shows="topic"),
    Case("CreateTopics", "Create topic | Create cluster", lambda s, _: new_topics(s), changes=True),
    Case(
        "DeleteTopics",
        "Delete topic | Delete cluster",
        lambda s, _: {"topic_names": [s.topic], "topics": [{"name": s.topic}], **PATIENT},
        changes=True,
    ),
    Case(
        "DeleteTopics",
        "Delete topic | Delete cluster",
        lambda s, _: {"topics": [{"name": None, "topic_id": s.topic_id}], **PATIENT},
        changes=True,
        versions=since(6),
    ),
    Case(
        "CreatePartitions",
        "Alter topic",
        lambda s, _: {"topics": [{"name": s.topic, "count": 3, "assignments": None}], **PATIENT},
        changes=True,
    ),
    Case("DescribeConfigs", "DescribeConfigs topic", lambda s, _: configs(s, TOPIC)),
    Case("DescribeConfigs", "DescribeConfigs cluster", lambda s, _: configs(s, BROKER)),
    *(
        Case(api, f"AlterConfigs {noun}", lambda s, _, it=kind: retention(s, it), changes=True)
        for api in ("AlterConfigs", "IncrementalAlterConfigs")
        for noun, kind in (("topic", TOPIC), ("cluster", BROKER))
    ),
]

GROUPS = [
    Case("FindCoordinator", "Describe group", lambda s, _: coordinator(s.group, 0)),
    Case("JoinGroup", "Read group", join, changes=True),
    Case(
        "SyncGroup",
        "Read group",
        lambda s, _: (
            {"group_id": s.team, "protocol_type": "consumer", "protocol_name": "range"} | s.member
        ),
        changes=True,
    ),
    Case("Heartbeat", "Read group", lambda s, _: {"group_id": s.team, **s.member}),
    Case(
        "LeaveGroup",
        "Read group",
        lambda s, _: (
            {"group_id": s.team, "member_id": s.member["member_id"]}
            | {"members": [{"member_id": s.member["member_id"]}]}
        ),
        changes=True,
    ),
    Case(
        "ConsumerGroupHeartbeat",
        "Read group, Describe topic",
        lambda s, _: s.subscribe("second"),
        changes=True,
    ),
    Case("OffsetCommit", "Read group, Read topic", lambda s, _: s.commit(0), changes=True),
    Case("OffsetFetch", "Describe group, Describe topic", offsets, shows="record"),
    Case(
        "OffsetFetch",
        "Describe group, Describe topic?",
        lambda s, v: offsets(s, v, is_about_all=True),
        shows="record",
        versions=since(2),
    ),
    Case(
        "OffsetDelete",
        "Delete group, Read topic",
        lambda s, _: {"group_id": s.group, "topics": partitions(s, "name", "partitions", {})},
        changes=True,
    ),
    Case("DescribeGroups", "Describe group", lambda s, _: {"groups": [s.team]}),
    Case(
        "ConsumerGroupDescribe",
        "Describe group, Describe topic",
        lambda s, _: {"group_ids": [s.crowd]},
        shows="topic",
    ),
    Case("ListGroups", "Describe group | Describe cluster?", lambda *_: {}, shows="team"),
    Case("DeleteGroups", "Delete group", lambda s, _: {"groups_names": [s.group]}, changes=True),
]

TRANSACTIONS = [
    Case(
        "FindCoordinator",
        "Describe id",
        lambda s, _: coordinator(s.idle["transactional_id"], 1),
        versions=since(1),
    ),
    Case(
        "InitProducerId",
        "IdempotentWrite cluster | Write topic",
        lambda *_: {"transactional_id": None},
    ),
    Case(
        "InitProducerId",
        "Write id",
        lambda s, _: s.idle | {"transaction_timeout_ms": 1000},
        changes=True,
    ),
    Case(
        "AddPartitionsToTxn",
        "Write id, Write topic",
        lambda s, _: s.enlist(s.idle),
        changes=True,
        versions=range(4),
    ),
    Case(
        "AddPartitionsToTxn",
        "ClusterAction cluster",
        lambda s, _: {"transactions": [s.idle | {"topics": partitions(s, "name", "partitions")}]},
        changes=True,
        versions=since(4),
    ),
    Case(
        "AddOffsetsToTxn",
        "Write id, Read group",
        lambda s, _: s.idle | {"group_id": s.group},
        changes=True,
    ),
    Case(
        "TxnOffsetCommit",
        "Write id, Read group, Read topic",
        lambda s, _: s.idle | s.commit(0),
        changes=True,
    ),
    Case("EndTxn", "Write id", lambda s, _: s.busy, changes=True),
    Case(
        "WriteTxnMarkers",
        "Alter cluster | ClusterAction cluster",
        lambda s, _: abort(s),
        changes=True,
    ),
    Case(
        "DescribeTransactions",
        "Describe id, Describe topic?",
        lambda s, _: {"transactional_ids": [s.busy["transactional_id"]]},
        shows="topic",
    ),
    Case("ListTransactions", "Describe id?", lambda *_: {}, shows="prefix"),
]

CLUSTER = [
    Case(
        "ApiVersions", "", lambda *_: {"client_software_name": "a", "client_software_version": "1"}
    ),
    Case("DescribeCluster", "", lambda *_: {}),
    Case("SaslHandshake", "", lambda *_: {"mechanism": "PLAIN"}, refusal="ILLEGAL_SASL_STATE"),
    Case("SaslAuthenticate", "", lambda *_: {}, refusal="ILLEGAL_SASL_STATE"),
    *(
        Case(
            "DescribeLogDirs",
            needs,
            lambda s, _: {"topics": partitions(s, "topic", "partitions")},
            shows="topic",
            versions=versions,
        )
        for needs, versions in (("Describe cluster?", range(3)), ("Describe cluster", since(3)))
    ),
    Case(
        "AlterReplicaLogDirs",
        "Alter cluster",
        lambda s, _: {"dirs": [{"path": "/none", "topics": partitions(s, "name", "partitions")}]},
    ),
    Case(
        "AlterPartitionReassignments",
        "Alter cluster",
        lambda s, _: {"topics": partitions(s, "name", "partitions", {"replicas": [1]})},
    ),
    Case("ListPartitionReassignments", "Describe cluster", lambda *_: {"topics": None}),
    Case(
        "ElectLeaders",
        "Alter cluster",
        lambda s, _: {"topic_partitions": partitions(s, "topic", "partitions")},
    ),
    Case(
        "ElectLeaders",
        "Alter cluster",
        lambda *_: {"topic_partitions": None},
        versions=since(1),
    ),
    Case("ListConfigResources", "DescribeConfigs cluster", lambda *_: {"resource_types": [TOPIC]}),
    Case("DescribeClientQuotas", "DescribeConfigs cluster", lambda *_: {}),
    Case(
        "DescribeUserScramCredentials", "Describe cluster", lambda *_: {"users": []}, shows="user"
    ),
    Case(
        "AlterUserScramCredentials",
        "Alter cluster",
        lambda s, _: {"upsertions": [s.credential(8192)]},
        changes=True,
    ),
    Case(
        "DescribeAcls",
        "Describe cluster",
        lambda s, _: EVERY_ACL | {"principal_filter": f"User:{s.user}"},
        shows="topic",
        versions=since(1),
    ),
    Case("DescribeAcls", "Describe cluster", lambda *_: EVERY_ACL, versions=range(1)),
    Case(
        "CreateAcls",
        "Alter cluster",
        lambda s, _: {"creations": [s.acl("All topic")]},
        changes=True,
    ),
    Case(
        "DeleteAcls",
        "Alter cluster",
        lambda s, _: {"filters": [EVERY_ACL | {"principal_filter": f"User:{s.user}"}]},
        changes=True,
    ),
]

CASES = RECORDS + TOPICS + GROUPS + TRANSACTIONS + CLUSTER
