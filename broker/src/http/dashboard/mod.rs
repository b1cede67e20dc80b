//! The page at `/`. Its files lie beside this one, and are served as they are written.

use std::sync::LazyLock;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse};
use axum::routing::get;

use crate::crc;

macro_rules! assets {
    ($($name:literal,)*) => { &[$(($name, include_str!($name)),)*] };
}

const PAGE: &str = include_str!("index.html");
static ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "icon.svg",
    "main.js",
    "pulse.js",
    "route.js",
    "shell.js",
    "styles/figures.css",
    "styles/forms.css",
    "styles/page.css",
    "styles/records.css",
    "styles/tables.css",
    "styles/widgets.css",
    "ui/chart.js",
    "ui/dialog.js",
    "ui/dom.js",
    "ui/format.js",
    "ui/inert.js",
    "ui/strip.js",
    "ui/table.js",
    "ui/widgets.js",
    "views/decisions.js",
    "views/groups.js",
    "views/new-topic.js",
    "views/overview.js",
    "views/partition.js",
    "views/partitions.js",
    "views/policies.js",
    "views/problems.js",
    "views/record.js",
    "views/records.js",
    "views/topic.js",
    "views/topics.js",
    "views/versions.js",
    "views/volumes.js",
];

/// Whatever a record or a name holds, it cannot become markup or code, nor be sent anywhere. And no
/// other site can frame the page, to have its buttons clicked.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types 'none'";

/// Part of each asset's address. So browsers can keep them, and never mix two releases.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let add = |sum, (_, text): &(_, &str)| crc::extend(sum, text.as_bytes());
    format!("{:08x}", ASSETS.iter().fold(0, add))
});

pub(super) fn router() -> Router {
    Router::new().route("/", get(page)).route("/assets/{build}/{*name}", get(asset))
}

async fn page() -> impl IntoResponse {
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-cache")];
    (headers, Html(PAGE.replace("BUILD", &BUILD)))
}

async fn asset(
    Path((build, name)): Path<(String, String)>,
) -> Result<impl IntoResponse, StatusCode> {
    let found = ASSETS.iter().find(|(known, _)| *known == name && build == *BUILD);
    let &(_, text) = found.ok_or(StatusCode::NOT_FOUND)?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let for_ever = "private, max-age=31536000, immutable";
    Ok(([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, for_ever)], text))
}
