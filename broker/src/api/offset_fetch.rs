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
    if cx.version < 8 {
        return Response { topics: fetch(&request.group_id, request.topics), ..Default::default() };
    }
    let mut seen = HashSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let groups = request.groups.into_iter().map(|group| {
        let RequestGroup { group_id, member_id, member_epoch, topics } = group;
        let allowed = match member_id {
            None if member_epoch < 0 => Ok(()),
            id => cx.node.groups.allow_fetch(&group_id, &id.unwrap_or_default(), member_epoch),
        };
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
        let (catalog, by_id) = (cx.node.catalog.read(), cx.version >= 10);
        let mut seen = HashSet::new();
        let answer = |RequestTopic { name, topic_id, partition_indexes }| {
            let topic = if by_id { catalog.topic_by_id(topic_id) } else { catalog.topic(&name) };
            let partitions = partition_indexes.into_iter().filter_map(|index| match topic {
                Some(it) => seen.insert((it.id, index)).then(|| self.partition(it.id, index)),
                None if by_id => Some(no_offset(index, ErrorCode::UNKNOWN_TOPIC_ID)),
                None => Some(no_offset(index, ErrorCode::NONE)),
            });
            ResponseTopic { name, topic_id, partitions: partitions.collect() }
        };
        topics.into_iter().map(answer).collect()
    }

    fn all(&self, cx: &Context) -> Vec<ResponseTopic> {
        let catalog = cx.node.catalog.read();
        let topics = self.offsets.committed.iter().filter_map(|(&topic_id, committed)| {
            let name = catalog.topic_by_id(topic_id)?.name.clone();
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

fn no_offset(partition_index: i32, error_code: ErrorCode) -> ResponsePartition {
    let metadata = Some(String::new());
    ResponsePartition { partition_index, error_code, metadata, ..Default::default() }
}
