//! AddPartitionsToTxn: enlist partitions in a transaction.

use super::ErrorCode;
use super::schema::{api, messages};

api!(AddPartitionsToTxn, key 24, versions 0..=5, flexible 3..);

messages! {
    struct Request {
        transactions: Vec<RequestTransaction> [4..],
        v3_and_below_transactional_id: String [0..=3],
        v3_and_below_producer_id: i64 [0..=3],
        v3_and_below_producer_epoch: i16 [0..=3],
        v3_and_below_topics: Vec<RequestTopic> [0..=3],
    }

    struct RequestTransaction {
        transactional_id: String,
        producer_id: i64,
        producer_epoch: i16,
        verify_only: bool,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode [4..],
        results_by_transaction: Vec<ResponseTransaction> [4..],
        results_by_topic_v3_and_below: Vec<ResponseTopic> [0..=3],
    }

    struct ResponseTransaction {
        transactional_id: String,
        topic_results: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        name: String,
        results_by_partition: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}
