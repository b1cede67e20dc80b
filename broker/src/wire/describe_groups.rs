//! DescribeGroups: the state and members of groups.

use bytes::Bytes;

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeGroups, key 15, versions 0..=6, flexible 5..);

messages! {
    struct Request {
        groups: Vec<String>,
        include_authorized_operations: bool [3..],
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        groups: Vec<Group>,
    }

    struct Group {
        error_code: ErrorCode,
        error_message: Option<String> [6..],
        group_id: String,
        group_state: String,
        protocol_type: String,
        protocol_data: String,
        members: Vec<Member>,
        authorized_operations: i32 [3..] = i32::MIN,
    }

    struct Member {
        member_id: String,
        group_instance_id: Option<String> [4..],
        client_id: String,
        client_host: String,
        member_metadata: Bytes,
        member_assignment: Bytes,
    }
}
