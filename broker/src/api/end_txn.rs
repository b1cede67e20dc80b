//! EndTxn. A placeholder.

use super::Context;
use crate::wire::end_txn::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
