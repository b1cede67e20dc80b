//! ApiVersions, and the features by which clients choose the newer protocols.

use super::Context;
use super::dispatch::SERVED;
use crate::wire::ErrorCode;
use crate::wire::api_versions::{
    ApiVersion, FinalizedFeature, Request, Response, SupportedFeature,
};

/// Each has one level, which cannot be changed. Clients of the older protocols are served anyway.
const FEATURES: [(&str, i16); 2] = [("group.version", 1), ("transaction.version", 2)];
/// The Java client ignores finalized features that come without an epoch.
const FEATURES_EPOCH: i64 = 1;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let software = [&request.client_software_name, &request.client_software_version];
    if cx.version >= 3 && !software.into_iter().all(|it| is_label(it)) {
        return Response { error_code: ErrorCode::INVALID_REQUEST, ..Response::default() };
    }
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

/// What KIP-511 allows as the name or version of a client.
fn is_label(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|it| is_plain(it) || matches!(it, '-' | '.'))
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
    let supported = FEATURES.map(|(name, level)| SupportedFeature {
        name: name.into(),
        min_version: level,
        max_version: level,
    });
    let finalized = FEATURES.map(|(name, level)| FinalizedFeature {
        name: name.into(),
        min_version_level: level,
        max_version_level: level,
    });
    Response {
        error_code,
        api_keys,
        supported_features: supported.into(),
        finalized_features_epoch: FEATURES_EPOCH,
        finalized_features: finalized.into(),
        ..Response::default()
    }
}
