//! Decides what a client may do, as Kafka's StandardAuthorizer would.

use std::net::IpAddr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::index::Index;
use super::rule::Acls;
use super::settings::AclSettings;
use super::terms::{Operation, Resource};

/// Who asks, and from where.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub principal: &'a str,
    pub address: IpAddr,
}

/// A question takes no lock: each change of the rules swaps in a whole new index. The default
/// enforces nothing.
#[derive(Default)]
pub(crate) struct Authorizer {
    settings: AclSettings,
    edition: ArcSwap<Edition>,
    /// The rules that it was last given.
    followed: Mutex<Option<Acls>>,
}

#[derive(Default)]
struct Edition {
    /// 0 until the rules are known.
    number: u64,
    index: Index,
}

impl Authorizer {
    /// Admits only super users until [`Self::follow`] is called.
    pub fn new(settings: AclSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn is_enforcing(&self) -> bool {
        self.settings.are_enforced
    }

    /// Changes whenever an answer may have.
    pub fn edition(&self) -> u64 {
        if self.is_enforcing() { self.edition.load().number } else { 0 }
    }

    pub fn allows(&self, who: Subject, operation: Operation, resource: Resource) -> bool {
        self.is_unrestricted(who) || {
            let edition = self.edition.load();
            edition.index.allows(who, operation, resource) || self.is_open(&edition, resource)
        }
    }

    /// Whether the rules leave any topic, present or not, that it may do this to.
    pub fn allows_for_some_topic(&self, who: Subject, operation: Operation) -> bool {
        self.is_unrestricted(who) || {
            let edition = self.edition.load();
            // Only the wildcard is about the empty name, and only the wildcard guards every name.
            edition.index.allows_for_some_topic(who, operation)
                || self.is_open(&edition, Resource::Topic(""))
        }
    }

    /// Applies these rules from now on. Blocks.
    pub fn follow(&self, acls: Acls) {
        let mut followed = self.followed.lock();
        if followed.as_ref() == Some(&acls) {
            return;
        }
        if self.is_enforcing() {
            let edition = Edition { number: self.edition() + 1, index: Index::of(&acls) };
            self.edition.store(Arc::new(edition));
        }
        if let Some(warning) = self.settings.warning(acls.len()) {
            tracing::warn!("{warning}");
        }
        *followed = Some(acls);
    }

    fn is_unrestricted(&self, who: Subject) -> bool {
        !self.is_enforcing() || self.settings.super_users.contains(who.principal)
    }

    fn is_open(&self, edition: &Edition, resource: Resource) -> bool {
        self.settings.allows_unguarded && edition.number > 0 && !edition.index.guards(resource)
    }
}
