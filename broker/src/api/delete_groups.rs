//! DeleteGroups: removes empty groups with their offsets, and answers once that is synced.
//! A group that is named twice is answered once.

use std::collections::HashSet;

use super::Context;
use crate::security::acl::{Operation, Resource};
use crate::wire::delete_groups::{Request, Response, ResponseGroup};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (mut ids, mut seen) = (request.groups_names, HashSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    let checks =
        Vec::from_iter(ids.iter().map(|id| cx.require(Operation::Delete, Resource::Group(id))));
    let allowed = ids.iter().zip(&checks).filter(|(_, it)| it.is_ok()).map(|(id, _)| id.clone());
    let mut deleted = cx.node.groups.delete(&Vec::from_iter(allowed)).await.into_iter();
    let results = ids.into_iter().zip(checks).map(|(group_id, check)| {
        let error_code = match check {
            Ok(()) => deleted.next().and_then(Result::err).unwrap_or_default(),
            Err(refusal) => refusal.code,
        };
        ResponseGroup { group_id, error_code, error_message: None }
    });
    Response { results: results.collect(), ..Default::default() }
}
