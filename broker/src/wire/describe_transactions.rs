//! DescribeTransactions: the state of transactional ids.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeTransactions, key 65, versions 0..=0, flexible 0..);

messages! {
    struct Request {
        transactional_ids: Vec<String>,
    }

    struct Response {
        throttle_time_ms: i32,
        transaction_states: Vec<ResponseTransactionState>,
    }

    struct ResponseTransactionState {
        error_code: ErrorCode,
        transactional_id: String,
        transaction_state: String,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        topics: Vec<ResponseTopicData>,
    }

    struct ResponseTopicData {
        topic: String,
        partitions: Vec<i32>,
    }
}
