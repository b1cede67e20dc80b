//! DescribeConfigs: read the configs of topics and brokers.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeConfigs, key 32, versions 0..=4, flexible 4..);

messages! {
    struct Request {
        resources: Vec<RequestResource>,
        include_synonyms: bool [1..],
        include_documentation: bool [3..],
    }

    struct RequestResource {
        resource_type: i8,
        resource_name: String,
        configuration_keys: Option<Vec<String>>,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<ResponseResource>,
    }

    struct ResponseResource {
        error_code: ErrorCode,
        error_message: Option<String>,
        resource_type: i8,
        resource_name: String,
        configs: Vec<Config>,
    }

    struct Config {
        name: String,
        value: Option<String>,
        read_only: bool,
        is_default: bool [0],
        config_source: i8 [1..] = -1,
        is_sensitive: bool,
        synonyms: Vec<Synonym> [1..],
        config_type: i8 [3..],
        documentation: Option<String> [3..],
    }

    struct Synonym {
        name: String,
        value: Option<String>,
        source: i8,
    }
}
