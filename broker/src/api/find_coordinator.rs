//! FindCoordinator: groups and transactional ids are spread over the brokers that are online.
//!
//! Those share one coordinator of each kind, so nothing is lost when a broker goes, and a client that
//! still talks to an earlier one is answered all the same.
//!
//! There are no share groups. Their keys get an error that clients do not retry, with a message that
//! says so.

use super::Context;
use super::admin::invalid_request;
use crate::cluster::Endpoint;
use crate::crc;
use crate::security::acl::{Operation, Resource};
use crate::wire::find_coordinator::{Coordinator, Request, Response};
use crate::wire::{ApiError, ErrorCode};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let endpoints = cx.endpoints();
    let find = |key: String| {
        let found = check(cx, request.key_type, &key).and_then(|()| coordinator(&endpoints, &key));
        Coordinator { key, ..found.unwrap_or_else(refusal) }
    };
    if cx.version >= 4 {
        let coordinators = request.coordinator_keys.into_iter().map(find).collect();
        return Response { coordinators, ..Default::default() };
    }
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
    Response { error_code, error_message, node_id, host, port, ..Default::default() }
}

fn check(cx: &Context, key_type: i8, key: &str) -> Result<(), ApiError> {
    match key_type {
        GROUP => cx.require(Operation::Describe, Resource::Group(key)),
        TRANSACTION => cx.require(Operation::Describe, Resource::TransactionalId(key)),
        SHARE => Err(invalid_request("This broker does not support share groups.")),
        _ => Err(invalid_request("The key type is unknown.")),
    }
}

/// The broker that scores highest for the key. So only its own keys move when one comes or goes.
pub(super) fn coordinator_of<'a>(endpoints: &'a [Endpoint], key: &str) -> Option<&'a Endpoint> {
    let seed = u64::from(crc::of(key.as_bytes())) << 32;
    endpoints.iter().max_by_key(|it| fastrand::Rng::with_seed(seed | it.id as u64).u64(..))
}

fn coordinator(endpoints: &[Endpoint], key: &str) -> Result<Coordinator, ApiError> {
    let Some(Endpoint { id, host, port, .. }) = coordinator_of(endpoints, key) else {
        return Err(ApiError::new(ErrorCode::COORDINATOR_NOT_AVAILABLE, "No broker is online."));
    };
    Ok(Coordinator { node_id: *id, host: host.clone(), port: (*port).into(), ..Default::default() })
}

fn refusal(error: ApiError) -> Coordinator {
    Coordinator {
        node_id: -1,
        port: -1,
        error_code: error.code,
        error_message: Some(error.message),
        ..Default::default()
    }
}
