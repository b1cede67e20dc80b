//! OffsetCommit: answers once the offsets are synced. Version 10 names topics by id.
//!
//! A partition that does not exist, or whose metadata is too long, fails alone; the others are
//! stored together or not at all. Retention is the broker's to decide, so the commit time of
//! version 1 and the retention time of versions 2 to 4 are ignored.

use uuid::Uuid;

use super::Context;
use crate::group::{CommitRequest, Committed, Identity, Offsets};
use crate::wire::ErrorCode;
use crate::wire::offset_commit::{
    Request, RequestPartition, RequestTopic, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut screen = Screen::new(cx);
    let topics = request.topics.into_iter().map(|RequestTopic { name, topic_id, partitions }| {
        let partitions = partitions.into_iter().map(|partition| ResponsePartition {
            partition_index: partition.partition_index,
            error_code: screen.admit(&name, (cx.version >= 10).then_some(topic_id), partition),
        });
        ResponseTopic { partitions: partitions.collect(), name, topic_id }
    });
    let mut topics: Vec<_> = topics.collect();

    let commit = CommitRequest {
        who: Identity::new(&request.member_id, &request.group_instance_id),
        generation: request.generation_id_or_member_epoch,
        offsets: screen.offsets,
        knows_member_epochs: cx.version >= 9,
    };
    let error_code = match cx.node.groups.commit(&request.group_id, commit).await {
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

/// Gathers the acceptable offsets of a request.
pub(super) struct Screen<'a> {
    cx: &'a Context,
    pub offsets: Offsets,
}

impl<'a> Screen<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, offsets: Offsets::new() }
    }

    /// Takes the offset or says why not. The topic goes by its id, if the request has one.
    pub fn admit(&mut self, name: &str, id: Option<Uuid>, asked: RequestPartition) -> ErrorCode {
        let node = &self.cx.node;
        let catalog = node.catalog.read();
        let metadata = asked.committed_metadata.unwrap_or_default();
        match id.map_or_else(|| catalog.topic(name), |id| catalog.topic_by_id(id)) {
            None if id.is_some() => ErrorCode::UNKNOWN_TOPIC_ID,
            None => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Some(topic) if !(0..topic.partitions.len() as i32).contains(&asked.partition_index) => {
                ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
            }
            Some(_) if metadata.len() > node.settings.groups.offset_metadata_max_bytes => {
                ErrorCode::OFFSET_METADATA_TOO_LARGE
            }
            Some(topic) => {
                let committed = Committed {
                    offset: asked.committed_offset,
                    leader_epoch: asked.committed_leader_epoch,
                    metadata,
                    committed_at_ms: node.groups.now(),
                };
                self.offsets.entry(topic.id).or_default().insert(asked.partition_index, committed);
                ErrorCode::NONE
            }
        }
    }
}
