"""Where Ottla's replies differ from Kafka's on purpose.

Each entry is named by the opening words of its row in `docs/compatibility.md`, which gives the
reason. It names the fields that it applies to, as `API:path`, and tests their values.
"""

import re
from decimal import Decimal
from io import BytesIO
from unittest.mock import ANY

from differential.codec import message
from differential.compare import ABSENT, Difference, mismatches

PRODUCED = "Produce:responses.partition_responses"
FETCHED = "Fetch:responses.partitions"
CONFIGS = "DescribeConfigs:results.configs"
ENDS = [f"{FETCHED}.{it}" for it in ("high_watermark", "last_stable_offset", "log_start_offset")]


def exactly(row, values):
    """`values` has Kafka's and Ottla's, by place."""
    return Difference(row, tuple(values), lambda it: (it.kafka, it.ottla) == values[it.place])


# This excuses no field: Kafka is asked again, and its second reply is compared.
ASK_AGAIN = exactly("InitProducerId waits", {})

# These may show in any sequence.
DIFFERENCES = [ASK_AGAIN]


def difference(row, *places):
    return lambda fits: DIFFERENCES.append(Difference(row, places, fits))


@difference("Error messages and the documentation", "*:*error_message", f"{CONFIGS}.documentation")
def wording(it):
    if it.field.endswith("documentation"):
        return bool(it.kafka and it.ottla)
    if it.in_ottla["error_code"] != "NONE":
        return bool(it.ottla)
    return it.ottla is None and (it.kafka in ("", "NONE") or it.in_kafka["error_code"] != "NONE")


@difference("ApiVersions lists", "ApiVersions:api_keys*", "ApiVersions:*_features*")
def apis_and_features(it):
    if it.field == "api_keys.min_version":
        return it.ottla < it.kafka
    if it.field == "finalized_features_epoch":
        return it.ottla != ABSENT
    if it.items in ((("group.version",),), (("transaction.version",),)):
        return it.field.startswith("supported_features") and it.ottla != ABSENT
    return it.ottla == ABSENT and bool(it.items)


@difference(
    "Committed offsets and the state",
    "Metadata:topics",
    "DescribeLogDirs:results.topics",
    "DescribeTransactions:transaction_states.topics",
    "ElectLeaders:replica_election_results",
    "ListConfigResources:config_resources",
)
def internal_topic(it):
    return it.ottla == ABSENT and it.items[-1][-1] in ("__consumer_offsets", "__transaction_state")


@difference("An unknown codec", f"{PRODUCED}.error_code", "Incremental*:responses.error_code")
def server_error(it):
    return it.kafka == "UNKNOWN_SERVER_ERROR" and it.ottla in ("INVALID_RECORD", "INVALID_REQUEST")


@difference("Beside an error code", f"{PRODUCED}.log_start_offset", "JoinGroup:member_id")
def beside_an_error(it):
    return it.in_kafka["error_code"] != "NONE" and it.kafka in (-1, "")


@difference("What a request names twice", "ListOffsets:topics.partitions", "Incremental*:responses")
def repeated_refusal(it):
    answer = it.ottla if it.kafka == ABSENT else it.kafka
    return it.items[-1][-1] == "again" and answer["error_code"] == "INVALID_REQUEST"


@difference(
    "A topic that Metadata creates",
    *(f"Metadata:topics.{it}" for it in ("error_code", "topic_id", "partitions")),
)
def created_by_asking(it):
    may_create = it.request.version < 4 or it.request.fields.get("allow_auto_topic_creation")
    is_unknown = it.in_kafka["error_code"] == "UNKNOWN_TOPIC_OR_PARTITION"
    is_settled = it.in_ottla["error_code"] in ("NONE", "INVALID_TOPIC_EXCEPTION")
    return may_create and is_unknown and is_settled


@difference("Topics have further configs", "CreateTopics:topics.configs", CONFIGS)
def config_of_our_own(it):
    own = r"durability|compression\.allowed\.types|(policy|confluent)\..*"
    return it.kafka == ABSENT and re.fullmatch(own, it.items[-1][0])


@difference("A config's value", "CreateTopics:topics.configs.value", f"{CONFIGS}*.value")
def spelling(it):
    def meaning(text):
        items = dict.fromkeys(item.strip().lower() for item in text.split(","))
        return [Decimal(x) if re.fullmatch(r"[-+]?[\d.]+(e-?\d+)?", x) else x for x in items]

    return None not in (it.kafka, it.ottla) and meaning(it.kafka) == meaning(it.ottla)


@difference("A config's default", f"{CONFIGS}.value", f"{CONFIGS}.synonyms*")
def default(it):
    source = 5
    if it.field == "results.configs.synonyms":
        return it.kafka == ABSENT and it.ottla["source"] == source
    if it.field == "results.configs.value":
        return it.kafka is None and it.in_ottla["config_source"] == source
    return it.in_kafka["name"].endswith(".hours") and it.in_ottla["source"] == source


