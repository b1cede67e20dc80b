//! Fetch: read record batches.

use uuid::Uuid;

use super::schema::{api, messages};
use super::{ErrorCode, Payload};

api!(Fetch, key 1, versions 4..=18, flexible 12..);

messages! {
    struct Request {
        replica_id: i32 [4..=14] = -1,
        replica_state: ReplicaState [15.., tag 1],
        max_wait_ms: i32,
        min_bytes: i32,
        max_bytes: i32 = i32::MAX,
        isolation_level: i8,
        session_id: i32 [7..],
        session_epoch: i32 [7..] = -1,
        topics: Vec<RequestTopic>,
        forgotten_topics_data: Vec<ForgottenTopic> [7..],
        rack_id: String [11..],
    }

    struct ReplicaState {
        replica_id: i32 = -1,
        replica_epoch: i64 = -1,
    }

    struct RequestTopic {
        topic: String [4..=12],
        topic_id: Uuid [13..],
        partitions: Vec<RequestPartition>,
    }

    struct RequestPartition {
        partition: i32,
        current_leader_epoch: i32 [9..] = -1,
        fetch_offset: i64,
        last_fetched_epoch: i32 [12..] = -1,
        log_start_offset: i64 [5..] = -1,
        partition_max_bytes: i32,
    }

    struct ForgottenTopic {
        topic: String [7..=12],
        topic_id: Uuid [13..],
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode [7..],
        session_id: i32 [7..],
        responses: Vec<ResponseTopic>,
        node_endpoints: Vec<NodeEndpoint> [16.., tag 0],
    }

    struct ResponseTopic {
        topic: String [4..=12],
        topic_id: Uuid [13..],
        partitions: Vec<ResponsePartition>,
    }

    struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        high_watermark: i64 = -1,
        last_stable_offset: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        current_leader: CurrentLeader [12.., tag 1],
        aborted_transactions: Option<Vec<AbortedTransaction>>,
        preferred_read_replica: i32 [11..] = -1,
        records: Payload,
    }

    struct CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    struct AbortedTransaction {
        producer_id: i64,
        first_offset: i64,
    }

    struct NodeEndpoint {
        node_id: i32,
        host: String,
        port: i32,
        rack: Option<String>,
    }
}
