//! A single-node, embeddable, Kafka-compatible broker.

#![cfg_attr(test, allow(clippy::unwrap_used, reason = "Clippy takes no fuzz target for a test"))]
#![cfg_attr(fuzzing, allow(dead_code, unused_imports, reason = "it has helpers of tests"))]

mod api;
mod audit;
mod backup;
mod broker;
mod catalog;
mod cli;
mod clock;
mod cluster;
mod config;
mod disk;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod group;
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
mod throttle;
mod tier;
mod txn;
mod wire;

#[doc(hidden)]
pub use cli::run_command_line;
#[doc(hidden)]
pub use policy::Workbench;
