//! OffsetDelete: drops some of a group's offsets, pending ones too, and answers once that is synced.
//!
//! Those of a topic that the group subscribes to stay. A group whose members are not consumers
//! does not say what it reads, so it must be empty.

use uuid::Uuid;

use super::Context;
use crate::wire::ErrorCode;
use crate::wire::offset_delete::{
    Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    if request.group_id.is_empty() {
        return Response { error_code: ErrorCode::INVALID_GROUP_ID, ..Default::default() };
    }
    let found = Vec::from_iter(request.topics.iter().map(|topic| find(cx, topic)));
    let partitions = found.iter().flatten().filter_map(|&(id, index)| Some((id?, index))).collect();
    let subscribed = match cx.node.groups.delete_offsets(&request.group_id, partitions).await {
        Ok(subscribed) => subscribed,
        Err(error_code) => return Response { error_code, ..Default::default() },
    };
    let answer = |(topic_id, partition_index): (Option<Uuid>, i32)| ResponsePartition {
        partition_index,
        error_code: match topic_id {
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(id) if subscribed.contains(&id) => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
            Some(_) => ErrorCode::NONE,
        },
    };
    let topics = request.topics.into_iter().zip(found).map(|(topic, partitions)| ResponseTopic {
        name: topic.name,
        partitions: partitions.into_iter().map(answer).collect(),
    });
    Response { topics: topics.collect(), ..Default::default() }
}

/// Each partition's index, with its topic's id if it exists.
fn find(cx: &Context, asked: &RequestTopic) -> Vec<(Option<Uuid>, i32)> {
    let catalog = cx.node.catalog.read();
    let topic = catalog.topic(&asked.name);
    let id_for = |index: i32| {
        topic.filter(|it| (0..it.partitions.len() as i32).contains(&index)).map(|it| it.id)
    };
    asked.partitions.iter().map(|it| (id_for(it.partition_index), it.partition_index)).collect()
}
