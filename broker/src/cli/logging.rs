//! Sends `tracing` events to standard error, filtered by `OTTLA_LOG` or else `RUST_LOG`.

use std::env;
use std::io::{self, IsTerminal};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub(super) fn start() {
    let is_set = |variable| env::var(variable).ok().filter(|value| !value.trim().is_empty());
    let wanted = is_set("OTTLA_LOG").or_else(|| is_set("RUST_LOG"));
    let parsed = wanted.as_deref().unwrap_or("info").trim().parse::<Targets>();
    let targets = parsed.as_ref().cloned().unwrap_or_default();
    // A filter that is misspelt, or meant for another program, must not silence this one.
    let level = targets.default_level().unwrap_or(Level::INFO.into());

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && is_set("NO_COLOR").is_none())
        // It would report a failed write with `eprintln!`, which panics for the same reason.
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines).with(targets.with_default(level)).init();

    if let Err(error) = parsed {
        tracing::warn!("ignoring the log filter ({error}); write it like info,ottla::tier=debug");
    }
}
