//! DescribeTopicPartitions: topics by name, in pages of partitions. It never creates one.

use std::collections::BTreeSet;

use super::metadata::{describe_partition, unknown_topic};
use super::{Context, offsets_topic};
use crate::partition::Topic;
use crate::security::acl::{Operation, Resource};
use crate::wire::ErrorCode;
use crate::wire::describe_topic_partitions::{
    Cursor, Request, Response, ResponsePartition, ResponseTopic,
};

/// Kafka's default for `max.request.partition.size.limit`.
const PAGE_PARTITIONS_MAX: i32 = 2000;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (partitions, is_about_all) = (&cx.node.partitions, request.topics.is_empty());
    let mut names = BTreeSet::from_iter(request.topics.into_iter().map(|topic| topic.name));
    let is_wrong =
        |it: &Cursor| it.partition_index < 0 || !is_about_all && !names.contains(&it.topic_name);
    if request.cursor.as_deref().is_some_and(is_wrong) {
        let topics = names.into_iter().map(|name| failed(name, ErrorCode::INVALID_REQUEST));
        return Response { topics: topics.collect(), ..Response::default() };
    }
    if is_about_all {
        names.extend(partitions.topics().iter().map(|topic| topic.entry.name.clone()));
        names.retain(|name| cx.may(Operation::Describe, Resource::Topic(name)));
    }

    let cursor = request.cursor.unwrap_or_default();
    let mut room = request.response_partition_limit.clamp(1, PAGE_PARTITIONS_MAX);
    let mut response = Response::default();
    for name in names.split_off(&cursor.topic_name) {
        let first = if name == cursor.topic_name { cursor.partition_index } else { 0 };
        if room == 0 {
            response.next_cursor = Some(Cursor { topic_name: name, partition_index: 0 }.into());
            break;
        }
        match cx.topic(Operation::Describe, &name, None) {
            Ok(topic) => {
                let count = topic.partitions.len() as i32;
                let end = first.saturating_add(room).min(count).max(first);
                room -= end - first;
                response.topics.push(describe(cx, &topic, first..end));
                if end < count {
                    response.next_cursor =
                        Some(Cursor { topic_name: name, partition_index: end }.into());
                    break;
                }
            }
            Err(_deleted_meanwhile) if is_about_all => {}
            Err(error) if error.code == ErrorCode::TOPIC_AUTHORIZATION_FAILED => {
                response.topics.push(failed(name, error.code));
            }
            Err(error) => {
                let code = unknown_topic(&name, error).code;
                let topic_authorized_operations = cx.authorized_operations(Resource::Topic(&name));
                response
                    .topics
                    .push(ResponseTopic { topic_authorized_operations, ..failed(name, code) });
            }
        }
    }
    response
}

fn failed(name: String, error_code: ErrorCode) -> ResponseTopic {
    ResponseTopic { error_code, name: Some(name), ..ResponseTopic::default() }
}

fn describe(cx: &Context, topic: &Topic, indexes: std::ops::Range<i32>) -> ResponseTopic {
    let partitions = indexes.map(|index| describe_partition(&cx.node, topic, index as usize));
    let partitions = partitions.map(|it| ResponsePartition {
        error_code: it.error_code,
        partition_index: it.partition_index,
        leader_id: it.leader_id,
        leader_epoch: it.leader_epoch,
        replica_nodes: it.replica_nodes,
        isr_nodes: it.isr_nodes,
        eligible_leader_replicas: Some(Vec::new()),
        last_known_elr: Some(Vec::new()),
        offline_replicas: it.offline_replicas,
    });
    ResponseTopic {
        name: Some(topic.entry.name.clone()),
        topic_id: topic.entry.id,
        is_internal: offsets_topic::is_internal(&topic.entry.name),
        partitions: partitions.collect(),
        topic_authorized_operations: cx.authorized_operations(Resource::Topic(&topic.entry.name)),
        ..ResponseTopic::default()
    }
}
