//! The keys that switch ACLs on, and say whom they spare.

use std::collections::BTreeSet;

use super::ConfigError;
use super::Kind::{Bool, Text};
use super::key::Key;
use super::settings::read;
use super::values::Values;
use crate::security::acl::{AclSettings, STANDARD_CLASS};
use crate::text::excerpt;

/// Kafka's name for the same rules while they were kept in ZooKeeper.
const OLDER_CLASS: &str = "kafka.security.authorizer.AclAuthorizer";

pub(super) static ACL_KEYS: &[Key] = &[
    Key::new(&["authorizer.class.name"], Text)
        .doc("The name of Kafka's StandardAuthorizer or AclAuthorizer switches ACLs on."),
    Key::new(&["super.users"], Text)
        .doc("Principals that may do everything, separated by semicolons."),
    Key::new(&["allow.everyone.if.no.acl.found"], Bool)
        .default("false")
        .doc("Whether a resource that no ACL is about is open to all."),
];

impl AclSettings {
    pub(super) fn new(given: &Values) -> Result<Self, ConfigError> {
        Ok(Self {
            are_enforced: read(given.setting("authorizer.class.name"), is_authorizer)?
                .unwrap_or(false),
            super_users: read(given.setting("super.users"), super_users)?.unwrap_or_default(),
            allows_unguarded: given.typed("allow.everyone.if.no.acl.found"),
        })
    }
}

fn is_authorizer(class: &str) -> Result<bool, String> {
    match class.trim() {
        "" => Ok(false),
        STANDARD_CLASS | OLDER_CLASS => Ok(true),
        other => Err(format!(
            "authorizer.class.name cannot be {:?}: no Java class can be loaded here; for Kafka's \
             own ACLs, set it to {STANDARD_CLASS}",
            excerpt(other)
        )),
    }
}

fn super_users(list: &str) -> Result<BTreeSet<String>, String> {
    let principal = |it: &str| match it.strip_prefix("User:") {
        // Commas belong to the subjects of certificates, so they separate nothing.
        Some(name) if !name.replace(' ', "").contains(",User:") => Ok(it.to_owned()),
        _ => Err(format!(
            "super.users cannot have {:?}: write it as User:NAME;User:NAME, with semicolons",
            excerpt(it)
        )),
    };
    list.split(';').map(str::trim).filter(|it| !it.is_empty()).map(principal).collect()
}
