//! ConsumerGroupHeartbeat: a member of a consumer group joins, stays, learns its partitions or
//! leaves (KIP-848). From version 1 it chooses its own id, and may subscribe to a pattern.

use super::Context;
use super::join_group::client_host;
use crate::config::Assignor;
use crate::group::{
    HeartbeatReply, HeartbeatRequest, JOINING, PAUSING, Partitions, Subscriber, group_by_topic,
};
use crate::wire::consumer_group_heartbeat::{
    Request, RequestTopicPartitions, Response, ResponseAssignment, ResponseTopicPartitions,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    match beat(cx, request).await {
        Ok(reply) => Response {
            member_id: Some(reply.member_id.to_string()),
            member_epoch: reply.epoch,
            heartbeat_interval_ms: reply.interval.as_millis() as i32,
            assignment: reply.assignment.map(assignment),
            ..Default::default()
        },
        Err(ApiError { code, message }) => {
            Response { error_code: code, error_message: Some(message), ..Default::default() }
        }
    }
}

async fn beat(cx: &Context, request: Request) -> Result<HeartbeatReply, ApiError> {
    if let Some(fault) = fault(&request, cx.version) {
        return Err(ApiError::new(ErrorCode::INVALID_REQUEST, fault));
    }
    let heartbeat = HeartbeatRequest {
        member_id: request.member_id,
        epoch: request.member_epoch,
        instance_id: request.instance_id,
        rack_id: request.rack_id,
        client_id: cx.client_id.clone(),
        client_host: client_host(cx),
        rebalance_timeout_ms: request.rebalance_timeout_ms.try_into().ok(),
        topics: request.subscribed_topic_names.map(FromIterator::from_iter),
        pattern: request.subscribed_topic_regex,
        subscriber: cx.node.authorizer.is_enforcing().then(|| Subscriber {
            principal: cx.principal.to_string(),
            address: cx.subject().address,
        }),
        assignor: request.server_assignor.map(|name| assignor(cx, &name)).transpose()?,
        owned: request.topic_partitions.as_deref().map(owned),
    };
    cx.node.groups.consumer_heartbeat(&request.group_id, heartbeat).await
}

/// What is wrong with the request, whatever state its group is in.
fn fault(request: &Request, version: i16) -> Option<&'static str> {
    let is_blank = |text: &String| text.trim().is_empty();
    let (epoch, is_joining) = (request.member_epoch, request.member_epoch == JOINING);
    let subscribes =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let faults = [
        (is_blank(&request.member_id) && (version >= 1 || !is_joining), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.instance_id.as_ref().is_some_and(is_blank), "The instance id is empty."),
        (request.rack_id.as_ref().is_some_and(is_blank), "The rack id is empty."),
        (is_joining && request.rebalance_timeout_ms < 0, "Joining needs a rebalance timeout."),
        (is_joining && !owns_nothing, "Joining needs an empty list of owned partitions."),
        (is_joining && !subscribes, "Joining needs a list of topics or a pattern."),
        (epoch == PAUSING && request.instance_id.is_none(), "Epoch -2 needs an instance id."),
        (epoch < PAUSING, "The member epoch is below -2."),
    ];
    faults.into_iter().find_map(|(applies, fault)| applies.then_some(fault))
}

fn assignor(cx: &Context, name: &str) -> Result<Assignor, ApiError> {
    let offered = &cx.node.settings.groups.consumer.assignors;
    Assignor::named(name).filter(|it| offered.contains(it)).ok_or_else(|| {
        let names = Vec::from_iter(offered.iter().map(|it| it.name())).join(", ");
        let message = format!("There is no assignor {name:?}. The broker offers: {names}.");
        ApiError::new(ErrorCode::UNSUPPORTED_ASSIGNOR, message)
    })
}

fn owned(topics: &[RequestTopicPartitions]) -> Partitions {
    topics.iter().flat_map(|it| it.partitions.iter().map(|&index| (it.topic_id, index))).collect()
}

fn assignment(partitions: Partitions) -> Box<ResponseAssignment> {
    let topics = group_by_topic(partitions).into_iter();
    let topics =
        topics.map(|(topic_id, partitions)| ResponseTopicPartitions { topic_id, partitions });
    Box::new(ResponseAssignment { topic_partitions: topics.collect() })
}
