//! OffsetForLeaderEpoch: where a leader epoch ends.

use super::ErrorCode;
use super::schema::{api, messages};

api!(OffsetForLeaderEpoch, key 23, versions 0..=4, flexible 4..);

messages! {
    struct Request {
        replica_id: i32 [3..] = -2,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        topic: String,
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition: i32,
        current_leader_epoch: i32 [2..] = -1,
        leader_epoch: i32,
    }

    struct Response {
        throttle_time_ms: i32 [2..],
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        topic: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32 [1..] = -1,
        end_offset: i64 = -1,
    }
}
