//! AlterPartitionReassignments: move partitions to other brokers, or call that off.

use super::ErrorCode;
use super::schema::{api, messages};

api!(AlterPartitionReassignments, key 45, versions 0..=1, flexible 0..);

messages! {
    struct Request {
        timeout_ms: i32 = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
        /// `None` cancels the partition's reassignment.
        replicas: Option<Vec<i32>>,
    }

    struct Response {
        throttle_time_ms: i32,
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode,
        error_message: Option<String>,
        responses: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
