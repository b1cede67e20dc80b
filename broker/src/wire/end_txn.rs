//! EndTxn: commit or abort a transaction.

use super::ErrorCode;
use super::schema::{api, messages};

api!(EndTxn, key 26, versions 0..=5, flexible 3..);

messages! {
    struct Request {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        committed: bool,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}
