//! AddOffsetsToTxn: enlist a group's offsets in a transaction.

use super::ErrorCode;
use super::schema::{api, messages};

api!(AddOffsetsToTxn, key 25, versions 0..=4, flexible 3..);

messages! {
    struct Request {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        group_id: String,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
