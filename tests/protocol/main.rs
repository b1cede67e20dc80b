//! The real binary, and the library, driven over their sockets by a client that shares no code with them.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod acls;
mod admin;
mod broker_configs;
mod compaction;
mod compression;
mod connections;
mod crashes;
mod crowding;
mod cruise;
mod delete_records;
mod embedding;
mod fetch;
mod fetch_sessions;
#[cfg(target_os = "linux")]
mod floods;
#[cfg(target_os = "linux")]
mod footprint;
mod groups;
mod harness;
mod http_access;
mod idempotence;
mod inspection;
mod kafka_habits;
mod listeners;
mod metadata;
mod offsets;
mod offsets_topic;
mod ownership;
mod policies;
mod produce;
mod read_only;
mod recovery;
mod replica_admin;
mod replication;
mod restore;
mod rounds;
mod sasl;
mod segments;
mod space;
mod startup;
mod tiering;
mod topic_configs;
mod transactions;
mod watch;
