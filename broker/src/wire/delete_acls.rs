//! DeleteAcls: remove the rules that filters select.

use super::schema::{api, messages};
use super::{ErrorCode, describe_acls};

api!(DeleteAcls, key 31, versions 0..=3, flexible 2..);

messages! {
    struct Request {
        filters: Vec<describe_acls::Request>,
    }

    struct Response {
        throttle_time_ms: i32,
        filter_results: Vec<FilterResult>,
    }

    struct FilterResult {
        error_code: ErrorCode,
        error_message: Option<String>,
        matching_acls: Vec<MatchingAcl>,
    }

    struct MatchingAcl {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: i8,
        resource_name: String,
        pattern_type: i8 [1..] = 3,
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }
}
