//! The HTTP port: `/metrics` for Prometheus and `/healthz` for whatever watches the process.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;

use crate::lifecycle::Core;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) fn router(core: Arc<Core>, registry: Registry) -> Router {
    Router::new()
        .route("/", get("Ottla\n\n/metrics\n/healthz\n"))
        .route("/metrics", get(metrics).with_state(Arc::new(registry)))
        .route("/healthz", get(health).with_state(core))
}

async fn metrics(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}

/// Healthy means that every volume takes writes.
async fn health(State(core): State<Arc<Core>>) -> (StatusCode, String) {
    let volumes = core.partitions.volumes.values().filter_map(|volume| volume.failure());
    match volumes.chain(core.catalog.failure()).next() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(failure) => (StatusCode::SERVICE_UNAVAILABLE, format!("{failure}\n")),
    }
}
