//! ConsumerGroupDescribe: each consumer group's epochs, and its members' present and target
//! assignments. From version 1 it says which protocol each member speaks.
//!
//! A classic group is not found, which sends tools on to DescribeGroups. A group that is named
//! twice is answered once.

use std::collections::HashSet;

use uuid::Uuid;

use super::Context;
use crate::group::{ConsumerMember, group_by_topic};
use crate::security::acl::{Operation, Resource};
use crate::wire::consumer_group_describe::{
    Request, Response, ResponseAssignment, ResponseDescribedGroup, ResponseMember,
    ResponseTopicPartitions,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let mut seen = HashSet::new();
    request.group_ids.retain(|id| seen.insert(id.clone()));
    let groups = request.group_ids.into_iter().map(|group_id| match describe(cx, &group_id) {
        Ok(group) if request.include_authorized_operations => {
            let authorized_operations = cx.authorized_operations(Resource::Group(&group_id));
            ResponseDescribedGroup { group_id, authorized_operations, ..group }
        }
        Ok(group) => ResponseDescribedGroup { group_id, ..group },
        Err(ApiError { code, message }) => ResponseDescribedGroup {
            group_id,
            error_code: code,
            error_message: Some(message),
            ..Default::default()
        },
    });
    Response { groups: groups.collect(), ..Default::default() }
}

fn describe(cx: &Context, group_id: &str) -> Result<ResponseDescribedGroup, ApiError> {
    cx.require(Operation::Describe, Resource::Group(group_id))?;
    if group_id.is_empty() {
        return Err(ApiError::new(ErrorCode::INVALID_GROUP_ID, "The group id is empty."));
    }
    let group = cx.node.groups.describe_consumers(group_id)?;
    let members = Vec::from_iter(group.members.into_iter().map(|(id, it)| member(cx, &id, it)));
    // As in Kafka, a group that has a hidden topic is refused, and not shown in part.
    let assignments = members.iter().flat_map(|it| [&it.assignment, &it.target_assignment]);
    for topic in assignments.flat_map(|it| &it.topic_partitions) {
        cx.require(Operation::Describe, Resource::Topic(&topic.topic_name))?;
    }
    Ok(ResponseDescribedGroup {
        group_state: group.state.into(),
        group_epoch: group.epochs.group,
        assignment_epoch: group.epochs.assignment,
        assignor_name: group.assignor.name().into(),
        members,
        ..Default::default()
    })
}

fn member(cx: &Context, id: &str, member: ConsumerMember) -> ResponseMember {
    let subscription = &member.profile.subscription;
    ResponseMember {
        member_id: id.into(),
        member_epoch: member.epoch,
        subscribed_topic_names: subscription.topics.iter().cloned().collect(),
        subscribed_topic_regex: Some(subscription.pattern.clone().unwrap_or_default()),
        assignment: assignment(cx, member.held.into_keys()),
        target_assignment: assignment(cx, member.target.into_iter()),
        member_type: member.profile.classic.is_none().into(),
        instance_id: member.profile.instance_id,
        rack_id: member.profile.rack_id,
        client_id: member.profile.client_id,
        client_host: member.profile.client_host,
    }
}

/// Leaves out topics that have been deleted.
fn assignment(cx: &Context, partitions: impl Iterator<Item = (Uuid, i32)>) -> ResponseAssignment {
    let catalog = cx.node.catalog.read();
    let topics = group_by_topic(partitions).into_iter().filter_map(|(topic_id, partitions)| {
        let topic_name = catalog.topic_by_id(topic_id)?.name.clone();
        Some(ResponseTopicPartitions { topic_id, topic_name, partitions })
    });
    ResponseAssignment { topic_partitions: topics.collect() }
}
