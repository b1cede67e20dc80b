//! Why a request was not carried out: a status, and `{"error": "..."}`.

use axum::Json;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const CAUSE_BYTES_MAX: usize = 4096;

pub(super) struct Refusal(StatusCode, String);

impl Refusal {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self(status, cause.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}

/// Gives axum's own refusals of the admin API that shape too: a bad path, method, query or size.
pub(super) async fn in_one_shape(request: Request, next: Next) -> Response {
    let is_admin = request.uri().path().starts_with("/api/");
    let response = next.run(request).await;
    let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
    if !is_admin || !status.is_client_error() || kind.is_some_and(|it| it == "application/json") {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let cause = match to_bytes(body, CAUSE_BYTES_MAX).await.unwrap_or_default() {
        said if said.is_empty() => format!("{status}; docs/admin-api.md lists the routes"),
        said => String::from_utf8_lossy(&said).into_owned(),
    };
    head.headers.remove(header::CONTENT_TYPE);
    head.headers.remove(header::CONTENT_LENGTH);
    (head.headers, Refusal::new(status, cause)).into_response()
}
