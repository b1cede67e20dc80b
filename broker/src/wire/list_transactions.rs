//! ListTransactions: the transactional ids that a broker coordinates.

use super::ErrorCode;
use super::schema::{api, messages};

api!(ListTransactions, key 66, versions 0..=2, flexible 0..);

messages! {
    struct Request {
        state_filters: Vec<String>,
        producer_id_filters: Vec<i64>,
        duration_filter: i64 [1..] = -1,
        transactional_id_pattern: Option<String> [2..],
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        unknown_state_filters: Vec<String>,
        transaction_states: Vec<ResponseTransactionState>,
    }

    struct ResponseTransactionState {
        transactional_id: String,
        producer_id: i64,
        transaction_state: String,
    }
}
