//! ApiVersions. No features are announced, so clients use the classic protocols.

use super::Context;
use super::dispatch::SERVED;
use crate::wire::ErrorCode;
use crate::wire::api_versions::{ApiVersion, Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    // KIP-1242: a client may say whom it means to reach, and is sent back if that is not us.
    let error_code = match (request.cluster_id, request.node_id) {
        (None, -1) => return served(ErrorCode::NONE),
        (None, _) | (_, -1) => ErrorCode::INVALID_REQUEST,
        (Some(cluster), node)
            if node == cx.broker_id && cluster == cx.node.catalog.read().cluster_id =>
        {
            return served(ErrorCode::NONE);
        }
        _ => ErrorCode::REBOOTSTRAP_REQUIRED,
    };
    Response { error_code, ..Response::default() }
}

/// For a version that we do not know. The client tries again with one that is listed.
pub(super) fn unsupported() -> Response {
    served(ErrorCode::UNSUPPORTED_VERSION)
}

fn served(error_code: ErrorCode) -> Response {
    let mut api_keys = Vec::from_iter(SERVED.iter().map(|(api_key, versions)| ApiVersion {
        api_key: *api_key,
        min_version: *versions.start(),
        max_version: *versions.end(),
    }));
    api_keys.sort_unstable_by_key(|api| api.api_key);
    Response { error_code, api_keys, ..Response::default() }
}
