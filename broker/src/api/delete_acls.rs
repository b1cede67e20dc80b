//! DeleteAcls: a filter that is malformed fails alone. What the others select is removed together,
//! and no longer counts by the time of the reply.

use super::access::Refuse;
use super::{Context, acl_requests};
use crate::security::acl::Acl;
use crate::wire::ApiError;
use crate::wire::delete_acls::{FilterResult, MatchingAcl, Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    if let Err(error) = acl_requests::check(cx, request.filters.len()) {
        return request.refuse(error);
    }
    let (mut sound, filters) = (Vec::new(), request.filters.into_iter().map(acl_requests::filter));
    let checks = Vec::from_iter(filters.map(|filter| filter.map(|it| sound.push(it))));
    let mut deleted = cx.node.topics.delete_acls(sound, &cx.principal).await.map(Vec::into_iter);
    let results = checks.into_iter().map(|check| {
        match check.and_then(|()| deleted.as_mut().map_err(|error| error.clone())) {
            Ok(deleted) => FilterResult {
                matching_acls: deleted.next().iter().flatten().map(|it| matching(it)).collect(),
                ..FilterResult::default()
            },
            Err(ApiError { code, message }) => FilterResult {
                error_code: code,
                error_message: Some(message),
                matching_acls: Vec::new(),
            },
        }
    });
    Response { filter_results: results.collect(), ..Response::default() }
}

fn matching(acl: &Acl) -> MatchingAcl {
    MatchingAcl {
        resource_type: acl.resource as i8,
        resource_name: acl.name.clone(),
        pattern_type: acl.pattern as i8,
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
        ..MatchingAcl::default()
    }
}
