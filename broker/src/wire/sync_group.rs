//! SyncGroup: hand out and collect a generation's assignments.

use bytes::Bytes;

use super::ErrorCode;
use super::schema::{api, messages};

api!(SyncGroup, key 14, versions 0..=5, flexible 4..);

messages! {
    struct Request {
        group_id: String,
        generation_id: i32,
        member_id: String,
        group_instance_id: Option<String> [3..],
        protocol_type: Option<String> [5..],
        protocol_name: Option<String> [5..],
        assignments: Vec<Assignment>,
    }

    struct Assignment {
        member_id: String,
        assignment: Bytes,
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<String> [5..],
        protocol_name: Option<String> [5..],
        assignment: Bytes,
    }
}
