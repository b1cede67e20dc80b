//! AlterConfigs: replace all of a resource's config overrides.

use super::ErrorCode;
use super::schema::{api, messages};

api!(AlterConfigs, key 33, versions 0..=2, flexible 2..);

messages! {
    struct Request {
        resources: Vec<RequestResource>,
        validate_only: bool,
    }

    struct RequestResource {
        resource_type: i8,
        resource_name: String,
        configs: Vec<Config>,
    }

    struct Config {
        name: String,
        value: Option<String>,
    }

    struct Response {
        throttle_time_ms: i32,
        responses: Vec<ResponseResource>,
    }

    struct ResponseResource {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: i8,
        resource_name: String,
    }
}
