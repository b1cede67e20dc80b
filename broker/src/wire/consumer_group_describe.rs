//! ConsumerGroupDescribe: the state and members of consumer groups (KIP-848).

use uuid::Uuid;

use super::ErrorCode;
use super::schema::{api, messages};

api!(ConsumerGroupDescribe, key 69, versions 0..=1, flexible 0..);

messages! {
    struct Request {
        group_ids: Vec<String>,
        include_authorized_operations: bool,
    }

    struct Response {
        throttle_time_ms: i32,
        groups: Vec<ResponseDescribedGroup>,
    }

    struct ResponseDescribedGroup {
        error_code: ErrorCode,
        error_message: Option<String>,
        group_id: String,
        group_state: String,
        group_epoch: i32,
        assignment_epoch: i32,
        assignor_name: String,
        members: Vec<ResponseMember>,
        authorized_operations: i32 = i32::MIN,
    }

    struct ResponseMember {
        member_id: String,
        instance_id: Option<String>,
        rack_id: Option<String>,
        member_epoch: i32,
        client_id: String,
        client_host: String,
        subscribed_topic_names: Vec<String>,
        subscribed_topic_regex: Option<String>,
        assignment: ResponseAssignment,
        target_assignment: ResponseAssignment,
        member_type: i8 [1..] = -1,
    }

    struct ResponseAssignment {
        topic_partitions: Vec<ResponseTopicPartitions>,
    }

    struct ResponseTopicPartitions {
        topic_id: Uuid,
        topic_name: String,
        partitions: Vec<i32>,
    }
}
