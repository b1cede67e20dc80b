//! DescribeLogDirs: how much each replica takes on a broker's disks.

use super::ErrorCode;
use super::schema::{api, messages};

api!(DescribeLogDirs, key 35, versions 0..=5, flexible 2..);

messages! {
    struct Request {
        /// `None` for all.
        topics: Option<Vec<RequestTopic>>,
    }

    struct RequestTopic {
        topic: String,
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode [3..],
        results: Vec<LogDir>,
    }

    struct LogDir {
        error_code: ErrorCode,
        log_dir: String,
        topics: Vec<ResponseTopic>,
        total_bytes: i64 [4..] = -1,
        usable_bytes: i64 [4..] = -1,
        is_cordoned: bool [5..],
    }

    struct ResponseTopic {
        name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        partition_size: i64,
        offset_lag: i64,
        is_future_key: bool,
    }
}
