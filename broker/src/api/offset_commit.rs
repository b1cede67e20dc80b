//! OffsetCommit: answers once the offsets are synced. Version 10 names topics by id.
//!
//! A partition that does not exist, or whose metadata is too long, fails alone; the others are
//! stored together or not at all. Retention is the broker's to decide, so the commit time of
//! version 1 and the retention time of versions 2 to 4 are ignored.

use std::sync::Arc;

use uuid::Uuid;

use super::Context;
use crate::catalog::Topic;
use crate::group::{CommitRequest, Committed, Identity, Offsets};
use crate::security::acl::Operation;
use crate::wire::ErrorCode;
use crate::wire::offset_commit::{
    Request, RequestPartition, RequestTopic, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut screen = Screen::new(cx);
    let topics = request.topics.into_iter().map(|RequestTopic { name, topic_id, partitions }| {
        let topic =
            cx.recorded_topic(Operation::Read, &name, (cx.version >= 10).then_some(topic_id));
        let partitions = partitions.into_iter().map(|partition| ResponsePartition {
            partition_index: partition.partition_index,
            error_code: screen.admit(&topic, partition),
        });
        ResponseTopic { partitions: partitions.collect(), name, topic_id }
    });
    let mut topics: Vec<_> = topics.collect();
    // Even a commit of nothing would make the group.
    if !screen.has_met_partition {
        return Response { topics, ..Default::default() };
    }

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
    /// Whether there was one that exists and is allowed, even if its offset was refused.
    pub has_met_partition: bool,
}

impl<'a> Screen<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, offsets: Offsets::new(), has_met_partition: false }
    }

    /// Takes the offset or says why not.
    pub fn admit(&mut self, topic: &Found, asked: RequestPartition) -> ErrorCode {
        let topic_id = match id_if_it_has(topic, asked.partition_index) {
            Ok(topic_id) => topic_id,
            Err(error_code) => return error_code,
        };
        self.has_met_partition = true;
        let (node, metadata) = (&self.cx.node, asked.committed_metadata.unwrap_or_default());
        if metadata.len() > node.settings.groups.offset_metadata_max_bytes {
            return ErrorCode::OFFSET_METADATA_TOO_LARGE;
        }
        let committed = Committed {
            offset: asked.committed_offset,
            leader_epoch: asked.committed_leader_epoch,
            metadata,
            committed_at_ms: node.groups.now(),
        };
        self.offsets.entry(topic_id).or_default().insert(asked.partition_index, committed);
        ErrorCode::NONE
    }
}

/// What [`Context::recorded_topic`] gives.
type Found = Result<Option<Arc<Topic>>, ErrorCode>;

pub(super) fn id_if_it_has(topic: &Found, partition: i32) -> Result<Uuid, ErrorCode> {
    let topic = topic.as_ref().map_err(|&code| code)?.as_ref();
    let topic = topic.filter(|it| (0..it.partitions.len() as i32).contains(&partition));
    topic.map(|it| it.id).ok_or(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}
