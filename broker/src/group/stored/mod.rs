//! What the coordinator keeps on disk, and the state that those records add up to.
//!
//! The serialised names and shapes are a format that every later release must read. A new kind of
//! group or of offset gets a new [`Record`] variant; a new field needs `#[serde(default)]`.
//! Offsets and generations are separate records, so a group can change its protocol and keep
//! its offsets.

mod offsets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) use self::offsets::{ByPartition, Pending, entries};
pub(crate) use self::offsets::{Committed, GroupOffsets, Offsets};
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
    /// Replaces the group's generation.
    ClassicGeneration { group: GroupId, generation: Generation },
    /// Drops the group's generation and offsets.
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
    pub generation: Option<Generation>,
    pub offsets: GroupOffsets,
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
        if group.generation.is_none() && group.offsets.is_empty() {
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
            Record::ClassicGeneration { group, generation } => {
                self.groups.entry(group).or_default().generation = Some(generation);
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
            if let Some(generation) = group.generation.clone() {
                records.push(Record::ClassicGeneration { group: id.clone(), generation });
            }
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
