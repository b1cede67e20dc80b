//! CreateAcls: add rules.

use super::ErrorCode;
use super::schema::{api, messages};

api!(CreateAcls, key 30, versions 0..=3, flexible 2..);

messages! {
    struct Request {
        creations: Vec<Creation>,
    }

    struct Creation {
        resource_type: i8,
        resource_name: String,
        resource_pattern_type: i8 [1..] = 3,
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<CreationResult>,
    }

    struct CreationResult {
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
