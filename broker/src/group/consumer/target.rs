//! The members' targets: noticing that they are out of date, and computing new ones.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::ConsumerGroup;
use super::members::PARTITION_BYTES;
use crate::catalog::Topic;
use crate::config::Assignor;
use crate::crc;
use crate::group::assignor::{self, Pool};
use crate::group::stored::{MemberId, Subscriber, Subscription};
use crate::group::turn::Turn;
use crate::security::acl::{Operation, Resource, Subject};
use crate::throttle::throttled;

/// The pause between two stretches of a scan for patterns.
pub(super) const SCAN_INTERVAL: Duration = Duration::from_millis(50);

/// A group with this many partitions and subscribers rests after it has looked at them, for
/// [`REST_PER_ITEM`] each. Members that join meanwhile share one assignment.
const LARGE: usize = 1000;
const REST_PER_ITEM: Duration = Duration::from_micros(10);

#[derive(Clone, Copy)]
pub(super) struct Review {
    /// The catalog's fingerprint, and the edition of the ACLs.
    basis: (u128, u64),
    /// The room that new targets would have taken, if the group did not have it.
    wanted_bytes: Option<usize>,
}

impl ConsumerGroup {
    /// Brings the targets up to date with the members and the topics, as far as it can yet.
    pub(super) fn refresh_targets(&mut self, turn: &Turn) {
        if self.rests_until.is_some_and(|until| turn.now.instant < until) {
            return;
        }
        if self.is_scanning(turn) && self.patterns.scan(turn.catalog) {
            self.review = None;
        }
        if self.is_scanning(turn) {
            self.rests_until = Some(turn.now.instant + SCAN_INTERVAL);
        }
        let basis = (turn.catalog.fingerprint(), turn.authorizer.edition());
        let is_due = self.review.is_none_or(|last| {
            last.basis != basis || last.wanted_bytes.is_some_and(|it| self.has_room(it, turn))
        });
        if is_due && self.patterns.are_resolved() {
            let wanted_bytes = self.review_targets(turn).err();
            if wanted_bytes.is_some() {
                throttled!(warn, group = %self.id, "cannot assign: the subscriptions are too large");
            }
            self.review = Some(Review { basis, wanted_bytes });
        }
    }

    /// Whether patterns have more topics to look at.
    pub(super) fn is_scanning(&self, turn: &Turn) -> bool {
        !self.patterns.are_current(turn.catalog) && self.has_room(1, turn)
    }

    pub(super) fn is_assigning(&self) -> bool {
        self.epochs.group != self.epochs.assignment
    }

    /// The one that most members ask for.
    pub(super) fn assignor(&self, offered: &[Assignor]) -> Assignor {
        let votes = |assignor: &Assignor| {
            self.members.values().filter(|it| it.profile.assignor == Some(*assignor)).count()
        };
        // Of equal elements, `max_by_key` returns the last.
        offered.iter().copied().rev().max_by_key(votes).unwrap_or(Assignor::Uniform)
    }

    /// `None` while that is not known.
    pub fn subscribed_topics(&mut self, turn: &Turn) -> Option<HashSet<Uuid>> {
        self.refresh_targets(turn);
        let names = self.members.values().flat_map(|it| &it.profile.subscription.topics);
        let named = names.filter_map(|name| turn.catalog.topic(name)).map(|topic| topic.id);
        let matched = self.patterns.sources().flat_map(|it| self.patterns.matches(it)).copied();
        self.patterns.are_resolved().then(|| named.chain(matched).collect())
    }

    pub(super) fn has_room(&self, added: usize, turn: &Turn) -> bool {
        self.bytes().saturating_add(added) <= turn.limits.group_bytes.min(turn.allowance_bytes)
    }

