//! Whether ACLs are enforced, and whom they spare.

use std::collections::BTreeSet;

use super::ConfigError;
use super::Kind::{Bool, Text};
use super::key::{Key, excerpt};
use super::settings::read;
use super::values::Values;

const STANDARD: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
/// Kafka's name for the same rules while they were kept in ZooKeeper.
const OLDER: &str = "kafka.security.authorizer.AclAuthorizer";

pub(super) static ACL_KEYS: &[Key] = &[
    Key::new(&["authorizer.class.name"], Text)
        .doc("The name of Kafka's StandardAuthorizer or AclAuthorizer switches ACLs on."),
    Key::new(&["super.users"], Text)
        .doc("Principals that may do everything, separated by semicolons."),
    Key::new(&["allow.everyone.if.no.acl.found"], Bool)
        .default("false")
        .doc("Whether a resource that no ACL is about is open to all."),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct AclSettings {
    pub are_enforced: bool,
    pub super_users: BTreeSet<String>,
    pub allows_unguarded: bool,
}

impl AclSettings {
    pub(super) fn new(given: &Values) -> Result<Self, ConfigError> {
        Ok(Self {
            are_enforced: read(given.setting("authorizer.class.name"), is_authorizer)?
                .unwrap_or(false),
            super_users: read(given.setting("super.users"), super_users)?.unwrap_or_default(),
            allows_unguarded: given.typed("allow.everyone.if.no.acl.found"),
        })
    }

    /// What is unlikely to be meant, in a broker that has this many rules.
    pub fn warning(&self, acls: usize) -> Option<String> {
        let unenforced = |what: String| {
            format!(
                "{what}, but no ACL is enforced and every client may do everything; to enforce \
                 them, set authorizer.class.name={STANDARD}"
            )
        };
        match (self.are_enforced, acls, self.super_users.is_empty()) {
            (false, 1.., _) => Some(unenforced(format!("the broker has stored ACLs ({acls})"))),
            (false, 0, false) => Some(unenforced("super.users is set".into())),
            (true, 0, true) if !self.allows_unguarded => Some(
                "there is no ACL and no super user, so no client may do anything; start with \
                 super.users=User:NAME (without a login, User:ANONYMOUS), and add ACLs as that \
                 user with kafka-acls"
                    .into(),
            ),
            _ => None,
        }
    }
}

fn is_authorizer(class: &str) -> Result<bool, String> {
    match class.trim() {
        "" => Ok(false),
        STANDARD | OLDER => Ok(true),
        other => Err(format!(
            "authorizer.class.name cannot be {:?}: no Java class can be loaded here; for Kafka's \
             own ACLs, set it to {STANDARD}",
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
