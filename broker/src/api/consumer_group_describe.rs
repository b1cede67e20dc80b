//! ConsumerGroupDescribe. A placeholder.

use super::Context;
use crate::wire::consumer_group_describe::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
