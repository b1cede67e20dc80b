//! DeleteGroups: forget empty groups and their offsets.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DeleteGroups, key 42, versions 0..=3, flexible 2..);

messages! {
    struct Request {
        groups_names: Vec<String>,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<ResponseGroup>,
    }

    struct ResponseGroup {
        group_id: String,
        error_code: ErrorCode,
        error_message: Option<String> [3..],
    }
}
