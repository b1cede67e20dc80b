//! CreateAcls: a rule that is malformed fails alone. The others are stored together, and are in
//! force before the reply.

use std::sync::Arc;

use super::Context;
use super::access::Refuse;
use super::acl_requests::{self, term};
use super::admin::{code_and_message, invalid_request};
use crate::security::acl::Acl;
use crate::wire::ApiError;
use crate::wire::create_acls::{Creation, CreationResult, Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    if let Err(error) = acl_requests::check(cx, request.creations.len()) {
        return request.refuse(error);
    }
    let acls = Vec::from_iter(request.creations.into_iter().map(acl));
    let sound = acls.iter().flatten().cloned().collect();
    let stored = cx.node.topics.create_acls(sound, &cx.principal).await;
    let results = acls.into_iter().map(|acl| {
        let (error_code, error_message) = code_and_message(acl.and_then(|_| stored.clone()));
        CreationResult { error_code, error_message }
    });
    Response { results: results.collect(), ..Response::default() }
}

fn acl(asked: Creation) -> Result<Arc<Acl>, ApiError> {
    let acl = Acl {
        resource: term(asked.resource_type)?,
        pattern: term(asked.resource_pattern_type)?,
        name: asked.resource_name,
        principal: asked.principal,
        host: asked.host,
        operation: term(asked.operation)?,
        permission: term(asked.permission_type)?,
    };
    acl.check().map_err(invalid_request)?;
    Ok(acl.into())
}
