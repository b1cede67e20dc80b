//! A single-node, embeddable, Kafka-compatible broker.

#![cfg_attr(test, allow(clippy::unwrap_used, reason = "Clippy takes no fuzz target for a test"))]
#![cfg_attr(fuzzing, allow(dead_code, unused_imports, reason = "it has helpers of tests"))]
// `cli` turns on every feature, so that build finds what is really unused.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the layers serve parts that are left out")
)]

#[cfg(not(unix))]
compile_error!("Ottla needs a Unix, such as Linux, macOS or FreeBSD; on Windows, use WSL 2");

mod api;
mod audit;
mod backup;
mod broker;
mod catalog;
#[cfg(feature = "cli")]
mod cli;
mod clock;
mod cluster;
mod config;
mod disk;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod group;
#[cfg(feature = "http")]
mod http;
mod lifecycle;
mod log;
mod metrics;
mod partition;
mod policy;
mod record;
mod restore;
mod security;
mod simulated;
mod text;
mod throttle;
mod tier;
mod tls;
mod txn;
mod wire;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run_command_line;
#[doc(hidden)]
pub use policy::Workbench;
