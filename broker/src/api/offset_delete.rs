//! OffsetDelete. A placeholder.

use super::Context;
use crate::wire::offset_delete::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
