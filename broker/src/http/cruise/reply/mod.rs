//! The replies, each in JSON and as text.
//!
//! What is not measured, such as a volume's share of the CPU, is `null` in JSON and `-` in text.

mod cluster;
mod figures;
mod load;
mod partitions;
mod proposals;
mod state;
mod statistics;
mod tasks;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use url::form_urlencoded;

pub(super) use cluster::ClusterQuery;
pub(super) use load::LoadQuery;
pub(super) use partitions::PartitionQuery;
pub(super) use proposals::Proposals;
pub(super) use state::StateQuery;
pub(super) use tasks::TaskQuery;

/// Clients go by this to know that any reply but a 202 is final.
const API_VERSION: &str = "2.5.0";

pub(super) trait Reply {
    fn status(&self) -> StatusCode {
        StatusCode::OK
    }

    /// An object.
    fn json(&self) -> Value;

    fn text(&self) -> String;
}

#[derive(Clone, Copy)]
pub(super) enum Format {
    Json,
    Text,
}

#[derive(Clone)]
pub(super) struct Rendered {
    pub status: StatusCode,
    pub format: Format,
    pub body: String,
}

impl Format {
    /// This cannot fail, because a mistake in the query has to be reported in some format.
    pub fn wanted_by(query: &str) -> Self {
        let is_json = form_urlencoded::parse(query.as_bytes()).any(|(name, value)| {
            name.eq_ignore_ascii_case("json") && value.eq_ignore_ascii_case("true")
        });
        if is_json { Self::Json } else { Self::Text }
    }

    pub fn render(self, reply: &impl Reply) -> Rendered {
        let body = match self {
            Self::Json => merged(reply.json(), json!({ "version": 1 })).to_string(),
            Self::Text => reply.text(),
        };
        Rendered { status: reply.status(), format: self, body }
    }
}

impl IntoResponse for Rendered {
    fn into_response(self) -> Response {
        let content_type = match self.format {
            Format::Json => "application/json; charset=utf-8",
            Format::Text => "text/plain; charset=utf-8",
        };
        let headers = [
            (header::CONTENT_TYPE.as_str(), content_type),
            ("cruise-control-version", API_VERSION),
            ("cruise-control-commit_id", concat!("ottla-", env!("CARGO_PKG_VERSION"))),
        ];
        (self.status, headers, self.body).into_response()
    }
}

pub(super) struct Stopped;

impl Reply for Stopped {
    fn json(&self) -> Value {
        json!({ "message": self.text().trim_end() })
    }

    fn text(&self) -> String {
        "Proposal execution stopped.\n".into()
    }
}

/// The members of two objects.
fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(members), Value::Object(more)) = (&mut first, second) {
        members.extend(more);
    }
    first
}
