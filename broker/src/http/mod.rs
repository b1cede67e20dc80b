//! The HTTP port: `/metrics` for Prometheus and `/healthz` for whatever watches the process.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::disk::StorageError;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

// A probe that leaks connections must not use up the descriptors that the logs need.
const CONNECTIONS_MAX: usize = 16;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// With every place taken, the oldest connection gets only this long.
const CROWDED_TIMEOUT: Duration = Duration::from_millis(500);
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

/// Serves until it is dropped. `failure` tells why the broker takes no writes, if it does not.
pub(crate) async fn serve(
    listener: TcpListener,
    registry: Registry,
    failure: impl Fn() -> Option<StorageError> + Clone + Send + Sync + 'static,
) {
    let router = Router::new()
        .route("/", get("Ottla\n\n/metrics\n/healthz\n"))
        .route("/metrics", get(metrics).with_state(Arc::new(registry)))
        .route("/healthz", get(move || std::future::ready(health(failure()))));
    let mut connections: VecDeque<(Instant, AbortOnDropHandle<_>)> = VecDeque::new();
    loop {
        connections.retain(|(_, task)| !task.is_finished());
        if connections.len() >= CONNECTIONS_MAX
            && let Some((accepted, mut oldest)) = connections.pop_front()
            && timeout_at(accepted + CROWDED_TIMEOUT, &mut oldest).await.is_err()
        {
            oldest.abort();
            _ = oldest.await;
        }
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_DELAY).await;
            continue;
        };
        let (socket, service) = (TokioIo::new(socket), TowerToHyperService::new(router.clone()));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(socket, service);
        let task = tokio::spawn(timeout(CONNECTION_TIMEOUT, connection));
        connections.push_back((Instant::now(), AbortOnDropHandle::new(task)));
    }
}

async fn metrics(State(registry): State<Arc<Registry>>) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    text::encode(&mut body, &registry).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], body))
}

fn health(failure: Option<StorageError>) -> (StatusCode, String) {
    match failure {
        None => (StatusCode::OK, "ok\n".into()),
        Some(failure) => (StatusCode::SERVICE_UNAVAILABLE, format!("{failure}\n")),
    }
}
