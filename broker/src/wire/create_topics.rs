//! CreateTopics: create topics.

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(CreateTopics, key 19, versions 0..=7, flexible 5..);

messages! {
    struct Request {
        topics: Vec<RequestTopic>,
        timeout_ms: i32 = 60000,
        validate_only: bool [1..],
    }

    struct RequestTopic {
        name: String,
        num_partitions: i32,
        replication_factor: i16,
        assignments: Vec<Assignment>,
        configs: Vec<RequestConfig>,
    }

    struct Assignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    struct RequestConfig {
        name: String,
        value: Option<String>,
    }

    struct Response {
        throttle_time_ms: i32 [2..],
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        topic_id: Uuid [7..],
        error_code: ErrorCode,
        error_message: Option<String> [1..],
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<ResponseConfig>> [5..],
    }

    struct ResponseConfig {
        name: String,
        value: Option<String>,
        read_only: bool,
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
