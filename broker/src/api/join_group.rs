//! JoinGroup: waits, for as long as the rebalance takes, until the member is in a generation.
//!
//! From version 4 a new dynamic member is first sent back with an id. From version 9 a static
//! leader that returns to a stable group is told to skip the assignment.

use bytes::Bytes;

use super::Context;
use crate::group::{self, JoinReply, JoinRequest, Joined, MemberDescription};
use crate::wire::ErrorCode;
use crate::wire::join_group::{Member, Protocol, Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let refusal = |error_code, member_id| Response { error_code, member_id, ..Default::default() };
    let Ok(session_timeout_ms) = request.session_timeout_ms.try_into() else {
        return refusal(ErrorCode::INVALID_SESSION_TIMEOUT, request.member_id);
    };
    let offer = |Protocol { name, metadata }| group::Protocol { name, metadata };
    let join = JoinRequest {
        member_id: request.member_id.clone(),
        protocol_type: request.protocol_type,
        member: group::Member {
            instance_id: request.group_instance_id,
            client_id: cx.client_id.clone(),
            client_host: client_host(cx),
            session_timeout_ms,
            // Version 0 has the one timeout for both.
            rebalance_timeout_ms: request
                .rebalance_timeout_ms
                .try_into()
                .unwrap_or(session_timeout_ms),
            protocols: request.protocols.into_iter().map(offer).collect(),
            assignment: Bytes::new(),
        },
        can_rejoin_with_id: cx.version >= 4,
        can_skip_assignment: cx.version >= 9,
    };
    match cx.node.groups.join(&request.group_id, join).await {
        Err(error_code) => refusal(error_code, request.member_id),
        Ok(JoinReply::IdRequired(id)) => refusal(ErrorCode::MEMBER_ID_REQUIRED, id.to_string()),
        Ok(JoinReply::Joined(joined)) => welcome(joined),
    }
}

/// Kafka's tools print this as it is, and Java writes an address so.
pub(super) fn client_host(cx: &Context) -> String {
    format!("/{}", cx.peer.ip().to_canonical())
}

fn welcome(joined: Joined) -> Response {
    Response {
        generation_id: joined.generation,
        protocol_type: Some(joined.protocol_type),
        protocol_name: Some(joined.protocol),
        leader: joined.leader.to_string(),
        skip_assignment: joined.skip_assignment,
        member_id: joined.member_id.to_string(),
        members: joined.members.into_iter().map(member).collect(),
        ..Default::default()
    }
}

fn member(member: MemberDescription) -> Member {
    Member {
        member_id: member.id.to_string(),
        group_instance_id: member.instance_id,
        metadata: member.metadata,
    }
}
