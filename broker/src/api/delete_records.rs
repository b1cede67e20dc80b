//! DeleteRecords. A placeholder.

use super::Context;
use crate::wire::delete_records::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
