//! DescribeGroups: each group's state and members. A group that is named twice is answered once.
//!
//! A group that does not exist, or is no classic one, is `Dead`. That is an error only from
//! version 6 (KIP-1043).

use std::collections::HashSet;

use super::Context;
use crate::group::{Description, MemberDescription};
use crate::security::acl::{Operation, Resource};
use crate::wire::describe_groups::{Group, Member, Request, Response};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let mut seen = HashSet::new();
    request.groups.retain(|id| seen.insert(id.clone()));
    let groups = request.groups.into_iter().map(|id| {
        let mut group = match cx.require(Operation::Describe, Resource::Group(&id)) {
            Ok(()) => cx.node.groups.describe(&id).map_or_else(|error| missing(cx, error), found),
            Err(refusal) => Group { error_code: refusal.code, ..Default::default() },
        };
        if request.include_authorized_operations && group.error_code == ErrorCode::NONE {
            group.authorized_operations = cx.authorized_operations(Resource::Group(&id));
        }
        Group { group_id: id, ..group }
    });
    Response { groups: groups.collect(), ..Default::default() }
}

fn found(Description { state, protocol_type, protocol, members }: Description) -> Group {
    Group {
        group_state: state.name().into(),
        protocol_type,
        protocol_data: protocol,
        members: members.into_iter().map(member).collect(),
        ..Default::default()
    }
}

fn missing(cx: &Context, error: ApiError) -> Group {
    Group {
        error_code: if cx.version >= 6 { error.code } else { ErrorCode::NONE },
        error_message: Some(error.message),
        group_state: "Dead".into(),
        ..Default::default()
    }
}

fn member(member: MemberDescription) -> Member {
    Member {
        member_id: member.id.to_string(),
        group_instance_id: member.instance_id,
        client_id: member.client_id,
        client_host: member.client_host,
        member_metadata: member.metadata,
        member_assignment: member.assignment,
    }
}
