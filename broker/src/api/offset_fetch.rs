//! OffsetFetch: a group's synced offsets, for the partitions asked for or for all that it has.
//! Version 8 asks for several groups, and version 10 names topics by id.
//!
//! No offset, no such group and no such topic name all read as -1. A group or a partition that is
//! named twice is answered once. From version 7 a consumer can ask not to be given an offset that
//! an open transaction may replace. From version 9 a member of a consumer group names its epoch.

use std::collections::HashSet;

use uuid::Uuid;

use super::Context;
use crate::group::GroupOffsets;
use crate::security::acl::{Operation, Resource};
use crate::wire::ErrorCode;
use crate::wire::offset_fetch::{
    Request, RequestGroup, RequestTopic, Response, ResponseGroup, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let require_stable = request.require_stable;
    let fetch = |group: &str, topics: Option<Vec<RequestTopic>>| {
        let reading = Reading { offsets: &cx.node.groups.offsets(group), require_stable };
        topics.map_or_else(|| reading.all(cx), |topics| reading.named(cx, topics))
    };
    let check = |group: &str| {
        cx.require(Operation::Describe, Resource::Group(group)).map_err(|error| error.code)
    };
    if cx.version < 8 {
        let (error_code, topics) = match check(&request.group_id) {
            Ok(()) => (ErrorCode::NONE, fetch(&request.group_id, request.topics)),
            // These versions have no error of their own.
            Err(code) if cx.version < 2 => {
                (code, request.topics.into_iter().flatten().map(|it| failed(it, code)).collect())
            }
            Err(code) => (code, Vec::new()),
        };
        return Response { error_code, topics, ..Default::default() };
    }
    let mut seen = HashSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let groups = request.groups.into_iter().map(|group| {
        let RequestGroup { group_id, member_id, member_epoch, topics } = group;
        let allowed = check(&group_id).and_then(|()| match member_id {
            None if member_epoch < 0 => Ok(()),
            id => cx.node.groups.allow_fetch(&group_id, &id.unwrap_or_default(), member_epoch),
        });
        let topics = if allowed.is_ok() { fetch(&group_id, topics) } else { Vec::new() };
        ResponseGroup { group_id, topics, error_code: allowed.err().unwrap_or_default() }
    });
    Response { groups: groups.collect(), ..Default::default() }
}

struct Reading<'a> {
    offsets: &'a GroupOffsets,
    require_stable: bool,
}

impl Reading<'_> {
    fn named(&self, cx: &Context, topics: Vec<RequestTopic>) -> Vec<ResponseTopic> {
        let mut seen = HashSet::new();
        let answer = |asked: RequestTopic| {
            let id = (cx.version >= 10).then_some(asked.topic_id);
            let id = match cx.recorded_topic(Operation::Describe, &asked.name, id) {
                Ok(Some(topic)) => topic.id,
                other => return failed(asked, other.err().unwrap_or_default()),
            };
            let indexes = asked.partition_indexes.into_iter().filter(|&it| seen.insert((id, it)));
            let partitions = indexes.map(|index| self.partition(id, index)).collect();
            ResponseTopic { name: asked.name, topic_id: asked.topic_id, partitions }
        };
        topics.into_iter().map(answer).collect()
    }

    fn all(&self, cx: &Context) -> Vec<ResponseTopic> {
        let catalog = cx.node.catalog.read();
        let topics = self.offsets.committed.iter().filter_map(|(&topic_id, committed)| {
            let name = catalog.topic_by_id(topic_id)?.name.clone();
            cx.may(Operation::Describe, Resource::Topic(&name)).then_some(())?;
            let partitions = committed.keys().map(|&index| self.partition(topic_id, index));
            Some(ResponseTopic { name, topic_id, partitions: partitions.collect() })
        });
        topics.collect()
    }

    fn partition(&self, topic_id: Uuid, partition_index: i32) -> ResponsePartition {
        if self.require_stable && !self.offsets.is_stable(topic_id, partition_index) {
            return no_offset(partition_index, ErrorCode::UNSTABLE_OFFSET_COMMIT);
        }
        match self.offsets.get(topic_id, partition_index) {
            None => no_offset(partition_index, ErrorCode::NONE),
            Some(committed) => ResponsePartition {
                partition_index,
                committed_offset: committed.offset,
                committed_leader_epoch: committed.leader_epoch,
                metadata: Some(committed.metadata.clone()),
                error_code: ErrorCode::NONE,
            },
        }
    }
}

fn failed(asked: RequestTopic, error_code: ErrorCode) -> ResponseTopic {
    let partitions = asked.partition_indexes.into_iter().map(|index| no_offset(index, error_code));
    ResponseTopic { name: asked.name, topic_id: asked.topic_id, partitions: partitions.collect() }
}

fn no_offset(partition_index: i32, error_code: ErrorCode) -> ResponsePartition {
    let metadata = Some(String::new());
    ResponsePartition { partition_index, error_code, metadata, ..Default::default() }
}
