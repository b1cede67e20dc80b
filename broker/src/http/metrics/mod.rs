//! `/metrics`: the name and meaning of every metric but the policies', in the order of
//! docs/metrics.md. Gauges are read off the broker's state for each scrape, which never waits for a
//! disk or the store.

mod broker;
mod lag;
mod page;
mod process;
mod topics;

use std::fmt;

pub(crate) use process::resident_bytes;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use prometheus_client::encoding::text;
use prometheus_client::registry::Registry;

use self::page::Page;
use super::Parts;
use super::turns::Turns;

/// Stands for the topics or groups that have no series of their own. No real one is shown so.
const OTHER: &str = "(other)";

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const CLASSIC: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn route(parts: Parts) -> MethodRouter {
    let turns = Turns::default();
    get(async move |headers: HeaderMap| {
        let mut accepted = headers.get_all(header::ACCEPT).iter().flat_map(|it| it.to_str());
        let is_open = accepted.any(|types| types.contains("application/openmetrics-text"));
        let reply = turns.run(move || match is_open {
            true => scrape(&parts).map(|text| (OPEN_METRICS, text)),
            false => scrape(&parts).map(|text| (CLASSIC, page::to_classic(&text))),
        });
        match reply.await {
            Ok((format, text)) => ([(header::CONTENT_TYPE, format)], text).into_response(),
            Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    })
}

/// In OpenMetrics. Blocks.
fn scrape(parts: &Parts) -> Result<String, fmt::Error> {
    let mut page = Page::default();
    broker::write(&mut page, parts);
    topics::write(&mut page, parts);
    lag::write(&mut page, parts);
    process::write(&mut page);

    let (mut registry, mut text) = (Registry::default(), String::new());
    parts.cluster.core.policies.register(&mut registry);
    registry.register_collector(Box::new(page));
    text::encode(&mut text, &registry).map(|()| text)
}
