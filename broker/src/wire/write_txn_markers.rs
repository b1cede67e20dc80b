//! WriteTxnMarkers: end a transaction in partitions, as an operator does with one that hangs.

use super::ErrorCode;
use super::schema::{api, messages};

api!(WriteTxnMarkers, key 27, versions 0..=2, flexible 1..);

messages! {
    struct Request {
        markers: Vec<RequestMarker>,
    }

    struct RequestMarker {
        producer_id: i64,
        producer_epoch: i16,
        transaction_result: bool,
        topics: Vec<RequestTopic>,
        coordinator_epoch: i32,
        transaction_version: i8 [2..],
    }

    struct RequestTopic {
        name: String,
        partition_indexes: Vec<i32>,
    }

    struct Response {
        markers: Vec<ResponseMarker>,
    }

    struct ResponseMarker {
        producer_id: i64,
        topics: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
