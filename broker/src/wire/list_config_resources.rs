//! ListConfigResources: the things that have configs.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ListConfigResources, key 74, versions 0..=1, flexible 0..);

messages! {
    struct Request {
        resource_types: Vec<i8> [1..],
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        config_resources: Vec<ResponseConfigResource>,
    }

    struct ResponseConfigResource {
        resource_name: String,
        resource_type: i8 [1..] = 16,
    }
}
