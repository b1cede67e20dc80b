//! ElectLeaders: give partitions their preferred leader, or any leader at all.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ElectLeaders, key 43, versions 0..=2, flexible 2..);

messages! {
    struct Request {
        election_type: i8 [1..],
        /// `None` for all.
        topic_partitions: Option<Vec<RequestTopic>>,
        timeout_ms: i32 = 60_000,
    }

    struct RequestTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        topic: String,
        partition_result: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
    }
}
