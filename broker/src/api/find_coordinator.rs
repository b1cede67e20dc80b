//! FindCoordinator: groups are spread over the brokers that are online.
//!
//! All share one coordinator, so a group loses nothing when its broker goes, and a member that
//! still talks to an earlier one is answered all the same.
//!
//! There are no transactions and no share groups. Their keys get an error that clients do not
//! retry, with a message that says so.

use super::Context;
use crate::cluster::Endpoint;
use crate::wire::ErrorCode;
use crate::wire::find_coordinator::{Coordinator, Request, Response};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

const NO_TRANSACTIONS: &str = "This broker does not support transactions.";

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let endpoints = cx.node.endpoints();
    let find = |key: &str| match request.key_type {
        GROUP => group_coordinator(&endpoints, key),
        // librdkafka stops at version 2, and retries every other code until it times out.
        TRANSACTION if cx.version <= 2 => Coordinator {
            error_code: ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            ..refusal(NO_TRANSACTIONS)
        },
        TRANSACTION => refusal(NO_TRANSACTIONS),
        SHARE => refusal("This broker does not support share groups."),
        _ => refusal("The key type is unknown."),
    };
    let for_key = |key: &String| Coordinator { key: key.clone(), ..find(key) };
    let coordinators = request.coordinator_keys.iter().map(for_key).collect();
    let Coordinator { node_id, host, port, error_code, error_message, .. } = find(&request.key);
    Response { error_code, error_message, node_id, host, port, coordinators, ..Default::default() }
}

/// The broker that scores highest for the group. So only its own groups move when one comes or goes.
pub(super) fn coordinator_of<'a>(endpoints: &'a [Endpoint], group: &str) -> Option<&'a Endpoint> {
    let seed = u64::from(crc32c::crc32c(group.as_bytes())) << 32;
    endpoints.iter().max_by_key(|it| fastrand::Rng::with_seed(seed | it.id as u64).u64(..))
}

fn group_coordinator(endpoints: &[Endpoint], group: &str) -> Coordinator {
    let Some(Endpoint { id, host, port, .. }) = coordinator_of(endpoints, group) else {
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
