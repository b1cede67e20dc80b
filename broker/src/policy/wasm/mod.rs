//! WebAssembly itself: compiling a module, and running it within limits.

pub(super) mod bindings;
mod cache;
mod compiler;
mod component;
mod sandbox;

pub(super) use cache::Cache;
pub(super) use sandbox::{Code, Sandbox};
pub(crate) use sandbox::{Failure, forgo_signals};
