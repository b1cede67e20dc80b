//! ConsumerGroupHeartbeat: join, stay in or leave a group, and learn the assignment (KIP-848).

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(ConsumerGroupHeartbeat, key 68, versions 0..=1, flexible 0..);

messages! {
    struct Request {
        group_id: String,
        member_id: String,
        member_epoch: i32,
        instance_id: Option<String>,
        rack_id: Option<String>,
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<String>>,
        subscribed_topic_regex: Option<String> [1..],
        server_assignor: Option<String>,
        topic_partitions: Option<Vec<RequestTopicPartitions>>,
    }

    struct RequestTopicPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }

    struct Response {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<String>,
        member_id: Option<String>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        assignment: Option<Box<ResponseAssignment>>,
    }

    struct ResponseAssignment {
        topic_partitions: Vec<ResponseTopicPartitions>,
    }

    struct ResponseTopicPartitions {
        topic_id: Uuid,
        partitions: Vec<i32>,
    }
}
