//! Selects rules, to list or to delete them.

use super::rule::Acl;
use super::terms::{Operation, Pattern, Permission, ResourceKind};

/// What is `None` may be anything. Principals and hosts are compared as text, wildcards too.
#[derive(Debug)]
pub(crate) struct Filter {
    pub resource: Option<ResourceKind>,
    pub matching: Matching,
    pub name: Option<String>,
    pub principal: Option<String>,
    pub host: Option<String>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

/// What a filter's name is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Matching {
    /// That of the rules, which have this pattern if one is given.
    Rules(Option<Pattern>),
    /// That of a resource, which the rules apply to. Kafka calls this `MATCH`.
    Resource,
}

impl Filter {
    pub fn selects(&self, acl: &Acl) -> bool {
        fn fits<T: PartialEq>(wanted: &Option<T>, found: &T) -> bool {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        }
        fits(&self.resource, &acl.resource)
            && fits(&self.operation, &acl.operation)
            && fits(&self.permission, &acl.permission)
            && fits(&self.principal, &acl.principal)
            && fits(&self.host, &acl.host)
            && match self.matching {
                Matching::Rules(it) => fits(&it, &acl.pattern) && fits(&self.name, &acl.name),
                Matching::Resource => self.name.as_ref().is_none_or(|name| acl.is_about(name)),
            }
    }
}
