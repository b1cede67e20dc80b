//! `/healthz` fails if a restart may help, and `/readyz` if clients cannot be served.
//!
//! The body's first line is the verdict, and each further one a problem.

use std::fmt::Write;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

use super::problems::{Problem, Severity, fatal, problems};
use super::turns::Turns;
use super::{Parts, Refusal};

pub(super) fn router(parts: Parts) -> Router {
    let (core, turns) = (parts.cluster.core.clone(), Turns::default());
    let ready = async move || verdict(&turns.run(move || problems(&parts)).await);
    Router::new()
        .route("/healthz", get(async move || verdict(&Vec::from_iter(fatal(&core)))))
        .route("/readyz", get(ready))
}

/// For a broker that is starting or stopping, which a restart would only set back.
pub(super) fn router_while(state: &'static str, reason: &'static str) -> Router {
    let unavailable = StatusCode::SERVICE_UNAVAILABLE;
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get((unavailable, format!("unready\n{state}: {reason}\n"))))
        .fallback(async move || {
            Refusal::new(unavailable, format!("the broker is {state}: {reason}"))
        })
}

/// Takes the worst problem first.
fn verdict(problems: &[Problem]) -> (StatusCode, String) {
    let (status, word) = match problems.first().map(|worst| worst.severity) {
        None => (StatusCode::OK, "ok"),
        Some(Severity::Degraded) => (StatusCode::OK, "degraded"),
        Some(Severity::Unready) => (StatusCode::SERVICE_UNAVAILABLE, "unready"),
        Some(Severity::Unhealthy) => (StatusCode::SERVICE_UNAVAILABLE, "unhealthy"),
    };
    let mut body = format!("{word}\n");
    problems.iter().for_each(|it| _ = writeln!(body, "{}: {}", it.kind, it.message));
    (status, body)
}
