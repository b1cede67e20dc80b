//! One group's offsets: those that are committed, and those that wait for a transaction's end.
//!
//! Of several commits to a partition, the one that was made last wins, whichever ends first.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::clock::UnixMillis;
use crate::group::limits::ENTRY_BYTES;

/// By topic id and partition. A topic that is created again has a new id, and so no offsets.
pub(crate) type ByPartition<T> = BTreeMap<Uuid, BTreeMap<i32, T>>;

pub(crate) type Offsets = ByPartition<Committed>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Committed {
    pub offset: i64,
    pub leader_epoch: i32,
    pub metadata: String,
    pub committed_at_ms: UnixMillis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub producer_id: i64,
    pub offset: Committed,
    /// Whether a later commit has taken effect, so that this one never will.
    pub is_overtaken: bool,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct GroupOffsets {
    pub committed: Offsets,
    /// Oldest first, and at most one for each producer. No list is empty.
    pub(in crate::group) pending: ByPartition<Vec<Pending>>,
    bytes: usize,
}

impl Committed {
    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.metadata.len()
    }
}

impl GroupOffsets {
    pub(in crate::group) const NONE: Self =
        Self { committed: BTreeMap::new(), pending: BTreeMap::new(), bytes: 0 };

    pub fn get(&self, topic_id: Uuid, partition: i32) -> Option<&Committed> {
        self.committed.get(&topic_id)?.get(&partition)
    }

    /// Whether no open transaction has an offset for the partition.
    pub fn is_stable(&self, topic_id: Uuid, partition: i32) -> bool {
        self.queue(topic_id, partition).is_empty()
    }

    pub(in crate::group) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(in crate::group) fn all_pending(&self) -> impl Iterator<Item = &Pending> {
        entries(&self.pending).flat_map(|(_, _, queue)| queue)
    }

    pub(in crate::group) fn last_commit(&self) -> Option<UnixMillis> {
        let committed = entries(&self.committed).map(|(_, _, committed)| committed);
        let pending = self.all_pending().map(|pending| &pending.offset);
        committed.chain(pending).map(|it| it.committed_at_ms).max()
    }

    /// The partitions whose offsets were committed by then, and that have none pending.
    pub(in crate::group) fn unused_since(
        &self,
        time: UnixMillis,
    ) -> impl Iterator<Item = (Uuid, i32)> {
        let old = entries(&self.committed).filter(move |(_, _, it)| it.committed_at_ms <= time);
        old.map(|(id, index, _)| (id, index)).filter(|&(id, index)| self.is_stable(id, index))
    }

    /// By how many bytes these would grow with `offsets`, pending for a producer or not.
    pub(in crate::group) fn growth(&self, offsets: &Offsets, producer_id: Option<i64>) -> usize {
        let replaced = |topic_id: Uuid, partition: i32| match producer_id {
            None => self.get(topic_id, partition),
            Some(id) => {
                let mut queue = self.queue(topic_id, partition).iter();
                queue.find(|it| it.producer_id == id).map(|it| &it.offset)
            }
        };
        let (mut added, mut freed) = (0, 0);
        for (topic_id, partition, committed) in entries(offsets) {
            added += committed.bytes();
            freed += replaced(topic_id, partition).map_or(0, Committed::bytes);
        }
        added.saturating_sub(freed)
    }

    pub(super) fn commit(&mut self, offsets: Offsets) {
        for (topic_id, partitions) in offsets {
            for (partition, committed) in partitions {
                let queue = self.pending.get_mut(&topic_id).and_then(|it| it.get_mut(&partition));
                queue.into_iter().flatten().for_each(|pending| pending.is_overtaken = true);
                self.set(topic_id, partition, committed);
            }
        }
    }

    pub(super) fn stage(&mut self, offsets: ByPartition<Vec<Pending>>) {
        for (topic_id, partitions) in offsets {
            for (partition, newcomers) in partitions {
                for pending in newcomers {
                    let queue =
                        self.pending.entry(topic_id).or_default().entry(partition).or_default();
                    for old in queue.extract_if(.., |it| it.producer_id == pending.producer_id) {
                        self.bytes -= old.offset.bytes();
                    }
                    self.bytes += pending.offset.bytes();
                    queue.push(pending);
                }
            }
        }
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, commit: bool) {
        let mut winners = Vec::new();
        retain(&mut self.pending, |topic_id, partition, queue| {
            if let Some(place) = queue.iter().position(|it| it.producer_id == producer_id) {
                let ended = queue.remove(place);
                self.bytes -= ended.offset.bytes();
                if commit && !ended.is_overtaken {
                    queue[..place].iter_mut().for_each(|older| older.is_overtaken = true);
                    winners.push((topic_id, partition, ended.offset));
                }
            }
            !queue.is_empty()
        });
        for (topic_id, partition, committed) in winners {
            self.set(topic_id, partition, committed);
        }
    }

    /// Drops the committed and the pending offsets of the partitions that `is_dropped` picks.
    pub(super) fn drop_where(&mut self, is_dropped: impl Fn(Uuid, i32) -> bool) {
        retain(&mut self.committed, |topic_id, partition, _| !is_dropped(topic_id, partition));
        retain(&mut self.pending, |topic_id, partition, _| !is_dropped(topic_id, partition));
        let committed = entries(&self.committed).map(|(_, _, committed)| committed.bytes());
        self.bytes = committed.chain(self.all_pending().map(|it| it.offset.bytes())).sum();
    }

    fn queue(&self, topic_id: Uuid, partition: i32) -> &[Pending] {
        self.pending.get(&topic_id).and_then(|it| it.get(&partition)).map_or(&[], Vec::as_slice)
    }

    fn set(&mut self, topic_id: Uuid, partition: i32, committed: Committed) {
        self.bytes += committed.bytes();
        let replaced = self.committed.entry(topic_id).or_default().insert(partition, committed);
        self.bytes -= replaced.as_ref().map_or(0, Committed::bytes);
    }
}

pub(in crate::group) fn entries<T>(map: &ByPartition<T>) -> impl Iterator<Item = (Uuid, i32, &T)> {
    map.iter().flat_map(|(&topic_id, partitions)| {
        partitions.iter().map(move |(&partition, value)| (topic_id, partition, value))
    })
}

/// Leaves no topic without partitions.
fn retain<T>(map: &mut ByPartition<T>, mut keep: impl FnMut(Uuid, i32, &mut T) -> bool) {
    map.retain(|&topic_id, partitions| {
        partitions.retain(|&partition, value| keep(topic_id, partition, value));
        !partitions.is_empty()
    });
}
