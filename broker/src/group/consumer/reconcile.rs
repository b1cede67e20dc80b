//! Moving one member towards its target, without ever giving a partition two holders.

use std::collections::HashSet;

use uuid::Uuid;

use super::ConsumerGroup;
use crate::group::stored::{ConsumerMember, MemberId, Partitions, TopicPartition};
use crate::group::turn::Turn;

impl ConsumerGroup {
    /// Takes the member as far as it can go now. It has sent `known_epoch`, and `owned` unless that
    /// is as it was. Returns whether its assignment has changed.
    pub(super) fn reconcile(
        &mut self,
        id: &MemberId,
        known_epoch: i32,
        owned: Option<&Partitions>,
    ) -> bool {
        let may_own_any = |these: &Partitions| {
            !these.is_empty() && owned.is_none_or(|owned| !owned.is_disjoint(these))
        };
        let member = &self.members[id];
        if may_own_any(&member.revoking) || !self.can_advance(member) {
            return false;
        }
        let surplus =
            Partitions::from_iter(member.assigned().filter(|it| !member.target.contains(it)));
        let before = Vec::from_iter(member.assigned());
        self.members.update(id, |member| {
            member.previous_epoch = known_epoch;
            member.release_revoked();
            member.revoking = surplus;
        });
        // It stays in its epoch until it has let go, so that it can still commit what it has read.
        if !may_own_any(&self.members[id].revoking) {
            let (epoch, granted) =
                (self.epochs.assignment, Vec::from_iter(self.available(&self.members[id])));
            self.members.update(id, |member| {
                member.release_revoked();
                member.held.extend(granted.into_iter().map(|partition| (partition, epoch)));
                member.epoch = epoch;
            });
        }
        self.duties.cancel(id);
        !self.members[id].assigned().eq(before)
    }

    /// A member that is held up by a revocation loses the topics that it has left all the same.
    /// Returns whether there were any.
    pub(super) fn revoke_unsubscribed(&mut self, id: &MemberId, turn: &Turn) -> bool {
        let member = &self.members[id];
        if member.revoking.is_empty() || !self.patterns.are_resolved() {
            return false;
        }
        let topics = self.topics_of(&member.profile.subscription, turn);
        let wanted = HashSet::<Uuid>::from_iter(topics.map(|topic| topic.id));
        let unwanted = Vec::from_iter(member.assigned().filter(|it| !wanted.contains(&it.0)));
        if !unwanted.is_empty() {
            self.members.update(id, |member| member.revoking.extend(&unwanted));
        }
        !unwanted.is_empty()
    }

    /// Whether the member has something to learn or to confirm.
    pub(super) fn can_advance(&self, member: &ConsumerMember) -> bool {
        self.is_behind(member) || self.available(member).next().is_some()
    }

    pub(super) fn is_behind(&self, member: &ConsumerMember) -> bool {
        member.epoch != self.epochs.assignment || !member.revoking.is_empty()
    }

    /// The partitions of the member's target that nobody holds.
    fn available(&self, member: &ConsumerMember) -> impl Iterator<Item = TopicPartition> {
        member.target.iter().copied().filter(|partition| !self.members.is_held(partition))
    }
}

impl ConsumerMember {
    pub(super) fn release_revoked(&mut self) {
        for partition in std::mem::take(&mut self.revoking) {
            self.held.remove(&partition);
        }
    }
}
