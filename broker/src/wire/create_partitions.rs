//! CreatePartitions: add partitions to topics.

use super::ErrorCode;
use super::schema::{api, messages};

api!(CreatePartitions, key 37, versions 0..=3, flexible 2..);

messages! {
    struct Request {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
        validate_only: bool,
    }

    struct RequestTopic {
        name: String,
        count: i32,
        assignments: Option<Vec<Assignment>>,
    }

    struct Assignment {
        broker_ids: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
