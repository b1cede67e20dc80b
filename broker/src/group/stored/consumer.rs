//! A group under the consumer protocol, as it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{MemberId, Protocol};
use crate::clock::UnixMillis;
use crate::config::Assignor;

/// A topic's id and a partition's index.
pub(crate) type TopicPartition = (Uuid, i32);
pub(crate) type Partitions = BTreeSet<TopicPartition>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Roster {
    /// Counts the group's records, so that one which builds on a refused one can be told.
    pub revision: u64,
    pub changed_at_ms: UnixMillis,
    pub epochs: Epochs,
    pub members: BTreeMap<MemberId, ConsumerMember>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Epochs {
    /// Grows with each change of the members, their subscriptions or the topics.
    pub group: i32,
    /// The group epoch that the members' targets are for.
    pub assignment: i32,
    /// Of the partitions that were subscribed to then.
    pub fingerprint: u128,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ConsumerMember {
    pub profile: Profile,
    /// The assignment epoch that the member has reached.
    pub epoch: i32,
    /// The epoch that it knew when it was last told something. That reply may have been lost.
    pub previous_epoch: i32,
    /// What it is to have in the end.
    #[serde(with = "by_topic")]
    pub target: Partitions,
    /// What nobody else may be given, with the epoch in which the member got each.
    #[serde(with = "epochs_by_topic")]
    pub held: BTreeMap<TopicPartition, i32>,
    /// Those of `held` that it has been told to give up.
    #[serde(with = "by_topic")]
    pub revoking: Partitions,
}

/// What a member says of itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout_ms: u32,
    pub subscription: Arc<Subscription>,
    pub assignor: Option<Assignor>,
    /// Set for a member that speaks the classic protocol.
    pub classic: Option<ClassicProfile>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Subscription {
    pub topics: BTreeSet<String>,
    pub pattern: Option<String>,
    /// Set where ACLs are enforced, since a pattern then matches only what its member may see.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subscriber: Option<Subscriber>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Subscriber {
    pub principal: String,
    pub address: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClassicProfile {
    pub session_timeout_ms: u32,
    pub protocols: Vec<Protocol>,
}

impl Roster {
    pub(super) fn amend(&mut self, mut changed: Self, removed: &[MemberId]) {
        // Otherwise it could give out a partition whose release was never stored.
        if changed.revision == self.revision.wrapping_add(1) {
            removed.iter().for_each(|id| drop(self.members.remove(id)));
            let mut members = std::mem::take(&mut self.members);
            members.extend(std::mem::take(&mut changed.members));
            *self = Self { members, ..changed };
        }
    }
}

impl ConsumerMember {
    /// What the member has been told that it has.
    pub fn assigned(&self) -> impl Iterator<Item = TopicPartition> {
        self.held.keys().copied().filter(|partition| !self.revoking.contains(partition))
    }
}

/// Each topic's partitions.
pub(crate) fn group_by_topic(
    partitions: impl IntoIterator<Item = TopicPartition>,
) -> BTreeMap<Uuid, Vec<i32>> {
    let mut topics = BTreeMap::<_, Vec<_>>::new();
    for (topic_id, index) in partitions {
        topics.entry(topic_id).or_default().push(index);
    }
    topics
}

/// Names each topic once.
pub(super) mod by_topic {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(set: &Partitions, serializer: S) -> Result<S::Ok, S::Error> {
        group_by_topic(set.iter().copied()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Partitions, D::Error> {
        let topics = BTreeMap::<Uuid, Vec<i32>>::deserialize(deserializer)?;
        Ok(topics.iter().flat_map(|(&id, it)| it.iter().map(move |&index| (id, index))).collect())
    }
}

mod epochs_by_topic {
    use serde::{Deserializer, Serializer};

    use super::*;
    use crate::group::stored::{ByPartition, entries};

    type Held = BTreeMap<TopicPartition, i32>;

    pub fn serialize<S: Serializer>(held: &Held, serializer: S) -> Result<S::Ok, S::Error> {
        let mut topics = ByPartition::new();
        for (&(topic_id, index), &epoch) in held {
            topics.entry(topic_id).or_default().insert(index, epoch);
        }
        topics.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Held, D::Error> {
        let topics = ByPartition::<i32>::deserialize(deserializer)?;
        Ok(entries(&topics).map(|(topic_id, index, &epoch)| ((topic_id, index), epoch)).collect())
    }
}
