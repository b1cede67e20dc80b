//! ListGroups: the groups that a broker coordinates.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ListGroups, key 16, versions 0..=5, flexible 3..);

messages! {
    struct Request {
        states_filter: Vec<String> [4..],
        types_filter: Vec<String> [5..],
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<Group>,
    }

    struct Group {
        group_id: String,
        protocol_type: String,
        group_state: String [4..],
        group_type: String [5..],
    }
}
