//! TxnOffsetCommit. A placeholder.

use super::Context;
use crate::wire::txn_offset_commit::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
