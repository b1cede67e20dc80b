//! One rule, as clients give it and the catalog stores it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::hosts::Hosts;
use super::terms::{CLUSTER_NAME, Operation, Pattern, Permission, ResourceKind, WILDCARD};

pub(crate) const ACLS_MAX: usize = 50_000;
/// Of a name, a principal or a host. The subject of a certificate has room in it.
const TEXT_BYTES_MAX: usize = 1024;

/// The rules of one resource lie together.
pub(crate) type Acls = BTreeSet<Arc<Acl>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Acl {
    pub resource: ResourceKind,
    pub pattern: Pattern,
    pub name: String,
    pub principal: String,
    pub host: String,
    pub operation: Operation,
    pub permission: Permission,
}

impl Acl {
    /// Kafka's conditions for a new rule, and a bound on its size.
    pub fn check(&self) -> Result<(), String> {
        let Self { resource, name, principal, host, .. } = self;
        let problem = if [name, principal, host].iter().any(|it| it.len() > TEXT_BYTES_MAX) {
            format!("a name, a principal or a host may have {TEXT_BYTES_MAX} bytes at most")
        } else if *resource == ResourceKind::Cluster && name != CLUSTER_NAME {
            format!("the cluster goes by the name {CLUSTER_NAME}")
        } else if name.is_empty() {
            "the resource has no name; for all resources, use *".into()
        } else if !principal.contains(':') {
            "the principal has no type; write it as User:NAME".into()
        } else if host.is_empty() {
            "the host is empty; for all hosts, use *".into()
        } else if host.contains('/') && Hosts::parse(host).is_none() {
            "the host is no range of addresses; write it as 10.0.0.0/8 or 2001:db8::/32".into()
        } else {
            return Ok(());
        };
        Err(problem)
    }

    /// Why it applies to no client. Kafka takes such rules, so they are not refused.
    pub fn futility(&self) -> Option<&'static str> {
        if !self.principal.starts_with("User:") {
            Some("every principal begins with User:")
        } else if Hosts::parse(&self.host).is_none() {
            Some("hosts go by their addresses, and names are not looked up")
        } else {
            None
        }
    }

    pub(super) fn is_about(&self, name: &str) -> bool {
        match self.pattern {
            Pattern::Literal => self.name == name || self.name == WILDCARD,
            Pattern::Prefixed => name.starts_with(&self.name),
        }
    }
}
