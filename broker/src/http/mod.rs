//! The HTTP port: `/metrics` for Prometheus, `/healthz` for whatever watches the process, the admin
//! API and Cruise Control's.

mod admin;
mod browse;
mod cruise;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod guard;
mod listener;
pub(crate) mod token;
mod volumes;
pub(crate) mod wishes;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

pub(crate) use admin::Undeletion;
pub(crate) use guard::Guard;
pub(crate) use volumes::Scrub;

use crate::backup::Rounds;
use crate::cluster::Cluster;
use crate::group::Groups;
use crate::lifecycle::{Core, Lifecycle};

const INDEX: &str = "Ottla\n\n/metrics\n/healthz\n/api/v1/policies\n/api/v1/decisions\n\
                     /api/v1/volumes\n/kafkacruisecontrol/state\n";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the routes report on, and act on.
#[derive(Clone)]
pub(crate) struct Parts {
    pub cluster: Arc<Cluster>,
    pub lifecycle: Arc<Lifecycle>,
    pub groups: Arc<Groups>,
    /// A read-only broker has none.
    pub rounds: Option<Arc<Rounds>>,
}

/// Serves until it is dropped.
pub(crate) async fn serve(listener: TcpListener, guard: Guard, registry: Registry, parts: Parts) {
    let Parts { cluster, lifecycle, .. } = parts.clone();
    let core = cluster.core.clone();
    let router = Router::new()
        .route("/", get(INDEX))
        .nest("/api/v1", admin::router(core.clone(), lifecycle).merge(browse::router(parts)))
        .nest("/api/v1/volumes", volumes::router(cluster.clone()))
        .merge(cruise::router(cluster.clone()))
        .layer(middleware::from_fn_with_state(core.clone(), check_gate))
        .route("/metrics", get(metrics).with_state(Arc::new(registry)))
        .route("/healthz", get(move || std::future::ready(health(&core))));
    listener::serve(listener, guard.around(router)).await
}

async fn check_gate(State(core): State<Arc<Core>>, request: Request, next: Next) -> Response {
    match core.gate.reason().filter(|_| !request.method().is_safe()) {
        Some(reason) => Refusal::new(StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    }
}

async fn metrics(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}

fn health(core: &Core) -> (StatusCode, String) {
    match core.tenure.fence().or_else(|| core.catalog.failure().map(|it| it.to_string())) {
        None => (StatusCode::OK, "ok\n".into()),
        Some(failure) => (StatusCode::SERVICE_UNAVAILABLE, format!("{failure}\n")),
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

/// Why a request was not carried out: a status, and `{"error": "..."}`.
struct Refusal(StatusCode, String);

impl Refusal {
    fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self(status, cause.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(serde_json::json!({ "error": self.1 }))).into_response()
    }
}
