//! DeleteGroups: removes empty groups with their offsets, and answers once that is synced.
//! A group that is named twice is answered once.

use std::collections::HashSet;

use super::Context;
use crate::wire::delete_groups::{Request, Response, ResponseGroup};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (mut ids, mut seen) = (request.groups_names, HashSet::new());
    ids.retain(|id| seen.insert(id.clone()));
    let results = cx.node.groups.delete(&ids).await;
    let results = ids.into_iter().zip(results).map(|(group_id, result)| ResponseGroup {
        group_id,
        error_code: result.err().unwrap_or_default(),
        error_message: None,
    });
    Response { results: results.collect(), ..Default::default() }
}
