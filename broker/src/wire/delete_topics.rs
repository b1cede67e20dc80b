//! DeleteTopics: delete topics by name or, from version 6, by id.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(DeleteTopics, key 20, versions 0..=6, flexible 4..);

messages! {
    struct Request {
        topics: Vec<RequestTopic> [6..],
        topic_names: Vec<String> [0..=5],
        timeout_ms: i32,
    }

    struct RequestTopic {
        name: Option<String>,
        topic_id: Uuid,
    }

    struct Response {
        throttle_time_ms: i32 [1..],
        responses: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: Option<String> [0.., null 6..],
        topic_id: Uuid [6..],
        error_code: ErrorCode,
        error_message: Option<String> [5..],
    }
}
