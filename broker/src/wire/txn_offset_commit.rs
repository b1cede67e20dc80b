//! TxnOffsetCommit: store a group's positions as part of a transaction.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(TxnOffsetCommit, key 28, versions 0..=6, flexible 3..);

messages! {
    struct Request {
        transactional_id: String,
        group_id: String,
        producer_id: i64,
        producer_epoch: i16,
        generation_id_or_member_epoch: i32 [3..] = -1,
        member_id: String [3..],
        group_instance_id: Option<String> [3..],
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition_index: i32,
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<String>,
    }

    struct Response {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String [0..=5],
        topic_id: Uuid [6..],
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
