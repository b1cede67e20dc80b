//! DescribeAcls: the rules that a filter selects, by resource. Version 0 knows only literal ones.

use super::{Context, acl_requests};
use crate::security::acl::Acl;
use crate::wire::ApiError;
use crate::wire::describe_acls::{Request, Response, ResponseAcl, ResponseResource};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    match describe(cx, request) {
        Ok(resources) => Response { resources, ..Response::default() },
        Err(ApiError { code, message }) => {
            Response { error_code: code, error_message: Some(message), ..Response::default() }
        }
    }
}

fn describe(cx: &Context, request: Request) -> Result<Vec<ResponseResource>, ApiError> {
    acl_requests::check(cx, 1)?;
    let filter = acl_requests::filter(request)?;
    let selected =
        Vec::from_iter(cx.node.catalog.read().acls.iter().filter(|it| filter.selects(it)).cloned());
    let by_resource = selected
        .chunk_by(|a, b| (a.resource, a.pattern, &a.name) == (b.resource, b.pattern, &b.name));
    let resources = by_resource.map(|acls| ResponseResource {
        resource_type: acls[0].resource as i8,
        resource_name: acls[0].name.clone(),
        pattern_type: acls[0].pattern as i8,
        acls: acls.iter().map(|acl| entry(acl)).collect(),
    });
    Ok(resources.collect())
}

fn entry(acl: &Acl) -> ResponseAcl {
    ResponseAcl {
        principal: acl.principal.clone(),
        host: acl.host.clone(),
        operation: acl.operation as i8,
        permission_type: acl.permission as i8,
    }
}
