//! OffsetCommit: answers once the offsets are synced. Version 10 names topics by id.
//!
//! A partition that does not exist, or whose metadata is too long, fails alone; the others are
//! stored together or not at all. Retention is the broker's to decide, so the commit time of
//! version 1 and the retention time of versions 2 to 4 are ignored.

use super::Context;
use crate::group::{Committed, Identity, Offsets};
use crate::wire::ErrorCode;
use crate::wire::offset_commit::{
    Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut offsets = Offsets::new();
    let mut topics: Vec<_> =
        request.topics.into_iter().map(|topic| screen(cx, topic, &mut offsets)).collect();

    let who = Identity::new(&request.member_id, &request.group_instance_id);
    let generation = request.generation_id_or_member_epoch;
    let error_code = match cx.node.groups.commit(&request.group_id, who, generation, offsets).await
    {
        Ok(()) => ErrorCode::NONE,
        Err(ErrorCode::GROUP_ID_NOT_FOUND) if cx.version < 9 => ErrorCode::ILLEGAL_GENERATION,
        Err(error_code) => error_code,
    };
    for partition in topics.iter_mut().flat_map(|topic| &mut topic.partitions) {
        if partition.error_code == ErrorCode::NONE {
            partition.error_code = error_code;
        }
    }
    Response { topics, ..Default::default() }
}

/// Moves the topic's acceptable offsets to `offsets`, and gives each of the others its error.
fn screen(cx: &Context, asked: RequestTopic, offsets: &mut Offsets) -> ResponseTopic {
    let catalog = cx.node.catalog.read();
    let topic = match cx.version {
        10.. => catalog.topic_by_id(asked.topic_id).ok_or(ErrorCode::UNKNOWN_TOPIC_ID),
        _ => catalog.topic(&asked.name).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
    };
    let committed_at_ms = cx.node.groups.now();
    let partitions = asked.partitions.into_iter().map(|partition| {
        let partition_index = partition.partition_index;
        let metadata = partition.committed_metadata.unwrap_or_default();
        let error_code = match topic {
            Err(error_code) => error_code,
            Ok(topic) if !(0..topic.partitions.len() as i32).contains(&partition_index) => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            Ok(_) if metadata.len() > cx.node.settings.groups.offset_metadata_max_bytes => {
                ErrorCode::OFFSET_METADATA_TOO_LARGE
            }
            Ok(topic) => {
                let committed = Committed {
                    offset: partition.committed_offset,
                    leader_epoch: partition.committed_leader_epoch,
                    metadata,
                    committed_at_ms,
                };
                offsets.entry(topic.id).or_default().insert(partition_index, committed);
                ErrorCode::NONE
            }
        };
        ResponsePartition { partition_index, error_code }
    });
    ResponseTopic { partitions: partitions.collect(), name: asked.name, topic_id: asked.topic_id }
}
