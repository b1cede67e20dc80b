//! ListOffsets: find an offset by time, or at an end of the log.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ListOffsets, key 2, versions 0..=11, flexible 6..);

messages! {
    struct Request {
        replica_id: i32,
        isolation_level: i8 [2..],
        topics: Vec<RequestTopic>,
        timeout_ms: i32 [10..],
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
        current_leader_epoch: i32 [4..] = -1,
        timestamp: i64,
        max_num_offsets: i32 [0] = 1,
    }

    struct Response {
        throttle_time_ms: i32 [2..],
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        old_style_offsets: Vec<i64> [0],
        timestamp: i64 [1..] = -1,
        offset: i64 [1..] = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
