//! The HTTP port: the dashboard, `/metrics` for Prometheus, `/healthz` and `/readyz` for whatever
//! watches the process, the admin API and Cruise Control's.

mod admin;
mod browse;
mod cruise;
mod dashboard;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod guard;
mod health;
mod listener;
mod metrics;
mod modules;
mod problems;
mod refusal;
mod server;
pub(crate) mod token;
mod turns;
mod volumes;
pub(crate) mod wishes;

use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;

pub(crate) use admin::Undeletion;
pub(crate) use guard::Guard;
pub(crate) use listener::Port;
pub(crate) use metrics::resident_bytes;
pub(crate) use server::Server;
pub(crate) use volumes::Scrub;

use self::refusal::Refusal;
use crate::backup::Rounds;
use crate::cluster::Cluster;
use crate::group::Groups;
use crate::lifecycle::{Core, Lifecycle};

/// What the routes report on, and act on.
#[derive(Clone)]
pub(crate) struct Parts {
    pub cluster: Arc<Cluster>,
    pub lifecycle: Arc<Lifecycle>,
    pub groups: Arc<Groups>,
    /// A read-only broker has none.
    pub rounds: Option<Arc<Rounds>>,
    /// The guard counts them, and is older than the broker's metrics.
    pub wrong_tokens: Counter,
}

pub(crate) fn start(port: Port, guard: Guard, wrong_tokens: Counter) -> Server {
    Server::start(|router| {
        let router = router.layer(middleware::from_fn(refusal::in_one_shape));
        listener::serve(port, guard.around(router, wrong_tokens))
    })
}

/// Every route but `/metrics`, which outlasts them.
fn router(parts: Parts) -> Router {
    let Parts { cluster, lifecycle, .. } = parts.clone();
    let core = cluster.core.clone();
    dashboard::router()
        .nest(
            "/api/v1",
            admin::router(core.clone(), lifecycle).merge(browse::router(parts.clone())),
        )
        .nest("/api/v1/volumes", volumes::router(cluster.clone()))
        .merge(cruise::router(cluster))
        .layer(middleware::from_fn_with_state(core, check_gate))
        .merge(health::router(parts))
}

async fn check_gate(State(core): State<Arc<Core>>, request: Request, next: Next) -> Response {
    match core.gate.reason().filter(|_| !request.method().is_safe()) {
        Some(reason) => Refusal::new(StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    }
}

type Reply<T> = Result<Json<T>, Refusal>;

/// For a route that takes none: whoever adds `dry_run=true` must not get the real thing.
type NoParameters = Query<Nothing>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}