    /// Fails with the number of bytes that the group would have to grow by.
    fn review_targets(&mut self, turn: &Turn) -> Result<(), usize> {
        // Static members go by their instance ids, so that `range` gives a restarted one the same.
        let mut order = Vec::from_iter(self.members.iter());
        order.sort_by_key(|&(_, it)| (it.profile.instance_id.is_none(), &it.profile.instance_id));
        let mut audiences = BTreeMap::<&Subscription, Vec<usize>>::new();
        for (place, (_, member)) in order.iter().enumerate() {
            audiences.entry(&member.profile.subscription).or_default().push(place);
        }
        let mut fingerprint = 0_u128;
        let audiences = audiences.into_iter().map(|(subscription, members)| {
            let mut topics = BTreeMap::new();
            // A topic that the ACLs take from one subscriber and show to another is a change too.
            let weight = subscription.subscriber.as_ref().map_or(1, Subscriber::weight);
            for topic in self.topics_of(subscription, turn) {
                fingerprint = fingerprint.wrapping_add(topic.fingerprint().wrapping_mul(weight));
                topics.insert(topic.id, topic.partitions.len() as i32);
            }
            (members, topics)
        });
        let pools = Pool::all(audiences, turn.limits.subscription_links);
        let order = Vec::from_iter(order.into_iter().map(|(id, _)| id.clone()));
        let items = pools.as_ref().map_or(turn.limits.subscription_links, |pools| {
            pools.iter().map(|pool| pool.partition_count() + pool.subscribers.len()).sum()
        });
        if items >= LARGE {
            let rest =
                (REST_PER_ITEM * items as u32).min(turn.settings.consumer.heartbeat_interval);
            self.rests_until = self.rests_until.max(Some(turn.now.instant + rest));
        }

        if !self.is_assigning() {
            if fingerprint == self.epochs.fingerprint {
                return Ok(());
            }
            self.bump_epoch("its topics have changed");
        }
        self.assign(&pools.ok_or(usize::MAX)?, &order, turn)?;
        (self.epochs.assignment, self.epochs.fingerprint) = (self.epochs.group, fingerprint);
        Ok(())
    }

    pub(super) fn topics_of<'a>(
        &'a self,
        subscription: &'a Subscription,
        turn: &Turn<'a>,
    ) -> impl Iterator<Item = &'a Arc<Topic>> + use<'a> {
        let &Turn { catalog, authorizer, .. } = turn;
        let may_see = move |topic: &&Arc<Topic>| match &subscription.subscriber {
            Some(Subscriber { principal, address }) => {
                let who = Subject { principal, address: *address };
                authorizer.allows(who, Operation::Describe, Resource::Topic(&topic.name))
            }
            None => !authorizer.is_enforcing(),
        };
        let matched = subscription.pattern.iter().flat_map(|it| self.patterns.matches(it));
        let named = subscription.topics.iter().filter_map(|name| catalog.topic(name));
        named.chain(matched.filter_map(|&id| catalog.topic_by_id(id)).filter(may_see))
    }

    fn assign(&mut self, pools: &[Pool], order: &[MemberId], turn: &Turn) -> Result<(), usize> {
        let needed = 2 * PARTITION_BYTES * pools.iter().map(Pool::partition_count).sum::<usize>();
        let growth =
            needed.saturating_sub(self.members.values().map(|it| it.partition_bytes()).sum());
        if growth > 0 && !self.has_room(growth, turn) {
            return Err(growth);
        }
        let previous = Vec::from_iter(order.iter().map(|id| &self.members[id].target));
        let targets =
            assignor::assign(self.assignor(&turn.settings.consumer.assignors), pools, &previous);
        for (id, target) in order.iter().zip(targets) {
            if self.members[id].target != target {
                self.members.update(id, |member| member.target = target);
            }
        }
        Ok(())
    }
}

impl Subscriber {
    /// Odd, so that a fingerprint loses nothing by it.
    fn weight(&self) -> u128 {
        let Self { principal, address } = self;
        u128::from(crc::of(format!("{principal} {address}").as_bytes())) | 1
    }
}
