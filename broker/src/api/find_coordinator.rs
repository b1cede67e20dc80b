//! FindCoordinator: groups and transactional ids are spread over the brokers that are online.
//!
//! Those share one coordinator of each kind, so nothing is lost when a broker goes, and a client that
//! still talks to an earlier one is answered all the same.
//!
//! There are no share groups. Their keys get an error that clients do not retry, with a message that
//! says so.

use super::Context;
use crate::cluster::Endpoint;
use crate::wire::ErrorCode;
use crate::wire::find_coordinator::{Coordinator, Request, Response};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let endpoints = cx.endpoints();
    let find = |key: &str| match request.key_type {
        GROUP | TRANSACTION => coordinator(&endpoints, key),
        SHARE => refusal("This broker does not support share groups."),
        _ => refusal("The key type is unknown."),
    };
    let for_key = |key: &String| Coordinator { key: key.clone(), ..find(key) };
    let coordinators = request.coordinator_keys.iter().map(for_key).collect();
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(&request.key);
    Response { error_code, error_message, node_id, host, port, coordinators, ..Default::default() }
}

/// The broker that scores highest for the key. So only its own keys move when one comes or goes.
pub(super) fn coordinator_of<'a>(endpoints: &'a [Endpoint], key: &str) -> Option<&'a Endpoint> {
    let seed = u64::from(crc32c::crc32c(key.as_bytes())) << 32;
    endpoints.iter().max_by_key(|it| fastrand::Rng::with_seed(seed | it.id as u64).u64(..))
}

fn coordinator(endpoints: &[Endpoint], key: &str) -> Coordinator {
    let Some(Endpoint { id, host, port, .. }) = coordinator_of(endpoints, key) else {
        return Coordinator {
            error_code: ErrorCode::COORDINATOR_NOT_AVAILABLE,
            ..refusal("No broker is online.")
        };
    };
    Coordinator { node_id: *id, host: host.clone(), port: (*port).into(), ..Default::default() }
}

fn refusal(message: &str) -> Coordinator {
    Coordinator {
        node_id: -1,
        port: -1,
        error_code: ErrorCode::INVALID_REQUEST,
        error_message: Some(message.into()),
        ..Default::default()
    }
}
