//! SaslHandshake, where no login is due. [`super::login`] takes those that begin one.

use super::Context;
use crate::wire::ErrorCode;
use crate::wire::sasl_handshake::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    Response { error_code: ErrorCode::ILLEGAL_SASL_STATE, mechanisms: Vec::new() }
}
