//! AlterReplicaLogDirs: put replicas in given directories of a broker.

use super::ErrorCode;
use super::schema::{api, messages};

api!(AlterReplicaLogDirs, key 34, versions 0..=2, flexible 2..);

messages! {
    struct Request {
        dirs: Vec<RequestDir>,
    }

    struct RequestDir {
        path: String,
        topics: Vec<RequestTopic>,
    }

    struct RequestTopic {
        name: String,
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        results: Vec<ResponseTopic>,
    }

    struct ResponseTopic {
        topic_name: String,
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
    }
}
