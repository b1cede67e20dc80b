//! DescribeProducers: the producers that partitions remember.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeProducers, key 61, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String,
        partition_indexes: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        active_producers: Vec<ResponseProducerState>,
    }

    struct ResponseProducerState {
        producer_id: i64,
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        current_txn_start_offset: i64 = -1,
    }
}
