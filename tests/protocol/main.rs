//! The real binary, driven over its sockets by a client that shares no code with it.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod admin;
mod groups;
mod harness;
mod policies;
mod startup;
