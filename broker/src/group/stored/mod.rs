//! What the coordinator keeps on disk, and the state that those records add up to.
//!
//! The serialised names and shapes are a format that every later release must read. A new kind of
//! group or of offset gets a new [`Record`] variant; a new field needs `#[serde(default)]`.
//! Offsets and members are separate records, so a group can change its protocol and keep
//! its offsets.

mod consumer;
mod offsets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use self::consumer::by_topic;
pub(super) use self::consumer::{
    ClassicProfile, Epochs, Profile, Roster, Subscription, TopicPartition,
};
pub(crate) use self::consumer::{ConsumerMember, Partitions, Subscriber, group_by_topic};
pub(super) use self::offsets::{ByPartition, Pending, entries};
pub(crate) use self::offsets::{Committed, GroupOffsets, Offsets};
use super::limits::ENTRY_BYTES;
use crate::clock::UnixMillis;
use crate::disk::State;

pub(crate) type GroupId = Arc<str>;
pub(crate) type MemberId = Arc<str>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// Replaces the group's offsets for these partitions, and keeps its others.
    OffsetsCommitted { group: GroupId, offsets: Offsets },
    /// Adds offsets that wait for the end of their producers' transactions.
    OffsetsPending { group: GroupId, offsets: ByPartition<Vec<Pending>> },
    /// Commits or drops the producer's pending offsets.
    TransactionEnded { group: GroupId, producer_id: i64, commit: bool },
    /// Drops the committed and the pending offsets of these partitions.
    OffsetsDeleted {
        group: GroupId,
        #[serde(with = "by_topic")]
        partitions: Partitions,
    },
    /// Drops the offsets for these topics that were committed by then, and have none pending.
    OffsetsExpired { group: GroupId, topic_ids: BTreeSet<Uuid>, until_ms: UnixMillis },
    /// Replaces the group's members, and makes it a classic group.
    ClassicGeneration { group: GroupId, generation: Generation },
    /// Replaces the group's members, and makes it a consumer group.
    ConsumerRoster { group: GroupId, roster: Roster },
    /// Replaces some members of a consumer group, and keeps those that it does not name.
    ConsumersChanged { group: GroupId, changed: Roster, removed: Vec<MemberId> },
    /// Drops the group's members and offsets.
    GroupDeleted { group: GroupId },
    /// Drops every group's offsets for these topics.
    TopicsDeleted { topic_ids: BTreeSet<Uuid> },
}

/// The outcome of a rebalance: either every member has its assignment, or none is left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Generation {
    pub id: i32,
    pub settled_at_ms: UnixMillis,
    pub protocol_type: String,
    pub protocol: Option<String>,
    /// Members that have none were handed over by a consumer group, and must rebalance.
    pub leader: Option<MemberId>,
    pub members: BTreeMap<MemberId, Member>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    /// Set for a static member (KIP-345).
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub session_timeout_ms: u32,
    pub rebalance_timeout_ms: u32,
    /// All that the member offered, best first: the next vote may be held after a restart.
    pub protocols: Vec<Protocol>,
    #[serde(with = "base64_bytes")]
    pub assignment: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Protocol {
    pub name: String,
    #[serde(with = "base64_bytes")]
    pub metadata: Bytes,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Stored {
    pub groups: BTreeMap<GroupId, StoredGroup>,
    pub offset_bytes: usize,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct StoredGroup {
    pub members: Option<StoredMembers>,
    pub offsets: GroupOffsets,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum StoredMembers {
    Classic(Generation),
    Consumer(Roster),
}

impl Protocol {
    pub(super) fn bytes(&self) -> usize {
        ENTRY_BYTES + self.name.len() + self.metadata.len()
    }
}

impl Stored {
    pub fn offsets(&self, group: &str) -> &GroupOffsets {
        static NONE: GroupOffsets = GroupOffsets::NONE;
        self.groups.get(group).map_or(&NONE, |group| &group.offsets)
    }

    pub fn topic_ids(&self) -> BTreeSet<Uuid> {
        let offsets = self.groups.values().map(|group| &group.offsets);
        offsets.flat_map(|it| it.committed.keys().chain(it.pending.keys())).copied().collect()
    }

    /// Keeps `offset_bytes` in step, and keeps no group that has nothing in it.
    fn change_offsets(&mut self, id: GroupId, change: impl FnOnce(&mut GroupOffsets)) {
        let group = self.groups.entry(id.clone()).or_default();
        self.offset_bytes -= group.offsets.bytes();
        change(&mut group.offsets);
        self.offset_bytes += group.offsets.bytes();
        if group.members.is_none() && group.offsets.is_empty() {
            self.groups.remove(&id);
        }
    }
}

impl State for Stored {
    type Record = Record;
    const NAME: &'static str = "groups";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: Record) {
        match record {
            Record::OffsetsCommitted { group, offsets } => {
                self.change_offsets(group, |it| it.commit(offsets));
            }
            Record::OffsetsPending { group, offsets } => {
                self.change_offsets(group, |it| it.stage(offsets));
            }
            Record::TransactionEnded { group, producer_id, commit } => {
                self.change_offsets(group, |it| it.end_transaction(producer_id, commit));
            }
            Record::OffsetsDeleted { group, partitions } => self.change_offsets(group, |it| {
                it.drop_where(|topic_id, index| partitions.contains(&(topic_id, index)));
            }),
            Record::OffsetsExpired { group, topic_ids, until_ms } => {
                self.change_offsets(group, |it| {
                    let expired = Partitions::from_iter(it.unused_since(until_ms));
                    it.drop_where(|id, index| {
                        topic_ids.contains(&id) && expired.contains(&(id, index))
                    });
                })
            }
            Record::ClassicGeneration { group, generation } => {
                self.groups.entry(group).or_default().members =
                    Some(StoredMembers::Classic(generation));
            }
            Record::ConsumerRoster { group, roster } => {
                self.groups.entry(group).or_default().members =
                    Some(StoredMembers::Consumer(roster));
            }
            Record::ConsumersChanged { group, changed, removed } => {
                let members = self.groups.get_mut(&group).and_then(|it| it.members.as_mut());
                if let Some(StoredMembers::Consumer(roster)) = members {
                    roster.amend(changed, &removed);
                }
            }
            Record::GroupDeleted { group } => {
                self.offset_bytes -= self.groups.remove(&group).map_or(0, |it| it.offsets.bytes());
            }
            Record::TopicsDeleted { topic_ids } => {
                for group in Vec::from_iter(self.groups.keys().cloned()) {
                    self.change_offsets(group, |it| it.drop_where(|id, _| topic_ids.contains(&id)));
                }
            }
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for (id, group) in &self.groups {
            records.extend(group.members.clone().map(|members| match members {
                StoredMembers::Classic(generation) => {
                    Record::ClassicGeneration { group: id.clone(), generation }
                }
                StoredMembers::Consumer(roster) => {
                    Record::ConsumerRoster { group: id.clone(), roster }
                }
            }));
            if !group.offsets.committed.is_empty() {
                let offsets = group.offsets.committed.clone();
                records.push(Record::OffsetsCommitted { group: id.clone(), offsets });
            }
            // After those, or they would overtake these.
            if !group.offsets.pending.is_empty() {
                let offsets = group.offsets.pending.clone();
                records.push(Record::OffsetsPending { group: id.clone(), offsets });
            }
        }
        records
    }
}

mod base64_bytes {
    use base64::Engine;
    use base64::engine::general_purpose::STANDARD;
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        let text = String::deserialize(deserializer)?;
        STANDARD.decode(text).map(Bytes::from).map_err(de::Error::custom)
    }
}
