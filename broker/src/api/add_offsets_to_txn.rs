//! AddOffsetsToTxn. A placeholder.

use super::Context;
use crate::wire::add_offsets_to_txn::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
