//! What the coordinator keeps on disk, and the state that those records add up to.
//!
//! The serialised names and shapes are a format that every later release must read. A new kind of
//! group or of offset gets a new [`Record`] variant; a new field needs `#[serde(default)]`.
//! Offsets and generations are separate records, so a group can change its protocol and keep
//! its offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::limits::ENTRY_BYTES;
use crate::clock::UnixMillis;
use crate::disk::State;

pub(crate) type GroupId = Arc<str>;
pub(crate) type MemberId = Arc<str>;

/// By topic id and partition. A topic that is created again has a new id, and so no offsets.
pub(crate) type Offsets = BTreeMap<Uuid, BTreeMap<i32, Committed>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// Replaces the group's offsets for these partitions, and keeps its others.
    OffsetsCommitted { group: GroupId, offsets: Offsets },
    /// Replaces the group's generation.
    ClassicGeneration { group: GroupId, generation: Generation },
    /// Drops the group's generation and offsets.
    GroupDeleted { group: GroupId },
    /// Drops every group's offsets for these topics.
    TopicsDeleted { topic_ids: BTreeSet<Uuid> },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub committed_at_ms: UnixMillis,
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
    pub offsets: Offsets,
}

impl Stored {
    pub fn offset(&self, group: &str, topic_id: Uuid, partition: i32) -> Option<&Committed> {
        self.groups.get(group)?.offsets.get(&topic_id)?.get(&partition)
    }

    /// By how much committing `offsets` would raise `offset_bytes`.
    pub fn growth(&self, group: &str, offsets: &Offsets) -> usize {
        let replaced = offsets.iter().flat_map(|(topic_id, partitions)| {
            partitions.keys().filter_map(|partition| self.offset(group, *topic_id, *partition))
        });
        bytes_of(offsets.values().flat_map(BTreeMap::values)).saturating_sub(bytes_of(replaced))
    }

    pub fn topic_ids(&self) -> BTreeSet<Uuid> {
        self.groups.values().flat_map(|group| group.offsets.keys().copied()).collect()
    }
}

fn bytes_of<'a>(offsets: impl IntoIterator<Item = &'a Committed>) -> usize {
    offsets.into_iter().map(|committed| ENTRY_BYTES + committed.metadata.len()).sum()
}

impl State for Stored {
    type Record = Record;
    const NAME: &'static str = "groups";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: Record) {
        match record {
            Record::OffsetsCommitted { group, offsets } => {
                let kept = &mut self.groups.entry(group).or_default().offsets;
                for (topic_id, partitions) in offsets {
                    self.offset_bytes += bytes_of(partitions.values());
                    let kept = kept.entry(topic_id).or_default();
                    for (partition, committed) in partitions {
                        self.offset_bytes -= bytes_of(&kept.insert(partition, committed));
                    }
                }
            }
            Record::ClassicGeneration { group, generation } => {
                self.groups.entry(group).or_default().generation = Some(generation);
            }
            Record::GroupDeleted { group } => {
                let dropped = self.groups.remove(&group).unwrap_or_default().offsets;
                self.offset_bytes -= bytes_of(dropped.values().flat_map(BTreeMap::values));
            }
            Record::TopicsDeleted { topic_ids } => self.groups.retain(|_, group| {
                for (_, dropped) in group.offsets.extract_if(.., |id, _| topic_ids.contains(id)) {
                    self.offset_bytes -= bytes_of(dropped.values());
                }
                group.generation.is_some() || !group.offsets.is_empty()
            }),
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for (id, group) in &self.groups {
            if let Some(generation) = group.generation.clone() {
                records.push(Record::ClassicGeneration { group: id.clone(), generation });
            }
            if !group.offsets.is_empty() {
                let offsets = group.offsets.clone();
                records.push(Record::OffsetsCommitted { group: id.clone(), offsets });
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
