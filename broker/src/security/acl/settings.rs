//! Whether ACLs are enforced, and whom they spare.

use std::collections::BTreeSet;

/// The authorizer of Kafka's that this one stands in for.
pub(crate) const STANDARD_CLASS: &str = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";

#[derive(Clone, Debug, Default)]
pub(crate) struct AclSettings {
    pub are_enforced: bool,
    pub super_users: BTreeSet<String>,
    pub allows_unguarded: bool,
}

impl AclSettings {
    /// What is unlikely to be meant, in a broker that has this many rules.
    pub(super) fn warning(&self, acls: usize) -> Option<String> {
        let unenforced = |what: String| {
            format!(
                "{what}, but no ACL is enforced and every client may do everything; to enforce \
                 them, set authorizer.class.name={STANDARD_CLASS}"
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
