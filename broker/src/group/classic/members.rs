//! The members of one group, with the indexes that keep a join cheap however many there are.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::time::Duration;

use bytes::Bytes;

use crate::group::limits::MEMBER_BYTES;
use crate::group::request::Identity;
use crate::group::stored::{Member, MemberId, Protocol};
use crate::wire::ErrorCode;

/// Reads as a map. Changes go through the methods here, which keep the indexes in step.
#[derive(Default)]
pub(super) struct Members {
    by_id: BTreeMap<MemberId, Member>,
    by_instance: HashMap<String, MemberId>,
    /// How many members offer each protocol. No member names a protocol twice.
    support: HashMap<String, usize>,
    bytes: usize,
}

impl Deref for Members {
    type Target = BTreeMap<MemberId, Member>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

impl Members {
    /// Replaces any member with the same id.
    pub fn insert(&mut self, id: MemberId, member: Member) {
        self.remove(&id);
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.insert(instance_id.clone(), id.clone());
        }
        for protocol in &member.protocols {
            *self.support.entry(protocol.name.clone()).or_default() += 1;
        }
        self.bytes += member.bytes();
        self.by_id.insert(id, member);
    }

    pub fn remove(&mut self, id: &str) {
        let Some(member) = self.by_id.remove(id) else { return };
        if let Some(instance_id) = &member.instance_id {
            self.by_instance.remove(instance_id);
        }
        for Protocol { name, .. } in &member.protocols {
            match self.support.get_mut(name) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.support.remove(name)),
            }
        }
        self.bytes -= member.bytes();
    }

    /// Takes one assignment for each member, in the order of their ids.
    pub fn assign(&mut self, assignments: impl Iterator<Item = Bytes>) {
        for (member, assignment) in self.by_id.values_mut().zip(assignments) {
            self.bytes = self.bytes - member.assignment.len() + assignment.len();
            member.assignment = assignment;
        }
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

    pub fn all_support(&self, protocol: &str) -> bool {
        self.support.get(protocol).copied().unwrap_or(0) == self.len()
    }

    /// Each member votes for its favourite among the protocols that all support. Kafka leaves a tie
    /// to hash order; here the leader's preference breaks it.
    pub fn vote(&self, leader: &str) -> Option<String> {
        let mut votes = HashMap::<&str, usize>::new();
        for member in self.values() {
            let favourite = member.protocols.iter().find(|offer| self.all_support(&offer.name))?;
            *votes.entry(&favourite.name).or_default() += 1;
        }
        // Of equal elements, `max_by_key` returns the last.
        let offers = self.get(leader)?.protocols.iter().rev();
        offers.max_by_key(|offer| votes.get(offer.name.as_str())).map(|offer| offer.name.clone())
    }

    /// The group waits as long as its most patient member asks for.
    pub fn rebalance_timeout(&self) -> Duration {
        let longest = self.values().map(|member| member.rebalance_timeout_ms).max();
        Duration::from_millis(longest.unwrap_or(0).into())
    }
}

impl Member {
    pub(super) fn bytes(&self) -> usize {
        MEMBER_BYTES
            + self.instance_id.as_ref().map_or(0, String::len)
            + self.client_id.len()
            + self.protocols.iter().map(Protocol::bytes).sum::<usize>()
            + self.assignment.len()
    }

    pub(in crate::group) fn session_timeout(&self) -> Duration {
        Duration::from_millis(self.session_timeout_ms.into())
    }

    pub(super) fn metadata(&self, protocol: &str) -> Bytes {
        let offer = self.protocols.iter().find(|offer| offer.name == protocol);
        offer.map(|offer| offer.metadata.clone()).unwrap_or_default()
    }
}
