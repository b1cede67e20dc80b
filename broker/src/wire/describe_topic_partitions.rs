//! DescribeTopicPartitions: what Metadata says of topics, a page at a time (KIP-966).

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeTopicPartitions, key 75, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        /// Empty for all.
        topics: Vec<RequestTopic>,
        response_partition_limit: i32 = 2000,
        cursor: Option<Box<Cursor>>,
    }

    struct RequestTopic {
        name: String,
    }

    /// The first partition of a page.
    struct Cursor {
        topic_name: String,
        partition_index: i32,
    }

    struct Response {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
        next_cursor: Option<Box<Cursor>>,
    }

    struct ResponseTopic {
        error_code: ErrorCode,
        name: Option<String>,
        topic_id: Uuid,
        is_internal: bool,
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 = i32::MIN,
    }

    struct ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
        offline_replicas: Vec<i32>,
    }
}
