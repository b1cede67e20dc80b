//! OffsetCommit: store a group's positions.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(OffsetCommit, key 8, versions 0..=10, flexible 8..);

messages! {
    struct Request {
        group_id: String,
        generation_id_or_member_epoch: i32 [1..] = -1,
        member_id: String [1..],
        group_instance_id: Option<String> [7..],
        retention_time_ms: i64 [2..=4] = -1,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [6..] = -1,
        commit_timestamp: i64 [1] = -1,
        committed_metadata: Option<String>,
    }

    struct Response {
        throttle_time_ms: i32 [3..],
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
