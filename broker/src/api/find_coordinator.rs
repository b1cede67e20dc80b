//! FindCoordinator: the first broker coordinates every group, whatever its id.
//!
//! There are no transactions and no share groups. Their keys get an error that clients do not
//! retry, with a message that says so.

use super::{Context, Endpoint};
use crate::wire::ErrorCode;
use crate::wire::find_coordinator::{Coordinator, Request, Response};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;

const NO_TRANSACTIONS: &str = "This broker does not support transactions.";

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let found = match request.key_type {
        GROUP => group_coordinator(cx),
        // librdkafka stops at version 2, and retries every other code until it times out.
        TRANSACTION if cx.version <= 2 => Coordinator {
            error_code: ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
            ..refusal(NO_TRANSACTIONS)
        },
        TRANSACTION => refusal(NO_TRANSACTIONS),
        SHARE => refusal("This broker does not support share groups."),
        _ => refusal("The key type is unknown."),
    };
    let for_key = |key| Coordinator { key, ..found.clone() };
    let coordinators = request.coordinator_keys.into_iter().map(for_key).collect();
    let Coordinator { node_id, host, port, error_code, error_message, .. } = found;
    Response { error_code, error_message, node_id, host, port, coordinators, ..Default::default() }
}

fn group_coordinator(cx: &Context) -> Coordinator {
    let Endpoint { id, host, port, .. } = &cx.node.endpoints[0];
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
