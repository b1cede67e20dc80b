//! LeaveGroup: remove members from a group.

use super::ErrorCode;
use super::schema::{api, messages};

api!(LeaveGroup, key 13, versions 0..=5, flexible 4..);

messages! {
    struct Request {
        group_id: String,
        member_id: String [0..=2],
        members: Vec<RequestMember> [3..],
    }

    struct RequestMember {
        member_id: String,
        group_instance_id: Option<String>,
        reason: Option<String> [5..],
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<ResponseMember> [3..],
    }

    struct ResponseMember {
        member_id: String,
        group_instance_id: Option<String>,
        error_code: ErrorCode,
    }
}
