//! A single-node, Kafka-compatible broker that runs inside your test or your application.
//!
//! Start a [`Broker`], and point any Kafka client at it:
//!
//! ```
//! use ottla::{Broker, NewTopic};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let broker = Broker::temporary().topic(NewTopic::new("orders").partitions(3)).start().await?;
//!
//! let servers = vec![broker.bootstrap_servers().to_owned()];
//! let client = rskafka::client::ClientBuilder::new(servers).build().await?;
//! assert_eq!(client.list_topics().await?[0].partitions.len(), 3);
//! # Ok(())
//! # }
//! ```
//!
//! A [temporary](Broker::temporary) broker removes its data when it is dropped. One
//! [with a directory](Broker::builder) keeps it. Both take Kafka's [settings](Builder::set), with
//! those for listeners, TLS, SASL and ACLs.
//!
//! A broker has threads of its own, and needs no runtime of yours. In blocking code, write
//! [`.wait()`](Pending::wait) in place of `.await`:
//!
//! ```
//! use std::time::Duration;
//!
//! let broker = ottla::Broker::temporary().volumes(3).topic("orders").start().wait()?;
//! broker.take_volume_offline(2).wait()?; // Clients see one broker of three go.
//! broker.restart().wait()?; // On the same ports.
//! broker.advance_clock(Duration::from_hours(24 * 8)).wait()?; // Retention has run.
//! # Ok::<(), ottla::Error>(())
//! ```
//!
//! Any number of brokers can run in a process. They log through `tracing`, and install no
//! subscriber and no signal handler. What is uploaded, evicted, deleted, compressed and placed is
//! up to [policies](Policy).
//!
//! # Build times and features
//!
//! The first broker of a process compiles WebAssembly, which takes seconds in an unoptimised build.
//! [`Builder::cache_dir`] keeps the result for the next process.
//!
//! All features are on by default, and a broker needs none of them.
//!
//! | Feature | Adds |
//! |---|---|
//! | `http` | The [HTTP port](Builder::http) |
//! | `tls` | TLS on the broker's ports |
//! | `s3` | A [tier](Builder::tier) in a bucket |
//! | `cli` | The `ottla` binary, and with it the other three |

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
mod crc;
mod disk;
mod embed;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod group;
mod hot_paths;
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
mod socket;
mod text;
mod throttle;
mod tier;
mod tls;
mod txn;
mod wire;

pub use embed::{Broker, Builder, Error, ErrorKind, NewTopic, Pending, Policy, PolicyStatus};
/// The traits, facts and answers of [policies](Policy).
pub use ottla_policy_sdk as sdk;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run_command_line;
#[doc(hidden)]
pub use policy::Workbench;

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
