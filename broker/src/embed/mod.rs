//! The library's public interface. From the top down:
//!
//! - a [`builder`] makes a [`Broker`], which is only a [`handle`];
//! - that gives orders to a [`keeper`], a thread that outlives the broker's restarts;
//! - the keeper has the broker's [`home`], and in it one [`run`] at a time, with its own runtime.

mod builder;
mod clock;
mod error;
mod handle;
mod home;
mod keeper;
mod pending;
mod policy;
mod run;
mod topic;

pub use builder::Builder;
pub use error::{Error, ErrorKind};
pub use handle::Broker;
pub use pending::Pending;
pub use policy::{Policy, PolicyStatus};
pub use topic::NewTopic;
