//! LeaveGroup: removes one member or, from version 3, several, each with an error of its own.

use super::Context;
use crate::group::Identity;
use crate::wire::leave_group::{Request, RequestMember, Response, ResponseMember};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let is_batch = cx.version >= 3;
    let members = match is_batch {
        true => request.members,
        false => vec![RequestMember { member_id: request.member_id, ..Default::default() }],
    };
    let leavers = members.iter().map(|it| Identity::new(&it.member_id, &it.group_instance_id));
    let results = match cx.node.groups.leave(&request.group_id, &Vec::from_iter(leavers)).await {
        Ok(results) => results,
        Err(error_code) => return Response { error_code, ..Default::default() },
    };
    let answers = members.into_iter().zip(results).map(|(member, result)| ResponseMember {
        member_id: member.member_id,
        group_instance_id: member.group_instance_id,
        error_code: result.err().unwrap_or_default(),
    });
    let members: Vec<_> = answers.collect();
    let only_member = members.first().filter(|_| !is_batch);
    let error_code = only_member.map(|member| member.error_code).unwrap_or_default();
    Response { error_code, members, ..Default::default() }
}
