//! SaslAuthenticate, where no login is under way. [`super::login`] takes the others.

use super::Context;
use crate::wire::ErrorCode;
use crate::wire::sasl_authenticate::{Request, Response};

pub(super) async fn handle(_: &Context, _: Request) -> Response {
    let message = "this listener asks for no login, or the client has logged in already";
    Response {
        error_code: ErrorCode::ILLEGAL_SASL_STATE,
        error_message: Some(message.into()),
        ..Response::default()
    }
}
