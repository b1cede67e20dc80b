//! The members of one consumer group, and who holds which partition.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::ops::Deref;
use std::time::Duration;

use crate::group::limits::{ENTRY_BYTES, MEMBER_BYTES};
use crate::group::request::Identity;
use crate::group::stored::{ConsumerMember, MemberId, Profile, Protocol, TopicPartition};
use crate::wire::ErrorCode;

/// What a partition costs in a member's target, and again once it is held.
pub(super) const PARTITION_BYTES: usize = ENTRY_BYTES / 2;

/// Reads as a map. Changes go through the methods here, which keep the indexes in step.
#[derive(Default)]
pub(super) struct Members {
    by_id: BTreeMap<MemberId, ConsumerMember>,
    by_instance: HashMap<String, MemberId>,
    held: HashSet<TopicPartition>,
    classic_count: usize,
    bytes: usize,
    changed: BTreeSet<MemberId>,
}

impl Deref for Members {
    type Target = BTreeMap<MemberId, ConsumerMember>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

impl Members {
    /// The id must be new, and nobody may hold what the member does.
    pub fn insert(&mut self, id: MemberId, member: ConsumerMember) {
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        self.held.extend(member.held.keys());
        self.classic_count += usize::from(member.profile.classic.is_some());
        self.bytes += member.bytes(&id);
        self.changed.insert(id.clone());
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) -> Option<ConsumerMember> {
        let (id, member) = self.by_id.remove_entry(id)?;
        if let Some(instance_id) = &member.profile.instance_id {
            self.by_instance.remove(instance_id);
        }
        member.held.keys().for_each(|partition| _ = self.held.remove(partition));
        self.classic_count -= usize::from(member.profile.classic.is_some());
        self.bytes -= member.bytes(&id);
        self.changed.insert(id);
        Some(member)
    }

    pub fn update(&mut self, id: &MemberId, change: impl FnOnce(&mut ConsumerMember)) {
        if let Some(mut member) = self.remove(id) {
            change(&mut member);
            self.insert(id.clone(), member);
        }
    }

    /// Who has come, changed or gone since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<MemberId> {
        mem::take(&mut self.changed)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn identify(&self, who: Identity) -> Result<MemberId, ErrorCode> {
        who.find(&self.by_id, &self.by_instance)
    }

    pub fn identify_leaver(&self, who: Identity) -> Result<MemberId, ErrorCode> {
        who.find_leaver(&self.by_id, &self.by_instance)
    }

    pub fn id_of_instance(&self, instance_id: &str) -> Option<&MemberId> {
        self.by_instance.get(instance_id)
    }

    pub fn is_held(&self, partition: &TopicPartition) -> bool {
        self.held.contains(partition)
    }

    pub fn are_all_classic(&self) -> bool {
        self.classic_count == self.len()
    }
}

impl ConsumerMember {
    fn bytes(&self, id: &str) -> usize {
        self.profile.bytes(id) + self.partition_bytes()
    }

    pub(super) fn partition_bytes(&self) -> usize {
        (self.target.len() + self.held.len()) * PARTITION_BYTES
    }
}

impl Profile {
    pub(super) fn bytes(&self, id: &str) -> usize {
        let texts = [&self.instance_id, &self.rack_id, &self.subscription.pattern];
        let topics = self.subscription.topics.iter().map(|name| ENTRY_BYTES / 2 + name.len());
        let protocols = self.classic.iter().flat_map(|it| &it.protocols).map(Protocol::bytes);
        let parts = texts.into_iter().flatten().map(String::len).chain(topics).chain(protocols);
        let parts = parts.chain(self.subscription.subscriber.iter().map(|it| it.principal.len()));
        MEMBER_BYTES + id.len() + self.client_id.len() + parts.sum::<usize>()
    }

    pub(super) fn rebalance_timeout(&self) -> Duration {
        Duration::from_millis(self.rebalance_timeout_ms.into())
    }
}

#[cfg(test)]
impl Members {
    pub fn check_invariants(&self) {
        assert_eq!(self.bytes, self.iter().map(|(id, it)| it.bytes(id)).sum::<usize>());
        let held = Vec::from_iter(self.values().flat_map(|member| member.held.keys().copied()));
        assert_eq!(held.len(), self.held.len(), "a partition has two holders");
        assert_eq!(HashSet::from_iter(held), self.held);
        let instances =
            self.iter().filter_map(|(id, it)| Some((it.profile.instance_id.clone()?, id.clone())));
        assert_eq!(instances.clone().count(), self.by_instance.len());
        assert_eq!(HashMap::from_iter(instances), self.by_instance);
        assert!(self.changed.is_empty(), "a change was not recorded");
    }
}
