//! All groups as one state machine: it routes each event to its group, keeps the groups within
//! their shared limits, and knows which one needs attention next. Nothing here awaits.
//!
//! After any call, the caller stores [`Coordinator::take_records`] and calls
//! [`Coordinator::handle_timeouts`] at [`Coordinator::next_deadline`].

mod members;
mod offsets;
mod retention;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use tokio::time::Instant;

use super::classic::Description;
use super::consumer::ConsumerDescription;
use super::deadlines::Deadlines;
use super::limits::Limits;
use super::membership::{Listing, Membership, not_found};
use super::stored::{GroupId, Record, Stored};
use super::turn::{Turn, World};
use crate::clock::{Random, UnixMillis};
use crate::config::GroupSettings;
use crate::throttle::throttled;
use crate::wire::{ApiError, ErrorCode};

/// How long an empty group without offsets is kept. Kafka drops it at its next ten-minute sweep.
const BARE_GROUP_RETENTION: Duration = Duration::from_secs(10 * 60);

pub(super) struct Coordinator {
    settings: GroupSettings,
    limits: Limits,
    random: Random,
    groups: BTreeMap<GroupId, Group>,
    /// The sum of every group's bytes.
    bytes: usize,
    /// Each group's next timeout.
    timeouts: Deadlines<Instant>,
    /// When each idle group is deleted.
    expiries: Deadlines<UnixMillis>,
    records: Vec<Record>,
}

/// The offsets themselves are only in [`Stored`], so that nobody reads one that is not synced.
struct Group {
    membership: Membership,
    committed_at: Option<UnixMillis>,
    /// The producers that have offsets pending.
    open_transactions: BTreeSet<i64>,
}

impl Group {
    fn is_idle(&self) -> bool {
        self.membership.is_idle() && self.open_transactions.is_empty()
    }

    /// When the group's retention ends if it stays idle; `None` if nothing of it was ever stored.
    fn expiry(&self, retention: Duration) -> Option<UnixMillis> {
        let last_used = self.committed_at.max(self.membership.recorded_at())?;
        let retention = match self.committed_at {
            Some(_) => retention,
            None => retention.min(BARE_GROUP_RETENTION),
        };
        Some(last_used.saturating_add(retention.as_millis().try_into().unwrap_or(UnixMillis::MAX)))
    }
}

impl Coordinator {
    /// No timer runs until [`Self::resume`].
    pub fn restore(
        stored: &Stored,
        settings: GroupSettings,
        limits: Limits,
        random: Random,
    ) -> Self {
        let mut groups = BTreeMap::new();
        for (id, group) in &stored.groups {
            let membership = Membership::restore(id.clone(), group.members.clone());
            let committed_at = group.offsets.last_commit();
            let open_transactions = group.offsets.all_pending().map(|it| it.producer_id).collect();
            groups.insert(id.clone(), Group { membership, committed_at, open_transactions });
        }
        Self {
            settings,
            limits,
            random,
            bytes: groups.values().map(|group| group.membership.bytes()).sum(),
            groups,
            timeouts: Deadlines::default(),
            expiries: Deadlines::default(),
            records: Vec::new(),
        }
    }

    /// Forgets all that is not in `stored`.
    pub fn start_over(&mut self, world: World) {
        *self =
            Self::restore(world.stored, self.settings.clone(), self.limits, self.random.clone());
        self.resume(world);
    }

    pub fn resume(&mut self, world: World) {
        for id in self.ids() {
            self.update(&id, world, |group, turn| group.membership.resume(turn));
        }
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        mem::take(&mut self.records)
    }

    /// Expiry is not urgent and has no part in this: it happens whenever timeouts are handled.
    pub fn next_deadline(&self) -> Option<Instant> {
        self.timeouts.earliest()
    }

    pub fn handle_timeouts(&mut self, world: World) {
        while let Some(id) = self.timeouts.pop_due(world.now.instant) {
            self.update(&id, world, |group, turn| group.membership.handle_timeouts(turn));
        }
        while let Some(id) = self.expiries.pop_due(world.now.wall) {
            tracing::info!(group = %id, "an unused group has expired, with any offsets that it had");
            self.forget(&id);
            self.records.push(Record::GroupDeleted { group: id });
        }
    }

