//! DescribeAcls: list the rules that a filter selects.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeAcls, key 29, versions 0..=3, flexible 2..);

messages! {
    /// DeleteAcls has a list of these.
    struct Request {
        resource_type_filter: i8,
        resource_name_filter: Option<String>,
        pattern_type_filter: i8 [1..] = 3,
        principal_filter: Option<String>,
        host_filter: Option<String>,
        operation: i8,
        permission_type: i8,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        resources: Vec<ResponseResource>,
    }

    struct ResponseResource {
        resource_type: i8,
        resource_name: String,
        pattern_type: i8 [1..] = 3,
        acls: Vec<ResponseAcl>,
    }

    struct ResponseAcl {
        principal: String,
        host: String,
        operation: i8,
        permission_type: i8,
    }
}
