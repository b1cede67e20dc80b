//! Heartbeat: extends a member's session, and tells it of a rebalance. It never waits for a disk.

use super::Context;
use crate::group::Identity;
use crate::wire::heartbeat::{Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let who = Identity::new(&request.member_id, &request.group_instance_id);
    let result = cx.node.groups.heartbeat(&request.group_id, who, request.generation_id);
    Response { error_code: result.err().unwrap_or_default(), ..Default::default() }
}
