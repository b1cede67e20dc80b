//! IncrementalAlterConfigs: change single configs of a resource.

use super::ErrorCode;
use super::schema::{api, messages};

api!(IncrementalAlterConfigs, key 44, versions 0..=1, flexible 1..);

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
        config_operation: i8,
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
