//! ListConfigResources. A placeholder.

use super::Context;
use crate::wire::list_config_resources::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response::default()
}
