//! DeleteRecords: move a partition's start forward.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DeleteRecords, key 21, versions 0..=2, flexible 2..);

messages! {
    struct Request {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
        offset: i64,
    }

    struct Response {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        low_watermark: i64,
        error_code: ErrorCode,
    }
}
