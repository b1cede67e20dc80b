//! OffsetFetch: a group's synced offsets, for the partitions asked for or for all that it has.
//! Version 8 asks for several groups, and version 10 names topics by id.
//!
//! No offset, no such group and no such topic name all read as -1. A group or a partition that is
//! named twice is answered once. Without transactions every offset is stable, and the member
//! fields of version 9 concern only groups of the newer protocol.

use std::collections::HashSet;

use super::Context;
use crate::group::Committed;
use crate::wire::ErrorCode;
use crate::wire::offset_fetch::{
    Request, RequestTopic, Response, ResponseGroup, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let fetch = |group: &str, topics| match topics {
        Some(topics) => named(cx, group, topics),
        None => all(cx, group),
    };
    if cx.version < 8 {
        return Response { topics: fetch(&request.group_id, request.topics), ..Default::default() };
    }
    let mut seen = HashSet::new();
    request.groups.retain(|group| seen.insert(group.group_id.clone()));
    let groups = request.groups.into_iter().map(|group| ResponseGroup {
        topics: fetch(&group.group_id, group.topics),
        group_id: group.group_id,
        error_code: ErrorCode::NONE,
    });
    Response { groups: groups.collect(), ..Default::default() }
}

fn named(cx: &Context, group: &str, topics: Vec<RequestTopic>) -> Vec<ResponseTopic> {
    let (catalog, offsets) = (cx.node.catalog.read(), cx.node.groups.offsets(group));
    let mut seen = HashSet::new();
    let answer = |RequestTopic { name, topic_id, mut partition_indexes }| {
        let by_id = cx.version >= 10;
        let topic = if by_id { catalog.topic_by_id(topic_id) } else { catalog.topic(&name) };
        let error_code = match topic {
            None if by_id => ErrorCode::UNKNOWN_TOPIC_ID,
            _ => ErrorCode::NONE,
        };
        partition_indexes.retain(|index| topic.is_none_or(|topic| seen.insert((topic.id, *index))));
        let committed = topic.and_then(|topic| offsets.get(&topic.id));
        let partitions = partition_indexes.into_iter().map(|index| ResponsePartition {
            error_code,
            ..partition(index, committed.and_then(|committed| committed.get(&index)))
        });
        ResponseTopic { name, topic_id, partitions: partitions.collect() }
    };
    topics.into_iter().map(answer).collect()
}

fn all(cx: &Context, group: &str) -> Vec<ResponseTopic> {
    let (catalog, offsets) = (cx.node.catalog.read(), cx.node.groups.offsets(group));
    let topics = offsets.iter().filter_map(|(&topic_id, committed)| {
        let name = catalog.topic_by_id(topic_id)?.name.clone();
        let partitions = committed.iter().map(|(&index, it)| partition(index, Some(it))).collect();
        Some(ResponseTopic { name, topic_id, partitions })
    });
    topics.collect()
}

fn partition(partition_index: i32, committed: Option<&Committed>) -> ResponsePartition {
    ResponsePartition {
        partition_index,
        committed_offset: committed.map_or(-1, |it| it.offset),
        committed_leader_epoch: committed.map_or(-1, |it| it.leader_epoch),
        metadata: Some(committed.map(|it| it.metadata.clone()).unwrap_or_default()),
        error_code: ErrorCode::NONE,
    }
}
