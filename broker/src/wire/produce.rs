//! Produce: append record batches.

use bytes::Bytes;
use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(Produce, key 0, versions 0..=13, flexible 9..);

messages! {
    struct Request {
        transactional_id: Option<String> [3..],
        acks: i16,
        timeout_ms: i32,
        topic_data: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String [0..=12],
        topic_id: Uuid [13..],
        partition_data: Vec<RequestPartition>,
    }

    struct RequestPartition {
        index: i32,
        records: Option<Bytes>,
    }

    struct Response {
        responses: Vec<ResponseTopic>,
        throttle_time_ms: i32 [1..],
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    struct ResponseTopic {
        name: String [0..=12],
        topic_id: Uuid [13..],
        partition_responses: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        index: i32,
        error_code: ErrorCode,
        base_offset: i64 = -1,
        log_append_time_ms: i64 [2..] = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        error_message: Option<String> [8..],
        current_leader: CurrentLeader [10.., tag 0],
    }

    struct RecordError {
        batch_index: i32,
        batch_index_error_message: Option<String>,
    }

    struct CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    struct NodeEndpoint {
        node_id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
