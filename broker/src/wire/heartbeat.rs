//! Heartbeat: stay in a group, and learn of a rebalance.

use super::ErrorCode;
use super::schema::{api, messages};

api!(Heartbeat, key 12, versions 0..=4, flexible 4..);

messages! {
    struct Request {
        group_id: String,
        generation_id: i32,
        member_id: String,
        group_instance_id: Option<String> [3..],
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
