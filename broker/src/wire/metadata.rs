//! Metadata: the brokers, and who leads each partition.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(Metadata, key 3, versions 0..=13, flexible 9..);

messages! {
    struct Request {
        topics: Option<Vec<RequestTopic>> [0.., null 1..],
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    struct RequestTopic {
        topic_id: Uuid [10..],
        name: Option<String> [0.., null 10..],
    }

    struct Response {
        throttle_time_ms: i32 [3..],
        brokers: Vec<Broker>,
        cluster_id: Option<String> [2..],
        controller_id: i32 [1..] = -1,
        topics: Vec<ResponseTopic>,
        cluster_authorized_operations: i32 [8..=10] = i32::MIN,
        error_code: ErrorCode [13..],
    }

    struct Broker {
        node_id: i32,
        host: String,
        port: i32,
        rack: Option<String> [1..],
    }

    struct ResponseTopic {
        error_code: ErrorCode,
        name: Option<String> [0.., null 12..],
        topic_id: Uuid [10..],
        is_internal: bool [1..],
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 [8..] = i32::MIN,
    }

    struct ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 [7..] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [5..],
    }
}
