//! A single-node, embeddable, Kafka-compatible broker.

mod api;
mod backup;
mod broker;
mod catalog;
mod cli;
mod clock;
mod cluster;
mod config;
mod disk;
mod group;
mod http;
mod lifecycle;
mod log;
mod metrics;
mod partition;
mod policy;
mod record;
mod simulated;
mod tier;
mod txn;
mod wire;

#[doc(hidden)]
pub use cli::run_command_line;
#[doc(hidden)]
pub use policy::Workbench;
