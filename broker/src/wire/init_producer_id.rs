//! InitProducerId: get the id and epoch that make a producer idempotent.

use super::ErrorCode;
use super::schema::{api, messages};

api!(InitProducerId, key 22, versions 0..=5, flexible 2..);

messages! {
    struct Request {
        transactional_id: Option<String>,
        transaction_timeout_ms: i32,
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16 = -1,
    }
}
