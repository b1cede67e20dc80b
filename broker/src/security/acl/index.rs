//! The rules, arranged so that a question meets only those for its principal and its resource.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::authorizer::Subject;
use super::hosts::Hosts;
use super::rule::{Acl, Acls};
use super::terms::{Operation, Pattern, Permission, Resource, ResourceKind, WILDCARD};

const EVERYONE: &str = "User:*";

#[derive(Default)]
pub(super) struct Index {
    by_principal: HashMap<String, Table<Vec<Grant>>>,
    /// The resources that have any rule, for whomever.
    guarded: Table<()>,
}

/// A value for each name and prefix, by the kind of resource.
#[derive(Default)]
struct Table<T>(BTreeMap<ResourceKind, Names<T>>);

/// The wildcard is the empty prefix.
#[derive(Default)]
struct Names<T> {
    literal: BTreeMap<String, T>,
    prefixed: BTreeMap<String, T>,
}

/// What is left of a rule once its principal and its resource have been found.
struct Grant {
    hosts: Hosts,
    operation: Operation,
    permission: Permission,
}

impl Index {
    pub fn of(acls: &Acls) -> Self {
        let mut index = Self::default();
        for acl in acls {
            index.guarded.entry(acl);
            if let Some(hosts) = Hosts::parse(&acl.host) {
                let grant = Grant { hosts, operation: acl.operation, permission: acl.permission };
                index.by_principal.entry(acl.principal.clone()).or_default().entry(acl).push(grant);
            }
        }
        index
    }

    pub fn guards(&self, resource: Resource) -> bool {
        let names = self.guarded.0.get(&resource.kind());
        names.is_some_and(|names| names.covering(resource.name()).next().is_some())
    }

    pub fn allows(&self, who: Subject, operation: Operation, resource: Resource) -> bool {
        let names = self.names_for(who, resource.kind());
        is_allowed(names.flat_map(|it| it.covering(resource.name())), who.address, operation)
    }

    /// Whether there could be a topic for which [`Self::allows`] holds.
    pub fn allows_for_some_topic(&self, who: Subject, operation: Operation) -> bool {
        let names = || self.names_for(who, ResourceKind::Topic);
        let mut literals = names().flat_map(|it| it.literal.keys());
        // A prefix has more names than any literal or longer prefix can deny.
        let is_open = |prefix: &String| {
            is_allowed(names().flat_map(|it| it.prefixes_of(prefix)), who.address, operation)
        };
        names().flat_map(|it| it.prefixed.keys()).any(is_open)
            || literals.any(|name| self.allows(who, operation, Resource::Topic(name)))
    }

    fn names_for(
        &self,
        who: Subject,
        kind: ResourceKind,
    ) -> impl Iterator<Item = &Names<Vec<Grant>>> + use<'_> {
        let tables = [who.principal, EVERYONE].map(|it| self.by_principal.get(it));
        tables.into_iter().filter_map(move |table| table?.0.get(&kind))
    }
}

/// One rule that denies beats any number that allow.
fn is_allowed<'a>(
    grants: impl Iterator<Item = &'a Vec<Grant>>,
    address: IpAddr,
    asked: Operation,
) -> bool {
    let mut is_allowed = false;
    for grant in grants.flatten().filter(|grant| grant.hosts.contains(address)) {
        let is_named = [Operation::All, asked].contains(&grant.operation);
        match grant.permission {
            Permission::Deny if is_named => return false,
            Permission::Deny => {}
            Permission::Allow => is_allowed |= is_named || grant.operation.implies(asked),
        }
    }
    is_allowed
}

impl<T: Default> Table<T> {
    fn entry(&mut self, acl: &Acl) -> &mut T {
        let Names { literal, prefixed } = self.0.entry(acl.resource).or_default();
        let entry = match (acl.pattern, &*acl.name) {
            (Pattern::Literal, WILDCARD) => prefixed.entry(String::new()),
            (Pattern::Literal, name) => literal.entry(name.into()),
            (Pattern::Prefixed, name) => prefixed.entry(name.into()),
        };
        entry.or_default()
    }
}

impl<T> Names<T> {
    fn covering(&self, name: &str) -> impl Iterator<Item = &T> {
        self.literal.get(name).into_iter().chain(self.prefixes_of(name))
    }

    /// Steps down from the name. A key that is no prefix of it rules out every key that is longer
    /// than what the two have in common, so each step shortens the name or yields a value.
    fn prefixes_of(&self, name: &str) -> impl Iterator<Item = &T> {
        let mut end = Included(name);
        std::iter::from_fn(move || {
            loop {
                let (key, value) = self.prefixed.range::<str, _>((Unbounded, end)).next_back()?;
                let common = key.bytes().zip(name.bytes()).take_while(|(a, b)| a == b).count();
                let shared = &name[..name.floor_char_boundary(common)];
                if common == key.len() {
                    end = Excluded(shared);
                    return Some(value);
                }
                end = Included(shared);
            }
        })
    }
}