@difference("A broker describes", CONFIGS)
def second_name(it):
    return it.ottla == ABSENT and it.items[-1] == ("log.retention.hours",)


@difference("A refused batch", f"{PRODUCED}.record_errors")
def records_at_fault(it):
    return it.in_ottla["error_code"] != "NONE" and it.ottla == ABSENT


@difference("The reply to a retried batch", f"{PRODUCED}.log_append_time_ms")
def time_of_a_retry(it):
    """A time from the broker's clock would have an alias, and not be a number."""
    return it.ottla == -1 and it.in_kafka["error_code"] == "NONE" and isinstance(it.kafka, int)


@difference("A fetch ends", f"{FETCHED}.records")
def fragment(it):
    return it.ottla == ABSENT and "fragment" in it.kafka


@difference("A fetch lists only", f"{FETCHED}.aborted_transactions")
def aborted_beyond_the_records(it):
    if not (batches := it.in_ottla["records"]):
        return it.ottla in (None, [], ABSENT)
    last_offset = batches[-1]["base_offset"] + batches[-1]["last_offset_delta"]
    return it.ottla == ABSENT and it.kafka["first_offset"] > last_offset


@difference("In a fetch session", f"{FETCHED}.error_code")
def gone_from_a_session(it):
    is_incremental = it.request.fields.get("session_epoch", 0) > 0
    is_gone = it.kafka in ("UNKNOWN_TOPIC_OR_PARTITION", "INCONSISTENT_TOPIC_ID")
    return is_incremental and is_gone and it.ottla == "UNKNOWN_TOPIC_ID"


@difference(
    "A consumer that the leader leaves out",
    "SyncGroup:assignment",
    "DescribeGroups:groups.members.member_assignment",
)
def empty_assignment(it):
    return (it.kafka, it.ottla) == (b"", b"\0\0\0\0\0\0\xff\xff\xff\xff")


@difference("A classic member of a consumer group", "SyncGroup:assignment")
def assignment_version(it):
    if not (it.kafka and it.ottla.startswith(b"\0\0")):
        return False
    layout = message("ConsumerProtocolAssignment", 0)
    kafka, ottla = (layout.read(BytesIO(data[2:])) for data in (it.kafka, it.ottla))
    return not any(mismatches(it.request, kafka, ottla))


@difference("A member that has missed a reply", "ConsumerGroupHeartbeat:assignment")
def assignment_again(it):
    return it.kafka is None and 0 < it.request.fields["member_epoch"] < it.in_ottla["member_epoch"]


@difference("A ConsumerGroupHeartbeat with an epoch", "ConsumerGroupHeartbeat:error_code")
def heartbeat_to_a_classic_group(it):
    is_classic = "is not a consumer group" in (it.in_kafka["error_message"] or "")
    return is_classic and (it.kafka, it.ottla) == ("GROUP_ID_NOT_FOUND", "UNKNOWN_MEMBER_ID")


def refused(code):
    """Kafka takes the batch, at offset 0, and Ottla does not."""
    return {f"{PRODUCED}.error_code": ("NONE", code), f"{PRODUCED}.base_offset": (0, -1)}


