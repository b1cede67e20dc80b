//! EndTxn: answers once the decision is synced and, unless that takes long, its markers too.
//!
//! Version 5 bumps the producer's epoch, and tells it the new one (KIP-890).

use super::Context;
use super::transactional::{Dialect, check_gate};
use crate::txn::{Flow, Producer};
use crate::wire::end_txn::{Request, Response};

const DIALECT: Dialect = Dialect { fenced_since: Some(2), abortable_since: 4 };

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let flow = if cx.version >= 5 { Flow::Version2 } else { Flow::Classic };
    let ending = async {
        check_gate(cx)?;
        cx.node.transactions.end(&request.transactional_id, producer, request.committed, flow).await
    };
    let outcome = ending.await;
    let error_code = DIALECT.code(cx, &outcome);
    let Producer { id, epoch } = outcome.unwrap_or(Producer::NONE);
    Response { error_code, producer_id: id, producer_epoch: epoch, ..Response::default() }
}
