//! One group under the consumer protocol (KIP-848), in which the broker assigns the partitions.
//!
//! ```text
//! members or topics change  the next heartbeat          each member, at its own heartbeats
//! group epoch + 1 --------> computes the targets -----> gives up what it is to lose, takes the
//!     (Assigning)              (Reconciling)            new epoch, and gets what is free (Stable)
//! ```
//!
//! A partition is held by one member at most, from when it is granted until the member says that
//! it has let go, or is removed. Every change is recorded, so a restart resumes where it was.

mod classic_members;
mod describe;
mod heartbeat;
mod members;
mod migration;
mod patterns;
mod reconcile;
mod session;
mod target;

use tokio::time::Instant;

pub(crate) use self::describe::ConsumerDescription;
pub(crate) use self::heartbeat::{HeartbeatReply, HeartbeatRequest, JOINING, PAUSING};
use self::members::Members;
use self::patterns::Patterns;
use self::target::Review;
use super::deadlines::Deadlines;
use super::limits::MEMBER_BYTES;
use super::stored::{Epochs, GroupId, Record, Roster};
use super::turn::Turn;
use crate::clock::UnixMillis;
use crate::throttle::throttled;

pub(super) struct ConsumerGroup {
    id: GroupId,
    epochs: Epochs,
    members: Members,
    patterns: Patterns,
    sessions: Deadlines<Instant>,
    /// By when members must have done their part of a rebalance.
    duties: Deadlines<Instant>,
    /// Ids that were handed out to classic members and have not been used to join yet.
    pending: Deadlines<Instant>,
    /// After costly work on its targets the group pauses, so that others have their turn.
    rests_until: Option<Instant>,
    /// The last look at the subscriptions, unless they have changed since.
    review: Option<Review>,
    /// The revision and epochs of the last record, if one was made since the group was restored.
    recorded: Option<(u64, Epochs)>,
    changed_at: UnixMillis,
}

impl ConsumerGroup {
    /// Epoch 0 would tell a member that it has not joined.
    pub fn new(id: GroupId) -> Self {
        Self {
            id,
            epochs: Epochs { group: 1, assignment: 1, fingerprint: 0 },
            members: Members::default(),
            patterns: Patterns::default(),
            sessions: Deadlines::default(),
            duties: Deadlines::default(),
            pending: Deadlines::default(),
            rests_until: None,
            review: None,
            recorded: None,
            changed_at: 0,
        }
    }

    /// No timer runs until [`Self::resume`].
    pub fn restore(id: GroupId, roster: Roster) -> Self {
        let mut group =
            Self { epochs: roster.epochs, changed_at: roster.changed_at_ms, ..Self::new(id) };
        for (id, member) in roster.members {
            if let Ok(pattern) = group.patterns.prepare(&member.profile.subscription) {
                group.patterns.extend(pattern);
            }
            group.members.insert(id, member);
        }
        group.members.take_changed();
        group
    }

    pub fn id(&self) -> &GroupId {
        &self.id
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub fn changed_at(&self) -> UnixMillis {
        self.changed_at
    }

    pub fn bytes(&self) -> usize {
        self.id.len()
            + self.members.bytes()
            + self.patterns.bytes()
            + self.pending.len() * MEMBER_BYTES
    }

    /// Records whatever the event has changed.
    pub fn record_changes(&mut self, turn: &mut Turn) {
        let changed = self.members.take_changed();
        let is_as_recorded = self.recorded.is_none_or(|(_, epochs)| epochs == self.epochs);
        if changed.is_empty() && is_as_recorded {
            return;
        }
        self.changed_at = turn.now.wall;
        let (group, epochs) = (self.id.clone(), self.epochs);
        // A count that starts at random cannot be taken to continue an earlier one.
        let revision = self.recorded.map_or_else(|| turn.random.u64() / 2, |(last, _)| last + 1);
        let roster = |members| Roster { revision, changed_at_ms: turn.now.wall, epochs, members };
        // The first record is whole, since the log may have refused some of those before it.
        let record = if self.recorded.replace((revision, epochs)).is_none() {
            Record::ConsumerRoster { group, roster: roster(self.members.clone()) }
        } else {
            let (present, removed): (Vec<_>, _) =
                changed.into_iter().partition(|id| self.members.contains_key(id));
            let members = present.into_iter().map(|id| (id.clone(), self.members[&id].clone()));
            Record::ConsumersChanged { group, changed: roster(members.collect()), removed }
        };
        turn.records.push(record);
    }

    /// Asks for new targets.
    fn bump_epoch(&mut self, reason: &str) {
        self.epochs.group = self.epochs.group.checked_add(1).unwrap_or(1);
        self.review = None;
        throttled!(info, group = %self.id, epoch = self.epochs.group, "rebalancing: {reason}");
    }
}

#[cfg(test)]
impl ConsumerGroup {
    /// What must hold after every event.
    pub fn check_invariants(&self) {
        self.members.check_invariants();
        assert_eq!(self.sessions.len(), self.members.len());
        let mut patterns = std::collections::BTreeSet::new();
        for (id, member) in self.members.iter() {
            assert!(self.sessions.contains(id), "{id} could stay for ever");
            assert!(member.revoking.iter().all(|it| member.held.contains_key(it)));
            let may_dawdle = member.revoking.is_empty() || member.profile.classic.is_some();
            assert!(may_dawdle || self.duties.contains(id), "{id} could hold on for ever");
            patterns.extend(member.profile.subscription.pattern.as_deref());
        }
        assert_eq!(
            self.duties.len(),
            self.members.keys().filter(|id| self.duties.contains(id)).count()
        );
        assert!(self.patterns.sources().eq(patterns));
    }
}