# These may show only in the scene of that name in `sequences/departures.py`.
STAGED = {
    "first_sequence": exactly(
        "A partition that has never held a record", refused("OUT_OF_ORDER_SEQUENCE_NUMBER")
    ),
    "stray_offset": exactly("Records whose offsets", refused("INVALID_RECORD")),
    "retry_after_abort": exactly(
        "A batch that repeats the sequence", refused("OUT_OF_ORDER_SEQUENCE_NUMBER")
    ),
    "retry_after_commit": exactly(
        "A late retry",
        {
            f"{PRODUCED}.error_code": ("OUT_OF_ORDER_SEQUENCE_NUMBER", "NONE"),
            f"{PRODUCED}.base_offset": (-1, 2),
        },
    ),
    "old_fetch_of_zstd": exactly(
        "Fetch before version 10",
        {
            f"{FETCHED}.error_code": ("NONE", "UNSUPPORTED_COMPRESSION_TYPE"),
            **dict.fromkeys(ENDS, (0, -1)),
        },
    ),
    "last_fetched_epoch": exactly(
        "Every fetch is a consumer's",
        {f"{FETCHED}.error_code": ("OFFSET_OUT_OF_RANGE", "NONE"), **dict.fromkeys(ENDS, (-1, 0))},
    ),
    "session_on_a_new_connection": exactly(
        "On a new connection", {"Fetch:responses": (ABSENT, ANY)}
    ),
    "mixed_metadata": exactly(
        "Metadata finds each topic",
        {
            "Metadata:brokers": (ABSENT, ANY),
            "Metadata:cluster_id": (None, ANY),
            "Metadata:controller_id": (-1, 1),
            "Metadata:topics": (ABSENT, ANY),
            "Metadata:topics.error_code": ("INVALID_REQUEST", "NONE"),
            "Metadata:topics.partitions": (ABSENT, ANY),
        },
    ),
    "colliding_names": exactly(
        "Of two topics", {"CreateTopics:topics.error_code": ("NONE", "INVALID_TOPIC_EXCEPTION")}
    ),
    "repeated_partition": exactly(
        "A partition that one AlterPartitionReassignments",
        {
            "AlterPartitionReassignments:responses.partitions.error_code": (
                "NONE",
                "INVALID_REQUEST",
            )
        },
    ),
    "value_in_capitals": exactly(
        "A config's value", {"AlterConfigs:responses.error_code": ("INVALID_CONFIG", "NONE")}
    ),
    "unknown_broker_config": exactly(
        "An unknown broker config",
        {"AlterConfigs:responses.error_code": ("NONE", "INVALID_REQUEST")},
    ),
    "no_retention_at_all": exactly(
        "A broker-wide config takes",
        {"AlterConfigs:responses.error_code": ("INVALID_REQUEST", "NONE")},
    ),
    "append_to_the_brokers_list": exactly(
        "`APPEND` and `SUBTRACT`",
        {"DescribeConfigs:results.configs.value": ("delete,compact", "compact")},
    ),
    "stored_record_too_large": exactly(
        "`max.decompressed.message.bytes`",
        {
            "ListOffsets:topics.partitions.error_code": ("INVALID_RECORD", "NONE"),
            "ListOffsets:topics.partitions.offset": (-1, 0),
            "ListOffsets:topics.partitions.timestamp": (-1, ANY),
            "ListOffsets:topics.partitions.leader_epoch": (-1, 0),
        },
    ),
    "newest_record_deleted": exactly(
        "ListOffsets -3",
        {
            "ListOffsets:topics.partitions.offset": (0, 1),
            "ListOffsets:topics.partitions.timestamp": (ANY, ANY),
        },
    ),
    "refused_join": exactly(
        "A join or a commit that is refused",
        {"DescribeGroups:groups.group_state": ("Empty", "Dead")},
    ),
    "early_leave": exactly(
        "A member that leaves before", {"Heartbeat:error_code": ("REBALANCE_IN_PROGRESS", "NONE")}
    ),
    "bump_of_a_wrong_epoch": exactly(
        "InitProducerId with a stale epoch", {"EndTxn:error_code": ("PRODUCER_FENCED", "NONE")}
    ),
    "commit_for_another_group": exactly(
        "TxnOffsetCommit is always checked",
        {"TxnOffsetCommit:topics.partitions.error_code": ("NONE", "INVALID_TXN_STATE")},
    ),
    "pattern": exactly(
        "A consumer group's targets",
        {
            "ConsumerGroupHeartbeat:member_epoch": (1, 2),
            "ConsumerGroupHeartbeat:assignment.topic_partitions": (ABSENT, ANY),
        },
    ),
    "classic_heartbeat_after_growth": exactly(
        "A consumer group's targets", {"Heartbeat:error_code": ("NONE", "REBALANCE_IN_PROGRESS")}
    ),
    "repeated_static_join": exactly(
        "A static member may repeat",
        {
            "ConsumerGroupHeartbeat:error_code": ("UNRELEASED_INSTANCE_ID", "NONE"),
            "ConsumerGroupHeartbeat:member_id": (None, ANY),
            "ConsumerGroupHeartbeat:member_epoch": (0, ANY),
            "ConsumerGroupHeartbeat:heartbeat_interval_ms": (0, ANY),
            "ConsumerGroupHeartbeat:assignment": (None, ANY),
        },
    ),
    "join_without_assignor": exactly(
        "A member that joins", {"ConsumerGroupHeartbeat:member_epoch": (2, 3)}
    ),
    "subscription_of_a_newcomer": exactly(
        "OffsetDelete",
        {"OffsetDelete:topics.partitions.error_code": ("NONE", "GROUP_SUBSCRIBED_TO_TOPIC")},
    ),
    "last_consumer_leaves": exactly(
        "A consumer group becomes classic",
        {
            "ListGroups:groups.group_type": ("classic", "consumer"),
            "ListGroups:groups.group_state": ("PreparingRebalance", "Assigning"),
        },
    ),
    "abort_by_force": exactly(
        "WriteTxnMarkers", {"EndTxn:error_code": ("NONE", "PRODUCER_FENCED")}
    ),
    "topic_deleted_in_transaction": exactly(
        "A topic that is deleted", {"DescribeTransactions:transaction_states.topics": (ANY, ABSENT)}
    ),
}
