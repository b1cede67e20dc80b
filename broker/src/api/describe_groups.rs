//! DescribeGroups: each group's state and members. A group that is named twice is answered once.
//!
//! A group that does not exist is `Dead`, which is an error only from version 6 (KIP-1043).

use std::collections::HashSet;

use super::Context;
use crate::group::{Description, MemberDescription};
use crate::wire::ErrorCode;
use crate::wire::describe_groups::{Group, Member, Request, Response};

/// Read, delete and describe, as bits numbered by Kafka's ACL operations. Anyone may do them all.
const GROUP_OPERATIONS: i32 = 1 << 3 | 1 << 6 | 1 << 8;

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let mut seen = HashSet::new();
    request.groups.retain(|id| seen.insert(id.clone()));
    let groups = request.groups.into_iter().map(|id| {
        let mut group = cx.node.groups.describe(&id).map_or_else(|| missing(cx, id), found);
        if request.include_authorized_operations && group.error_code == ErrorCode::NONE {
            group.authorized_operations = GROUP_OPERATIONS;
        }
        group
    });
    Response { groups: groups.collect(), ..Default::default() }
}

fn found(Description { summary, protocol, members }: Description) -> Group {
    Group {
        group_id: summary.id.to_string(),
        group_state: summary.state.name().into(),
        protocol_type: summary.protocol_type,
        protocol_data: protocol,
        members: members.into_iter().map(member).collect(),
        ..Default::default()
    }
}

fn missing(cx: &Context, group_id: String) -> Group {
    Group {
        error_code: if cx.version >= 6 { ErrorCode::GROUP_ID_NOT_FOUND } else { ErrorCode::NONE },
        error_message: Some(format!("Group {group_id} not found.")),
        group_id,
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
