//! OffsetDelete: forget some of a group's positions.

use super::ErrorCode;
use super::schema::{api, messages};

api!(OffsetDelete, key 47, versions 0..=0, flexible 32767..);

messages! {
    struct Request {
        group_id: String,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
    }

    struct Response {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
