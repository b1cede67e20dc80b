//! ListTransactions. A placeholder.

use super::Context;
use crate::wire::list_transactions::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
