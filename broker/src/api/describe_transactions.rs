//! DescribeTransactions. A placeholder.

use super::Context;
use crate::wire::describe_transactions::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
