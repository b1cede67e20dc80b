//! WriteTxnMarkers. A placeholder.

use super::Context;
use crate::wire::write_txn_markers::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