    pub fn delete(&mut self, id: &str) -> Result<(), ErrorCode> {
        let group = self.membership(id).ok_or(ErrorCode::GROUP_ID_NOT_FOUND)?;
        if !group.is_empty() {
            return Err(ErrorCode::NON_EMPTY_GROUP);
        }
        self.records.push(Record::GroupDeleted { group: group.id().clone() });
        self.forget(id);
        Ok(())
    }

    pub fn list(&self) -> Vec<Listing> {
        self.groups.values().map(|group| group.membership.listing()).collect()
    }

    pub fn ids(&self) -> Vec<GroupId> {
        self.groups.keys().cloned().collect()
    }

    pub fn has_members(&self, id: &str) -> bool {
        self.membership(id).is_some_and(|it| !it.is_empty())
    }

    pub fn describe(&self, id: &str) -> Result<Description, ApiError> {
        match self.membership(id) {
            Some(Membership::Classic(group)) => Ok(group.describe()),
            other => Err(not_found(id, "classic", other.is_some())),
        }
    }

    pub fn describe_consumers(&self, id: &str) -> Result<ConsumerDescription, ApiError> {
        match self.membership(id) {
            Some(Membership::Consumer(group)) => {
                Ok(group.describe(&self.settings.consumer.assignors))
            }
            other => Err(not_found(id, "consumer", other.is_some())),
        }
    }

    fn membership(&self, id: &str) -> Option<&Membership> {
        self.groups.get(id).map(|group| &group.membership)
    }

    /// An [`Self::update`] must follow, which drops the group again if it stays unused.
    fn create_if_missing(&mut self, id: &str) -> Result<(), ErrorCode> {
        if self.groups.contains_key(id) {
            return Ok(());
        }
        let membership = Membership::restore(id.into(), None);
        let bytes = self.bytes + membership.bytes();
        if self.groups.len() >= self.limits.groups || bytes > self.limits.membership_bytes {
            throttled!(warn, group = %id, "refused a new group: there are as many as there may be");
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        self.bytes = bytes;
        let group = Group { membership, committed_at: None, open_transactions: BTreeSet::new() };
        self.groups.insert(group.membership.id().clone(), group);
        Ok(())
    }

    /// The one way in which a group changes, so that its size and deadlines are always accounted.
    fn update<T>(
        &mut self,
        id: &str,
        world: World,
        event: impl FnOnce(&mut Group, &mut Turn) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let others_bytes = self.bytes - group.membership.bytes();
        let mut turn = Turn {
            now: world.now,
            catalog: world.catalog,
            authorizer: world.authorizer,
            settings: &self.settings,
            limits: &self.limits,
            random: &self.random,
            allowance_bytes: self.limits.membership_bytes.saturating_sub(others_bytes),
            records: &mut self.records,
        };
        let result = event(group, &mut turn);
        group.membership.conclude(&mut turn);
        self.bytes = others_bytes + group.membership.bytes();

        match group.membership.next_deadline() {
            Some(deadline) => self.timeouts.set(group.membership.id(), deadline),
            None => drop(self.timeouts.cancel(id)),
        }
        if !group.is_idle() {
            self.expiries.cancel(id);
        } else if let Some(expiry) = group.expiry(self.settings.offsets_retention) {
            self.expiries.set(group.membership.id(), expiry);
        } else {
            self.forget(id);
        }
        Some(result)
    }

    fn forget(&mut self, id: &str) {
        self.bytes -= self.groups.remove(id).map_or(0, |group| group.membership.bytes());
        self.timeouts.cancel(id);
        self.expiries.cancel(id);
    }
}

#[cfg(test)]
impl Coordinator {
    /// What must hold after every event.
    pub fn check_invariants(&self) {
        assert_eq!(
            self.bytes,
            self.groups.values().map(|group| group.membership.bytes()).sum::<usize>()
        );
        let idle = self.groups.values().filter(|group| group.is_idle());
        let busy = self.groups.values().filter(|group| !group.membership.is_idle());
        assert_eq!((self.expiries.len(), self.timeouts.len()), (idle.count(), busy.count()));
        for (id, group) in &self.groups {
            group.membership.check_invariants();
            assert_eq!(self.expiries.contains(id), group.is_idle());
        }
    }
}
