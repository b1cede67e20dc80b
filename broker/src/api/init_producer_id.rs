//! InitProducerId, for idempotent producers. As in Kafka, each call gives a new id.
//!
//! A transactional id is refused with an error that no client retries.

use super::Context;
use crate::wire::ErrorCode;
use crate::wire::init_producer_id::{Request, Response};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let error_code = match request.transactional_id.as_deref() {
        Some("") => ErrorCode::INVALID_REQUEST,
        Some(_) => ErrorCode::UNSUPPORTED_VERSION,
        None if (request.producer_id == -1) != (request.producer_epoch == -1) => {
            ErrorCode::INVALID_REQUEST
        }
        None => match cx.node.producer_ids.next(&cx.node.catalog).await {
            Ok(producer_id) => {
                return Response { producer_id, producer_epoch: 0, ..Response::default() };
            }
            Err(_logged) => ErrorCode::COORDINATOR_NOT_AVAILABLE,
        },
    };
    Response { error_code, ..Response::default() }
}
