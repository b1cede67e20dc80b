//! Metadata: the volumes as brokers, and the topics. One that is missing may be created.

use std::collections::HashSet;
use std::sync::Arc;

use uuid::Uuid;

use super::{Context, Node, offsets_topic};
use crate::catalog::NO_LEADER;
use crate::lifecycle::{NewTopic, check_topic_name};
use crate::log::LogId;
use crate::partition::Topic;
use crate::security::acl::{Operation, Resource};
use crate::wire::metadata::{
    Broker, Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let node = &cx.node;
    let mut topics = Vec::new();
    match request.topics.filter(|topics| cx.version > 0 || !topics.is_empty()) {
        None => {
            let mut all = node.partitions.topics();
            all.retain(|topic| cx.may(Operation::Describe, Resource::Topic(&topic.entry.name)));
            topics.extend(all.iter().map(|topic| describe(node, topic)));
        }
        Some(wanted) => {
            let may_create = request.allow_auto_topic_creation && node.settings.auto_create_topics;
            let (mut seen, mut found) = (HashSet::new(), Vec::new());
            for RequestTopic { name, topic_id } in wanted {
                // An id beats the name, which some clients leave empty and not null.
                let name = if topic_id.is_nil() { Some(name.unwrap_or_default()) } else { None };
                if seen.insert((name.clone(), topic_id)) {
                    let topic = find(cx, name.as_deref(), topic_id, may_create).await;
                    found.push((topic, name, topic_id));
                }
            }
            // Only now, so that no large reply is held while a topic is created.
            topics.extend(found.into_iter().map(|(topic, name, topic_id)| match topic {
                Ok(topic) => describe(node, &topic),
                Err(error) => {
                    ResponseTopic { error_code: error.code, name, topic_id, ..Default::default() }
                }
            }));
        }
    }
    if request.include_topic_authorized_operations {
        for topic in &mut topics {
            if let Some(name) = &topic.name
                && topic.error_code != ErrorCode::TOPIC_AUTHORIZATION_FAILED
            {
                topic.topic_authorized_operations = cx.authorized_operations(Resource::Topic(name));
            }
        }
    }
    let endpoints = cx.endpoints();
    let brokers = endpoints.iter().map(|endpoint| Broker {
        node_id: endpoint.id,
        host: endpoint.host.clone(),
        port: endpoint.port.into(),
        rack: Some(endpoint.rack.clone()),
    });
    let mut response = Response {
        brokers: brokers.collect(),
        cluster_id: Some(node.catalog.read().cluster_id.clone()),
        controller_id: endpoints.first().map_or(-1, |first| first.id),
        topics,
        ..Response::default()
    };
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cx.authorized_operations(Resource::Cluster);
    }
    response
}

async fn find(
    cx: &Context,
    name: Option<&str>,
    id: Uuid,
    may_create: bool,
) -> Result<Arc<Topic>, ApiError> {
    let Some(name) = name else { return cx.topic(Operation::Describe, "", Some(id)) };
    cx.require(Operation::Describe, Resource::Topic(name))?;
    let is_internal = offsets_topic::is_internal(name);
    // Behind a closed gate it is only unknown: a consumer must go on asking, in case it arrives.
    let may_create = (may_create || is_internal) && cx.node.gate.reason().is_none();
    if may_create && cx.node.partitions.topic(name).is_err() {
        // Kafka would have made the internal topic by itself, so it takes no right to create.
        let new = if is_internal {
            offsets_topic::new_topic()
        } else {
            cx.require_for_topic_or_cluster(Operation::Create, name)?;
            NewTopic { name: name.to_owned(), ..NewTopic::default() }
        };
        if let Err(error) = cx.node.topics.create(new, false).await
            && error.code != ErrorCode::TOPIC_ALREADY_EXISTS
        {
            return Err(error);
        }
    }
    cx.node.partitions.topic(name).map_err(|error| unknown_topic(name, error))
}

/// A name that no topic could have gets an error of its own.
pub(super) fn unknown_topic(name: &str, error: ApiError) -> ApiError {
    check_topic_name(name).err().unwrap_or(error)
}

/// The topic must have a partition at `index`.
pub(super) fn describe_partition(node: &Node, topic: &Topic, index: usize) -> ResponsePartition {
    let assignment = &topic.entry.partitions[index];
    let log = LogId { topic: topic.entry.id, partition: index as i32 };
    let is_offline = |id: &i32| {
        let volume = node.partitions.volumes.get(*id).and_then(|seat| seat.open);
        volume.is_none_or(|volume| matches!(volume.log(log), Some(Err(_))))
    };
    let is_led = assignment.leader != NO_LEADER;
    let may_be_offline =
        if is_led { assignment.out_of_sync() } else { assignment.replicas.clone() };
    ResponsePartition {
        error_code: if is_led { ErrorCode::NONE } else { ErrorCode::LEADER_NOT_AVAILABLE },
        partition_index: log.partition,
        leader_id: assignment.leader,
        leader_epoch: assignment.leader_epoch,
        replica_nodes: assignment.replicas.clone(),
        isr_nodes: assignment.in_sync.clone(),
        offline_replicas: may_be_offline.into_iter().filter(is_offline).collect(),
    }
}

fn describe(node: &Node, topic: &Topic) -> ResponseTopic {
    let partitions =
        (0..topic.partitions.len()).map(|index| describe_partition(node, topic, index));
    ResponseTopic {
        name: Some(topic.entry.name.clone()),
        topic_id: topic.entry.id,
        is_internal: offsets_topic::is_internal(&topic.entry.name),
        partitions: partitions.collect(),
        ..ResponseTopic::default()
    }
}
