//! SyncGroup: waits until the leader's assignment is on disk, and returns the member's share.
//! From version 5 the member must name the protocol that it takes the group to have.

use super::Context;
use crate::group::{Identity, SyncRequest};
use crate::wire::sync_group::{Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let names_protocol = cx.version >= 5;
    let shares = request.assignments.into_iter();
    let sync = SyncRequest {
        who: Identity::new(&request.member_id, &request.group_instance_id),
        generation: request.generation_id,
        protocol_type: names_protocol.then(|| request.protocol_type.as_deref().unwrap_or_default()),
        protocol: names_protocol.then(|| request.protocol_name.as_deref().unwrap_or_default()),
        assignments: shares.map(|share| (share.member_id, share.assignment)).collect(),
    };
    match cx.node.groups.sync(&request.group_id, sync).await {
        Ok(synced) => Response {
            protocol_type: Some(synced.protocol_type),
            protocol_name: Some(synced.protocol),
            assignment: synced.assignment,
            ..Default::default()
        },
        Err(error_code) => Response { error_code, ..Default::default() },
    }
}
