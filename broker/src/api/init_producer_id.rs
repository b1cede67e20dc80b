//! InitProducerId. Without a transactional id, each call gives a new producer id, as in Kafka.
//!
//! With one, it fences whoever had that id, and waits briefly for the abort of any transaction of
//! theirs, or else answers `CONCURRENT_TRANSACTIONS`. Version 6, for two-phase commits (KIP-939), is
//! left out.

use super::Context;
use super::transactional::{Dialect, check_gate};
use crate::txn::Producer;
use crate::wire::ErrorCode;
use crate::wire::init_producer_id::{Request, Response};

const DIALECT: Dialect = Dialect { fenced_since: Some(4), abortable_since: 5 };

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let outcome = init(cx, request).await;
    let error_code = DIALECT.code(cx, &outcome);
    let Producer { id, epoch } = outcome.unwrap_or(Producer::NONE);
    Response { error_code, producer_id: id, producer_epoch: epoch, ..Response::default() }
}

async fn init(cx: &Context, request: Request) -> Result<Producer, ErrorCode> {
    let claim = match (request.producer_id, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    match request.transactional_id {
        Some(id) => {
            check_gate(cx)?;
            cx.node.transactions.init(&id, request.transaction_timeout_ms, claim).await
        }
        // Even behind a closed gate, so that the producer gets as far as being told why.
        None => cx.node.transactions.new_producer().await,
    }
}
