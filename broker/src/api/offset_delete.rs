//! OffsetDelete: drops some of a group's offsets, pending ones too, and answers once that is synced.
//!
//! Those of a topic that the group subscribes to stay. A group whose members are not consumers
//! does not say what it reads, so it must be empty.

use uuid::Uuid;

use super::Context;
use super::offset_commit::id_if_it_has;
use crate::security::acl::Operation;
use crate::wire::ErrorCode;
use crate::wire::offset_delete::{
    Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    if request.group_id.is_empty() {
        return Response { error_code: ErrorCode::INVALID_GROUP_ID, ..Default::default() };
    }
    let found = Vec::from_iter(request.topics.iter().map(|topic| find(cx, topic)));
    let partitions =
        found.iter().flatten().filter_map(|&(id, index)| Some((id.ok()?, index))).collect();
    let subscribed = match cx.node.groups.delete_offsets(&request.group_id, partitions).await {
        Ok(subscribed) => subscribed,
        Err(error_code) => return Response { error_code, ..Default::default() },
    };
    let answer = |(topic_id, partition_index): (Result<Uuid, ErrorCode>, i32)| ResponsePartition {
        partition_index,
        error_code: match topic_id {
            Err(error_code) => error_code,
            Ok(id) if subscribed.contains(&id) => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
            Ok(_) => ErrorCode::NONE,
        },
    };
    let topics = request.topics.into_iter().zip(found).map(|(topic, partitions)| ResponseTopic {
        name: topic.name,
        partitions: partitions.into_iter().map(answer).collect(),
    });
    Response { topics: topics.collect(), ..Default::default() }
}

/// Each partition's index, with its topic's id.
fn find(cx: &Context, asked: &RequestTopic) -> Vec<(Result<Uuid, ErrorCode>, i32)> {
    let topic = cx.recorded_topic(Operation::Read, &asked.name, None);
    let indexes = asked.partitions.iter().map(|it| it.partition_index);
    indexes.map(|index| (id_if_it_has(&topic, index), index)).collect()
}
