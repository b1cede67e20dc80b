//! CreateTopics: each topic succeeds or fails alone, and is synced and served before the reply, so
//! the request's timeout plays no part.

use super::Context;
use super::admin::{invalid_request, refuse_repeats};
use super::config_resource::source_id;
use crate::config::{Description, Overrides};
use crate::lifecycle::NewTopic;
use crate::security::acl::{Operation, Resource};
use crate::wire::create_topics::{
    Assignment, Request, RequestConfig, RequestTopic, Response, ResponseConfig, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

/// Kafka's limit. It bounds the work that one request causes, and the size of its reply.
const PARTITIONS_PER_REQUEST_MAX: u64 = 10_000;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (mut topics, mut total) = (Vec::new(), 0);
    for (topic, once) in refuse_repeats(request.topics, |topic| topic.name.clone()) {
        let allowed = cx.require_for_topic_or_cluster(Operation::Create, &topic.name);
        total += allowed.as_ref().map_or(0, |()| partitions_wanted(cx, &topic));
        topics.push((topic, once.and(allowed)));
    }
    let mut topics = Vec::from_iter(topics.into_iter().map(|(topic, admitted)| {
        let admitted = admitted.and_then(|()| check_total(total));
        (topic.name.clone(), admitted.and_then(|()| new_topic(topic)))
    }));
    let admitted = topics.iter_mut().filter_map(|(_, new)| new.as_mut().ok());
    cx.node.topics.place_together(admitted.collect()).await;

    let mut response = Response::default();
    for (name, new) in topics {
        let created = async { create(cx, new?, request.validate_only).await };
        response.topics.push(created.await.unwrap_or_else(|error| ResponseTopic {
            name,
            error_code: error.code,
            error_message: Some(error.message),
            configs: Some(Vec::new()),
            ..ResponseTopic::default()
        }));
    }
    response
}

fn partitions_wanted(cx: &Context, topic: &RequestTopic) -> u64 {
    match (topic.assignments.len(), topic.num_partitions) {
        (0, -1) => cx.node.settings.num_partitions as u64,
        (0, count) => count.try_into().unwrap_or(0),
        (assigned, _) => assigned as u64,
    }
}

fn check_total(total: u64) -> Result<(), ApiError> {
    if total <= PARTITIONS_PER_REQUEST_MAX {
        return Ok(());
    }
    let message =
        format!("one request may create {PARTITIONS_PER_REQUEST_MAX} partitions, not {total}");
    Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message))
}

fn new_topic(topic: RequestTopic) -> Result<NewTopic, ApiError> {
    let new = NewTopic {
        name: topic.name,
        partitions: Some(topic.num_partitions).filter(|&count| count != -1),
        replication_factor: Some(topic.replication_factor).filter(|&factor| factor != -1),
        assignments: in_partition_order(topic.assignments)?,
        overrides: overrides(topic.configs)?,
        ..NewTopic::default()
    };
    if !new.assignments.is_empty() && (new.partitions, new.replication_factor) != (None, None) {
        return Err(invalid_request(
            "with an assignment, the partition count and the replication factor must both be -1",
        ));
    }
    Ok(new)
}

async fn create(
    cx: &Context,
    new: NewTopic,
    validate_only: bool,
) -> Result<ResponseTopic, ApiError> {
    let (created, config) = cx.node.topics.create(new, validate_only).await?;
    let named =
        ResponseTopic { name: created.name.clone(), topic_id: created.id, ..Default::default() };
    if !cx.may(Operation::DescribeConfigs, Resource::Topic(&created.name)) {
        let topic_config_error_code = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
        return Ok(ResponseTopic { topic_config_error_code, configs: Some(Vec::new()), ..named });
    }
    Ok(ResponseTopic {
        num_partitions: created.partitions.len() as i32,
        replication_factor: created.partitions[0].replicas.len() as i16,
        configs: Some(config.describe().into_iter().map(response_config).collect()),
        ..named
    })
}

fn in_partition_order(mut assignments: Vec<Assignment>) -> Result<Vec<Vec<i32>>, ApiError> {
    assignments.sort_by_key(|assignment| assignment.partition_index);
    if (0..).zip(&assignments).any(|(index, assignment)| assignment.partition_index != index) {
        let message = "assigned partitions must be numbered from 0, without a gap or a repeat";
        return Err(ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, message));
    }
    Ok(assignments.into_iter().map(|assignment| assignment.broker_ids).collect())
}

fn overrides(configs: Vec<RequestConfig>) -> Result<Overrides, ApiError> {
    let entry = |RequestConfig { name, value }| match value {
        Some(value) => Ok((name, value)),
        None => {
            let message = format!("{name} has no value; leave it out to take the default");
            Err(ApiError::new(ErrorCode::INVALID_CONFIG, message))
        }
    };
    configs.into_iter().map(entry).collect()
}

fn response_config(description: Description) -> ResponseConfig {
    ResponseConfig {
        name: description.name.to_string(),
        value: description.value,
        config_source: source_id(description.source),
        ..ResponseConfig::default()
    }
}
