//! OffsetFetch: read the stored positions of one group or, from version 8, of several.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(OffsetFetch, key 9, versions 0..=10, flexible 6..);

messages! {
    struct Request {
        group_id: String [0..=7],
        topics: Option<Vec<RequestTopic>> [0..=7, null 2..],
        groups: Vec<RequestGroup> [8..],
        require_stable: bool [7..],
    }

    struct RequestTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partition_indexes: Vec<i32>,
    }

    struct RequestGroup {
        group_id: String,
        member_id: Option<String> [9..],
        member_epoch: i32 [9..] = -1,
        topics: Option<Vec<RequestTopic>>,
    }

    struct Response {
        throttle_time_ms: i32 [3..],
        topics: Vec<ResponseTopic> [0..=7],
        error_code: ErrorCode [2..=7],
        groups: Vec<ResponseGroup> [8..],
    }

    struct ResponseTopic {
        name: String [0..=9],
        topic_id: Uuid [10..],
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        committed_offset: i64 = -1,
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<String>,
        error_code: ErrorCode,
    }

    struct ResponseGroup {
        group_id: String,
        topics: Vec<ResponseTopic>,
        error_code: ErrorCode,
    }
}
