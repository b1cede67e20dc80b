//! Where a partition's segments are, and what they add up to. It reads no file and no object.
//!
//! One replica counts, and nothing that has been deleted, even in its grace period.

use std::iter::Sum;
use std::ops::Add;

use serde::Serialize;

use super::{Partition, Partitions, Topic};
use crate::clock::UnixMillis;
use crate::record::Offset;

/// In the order in which a log has them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Place {
    Remote,
    Both,
    Local,
}

pub(crate) struct Placed {
    pub place: Place,
    pub base_offset: Offset,
    pub end_offset: Offset,
    /// On a disk.
    pub bytes: u64,
    pub is_closed: bool,
    pub last_write: UnixMillis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Amount {
    pub segments: u64,
    /// On a disk, wherever they are.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Footprint {
    pub remote: Amount,
    pub both: Amount,
    pub local: Amount,
    /// Of `local`: what could be uploaded, if the topic is tiered.
    #[serde(skip)]
    pub closed_local: Amount,
    /// What `remote` and `both` take in the store.
    pub object_bytes: u64,
}

impl Partitions {
    /// Shows each segment that has records, the oldest first, and returns the size of their objects.
    /// Changes of the catalog wait meanwhile.
    pub fn visit_segments(&self, partition: &Partition, mut visit: impl FnMut(Placed)) -> u64 {
        // The disk first: what leaves it meanwhile is in the catalog by then.
        let log_start = partition.log_start();
        let local = partition.leader().log.segments_from(log_start);
        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote_from(log_start);
        for it in remote.iter().take_while(|it| it.end_offset <= local[0].base_offset) {
            visit(Placed {
                place: Place::Remote,
                base_offset: it.object.base_offset,
                end_offset: it.end_offset,
                bytes: it.size,
                is_closed: true,
                last_write: it.last_write,
            });
        }
        let remote_end = remote.last().map_or(0, |last| last.end_offset);
        let summaries = local.iter().map(|segment| segment.summary());
        for it in summaries.filter(|it| it.end_offset > it.base_offset.max(log_start)) {
            visit(Placed {
                place: if it.base_offset < remote_end { Place::Both } else { Place::Local },
                base_offset: it.base_offset,
                end_offset: it.end_offset,
                bytes: it.size,
                is_closed: it.closed,
                last_write: it.last_write,
            });
        }
        remote.iter().map(|it| it.object_size).sum()
    }

    pub fn footprint(&self, partition: &Partition) -> Footprint {
        let mut sum = Footprint::default();
        let object_bytes = self.visit_segments(partition, |segment| {
            let one = Amount { segments: 1, bytes: segment.bytes };
            match segment.place {
                Place::Remote => sum.remote = sum.remote + one,
                Place::Both => sum.both = sum.both + one,
                Place::Local => sum.local = sum.local + one,
            }
            if segment.place == Place::Local && segment.is_closed {
                sum.closed_local = sum.closed_local + one;
            }
        });
        Footprint { object_bytes, ..sum }
    }

    /// Of its partitions that are online.
    pub fn topic_footprint(&self, topic: &Topic) -> Footprint {
        topic.online().map(|partition| self.footprint(partition)).sum()
    }
}

impl Footprint {
    pub fn on_disk(&self) -> Amount {
        self.local + self.both
    }

    pub fn in_tier(&self) -> Amount {
        self.both + self.remote
    }

    pub fn total(&self) -> Amount {
        self.local + self.in_tier()
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { segments: self.segments + other.segments, bytes: self.bytes + other.bytes }
    }
}

impl Add for Footprint {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            remote: self.remote + other.remote,
            both: self.both + other.both,
            local: self.local + other.local,
            closed_local: self.closed_local + other.closed_local,
            object_bytes: self.object_bytes + other.object_bytes,
        }
    }
}

impl Sum for Footprint {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
