//! ListPartitionReassignments: the partitions that are on the move.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ListPartitionReassignments, key 46, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        timeout_ms: i32 = 60_000,
        /// `None` for all.
        topics: Option<Vec<RequestTopic>>,
    }

    struct RequestTopic {
        name: String,
        partition_indexes: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
