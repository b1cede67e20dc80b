//! Kafka's ACLs: the rules, the filters that select them, and the authorizer that applies them.

mod authorizer;
mod filter;
mod hosts;
mod index;
mod rule;
mod settings;
mod terms;
#[cfg(test)]
mod tests;

pub(crate) use authorizer::{Authorizer, Subject};
pub(crate) use filter::{Filter, Matching};
pub(crate) use rule::{ACLS_MAX, Acl, Acls};
pub(crate) use settings::{AclSettings, STANDARD_CLASS};
pub(crate) use terms::{Operation, Resource};
#[cfg(any(test, fuzzing))]
pub(crate) use terms::{Pattern, Permission, ResourceKind};
