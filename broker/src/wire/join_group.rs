//! JoinGroup: enter a group and wait for its next generation.

use bytes::Bytes;

use super::ErrorCode;
use super::schema::{api, messages};

api!(JoinGroup, key 11, versions 0..=9, flexible 6..);

messages! {
    struct Request {
        group_id: String,
        session_timeout_ms: i32,
        rebalance_timeout_ms: i32 [1..] = -1,
        member_id: String,
        group_instance_id: Option<String> [5..],
        protocol_type: String,
        protocols: Vec<Protocol>,
        reason: Option<String> [8..],
    }

    struct Protocol {
        name: String,
        metadata: Bytes,
    }

    struct Response {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<String> [7..],
        protocol_name: Option<String> [0.., null 7..],
        leader: String,
        skip_assignment: bool [9..],
        member_id: String,
        members: Vec<Member>,
    }

    struct Member {
        member_id: String,
        group_instance_id: Option<String> [5..],
        metadata: Bytes,
    }
}
