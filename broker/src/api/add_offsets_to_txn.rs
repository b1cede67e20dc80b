//! AddOffsetsToTxn: lets a transaction commit offsets for a group, once that is synced.

use super::Context;
use super::transactional::Dialect;
use crate::txn::{Participant, Producer};
use crate::wire::add_offsets_to_txn::{Request, Response};

const DIALECT: Dialect = Dialect { fenced_since: Some(2), abortable_since: 4 };

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (node, id) = (&cx.node, &request.transactional_id);
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let group = Participant::Group(request.group_id.into());
    let outcome = node.transactions.enlist(id, producer, [group].into(), &node.partitions).await;
    Response { error_code: DIALECT.code(cx, &outcome), ..Response::default() }
}
