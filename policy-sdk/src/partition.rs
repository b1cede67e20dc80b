//! Partitions and their segments: the facts of the hotset and retention decisions.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ByteSize, Commit, Reader, Timestamp, Topic, Volume};

/// Every partition that a policy governs, at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LogFacts {
    /// The broker's clock.
    pub now: Timestamp,
    /// All of the broker's volumes.
    pub volumes: Vec<Volume>,
    /// The partitions of a topic are next to each other.
    pub partitions: Vec<Partition>,
}

impl LogFacts {
    /// A broker with nothing in it.
    pub fn new(now: Timestamp) -> Self {
        Self { now, volumes: Vec::new(), partitions: Vec::new() }
    }

    /// Sets `volumes`.
    #[must_use]
    pub fn with_volumes(self, volumes: impl IntoIterator<Item = Volume>) -> Self {
        Self { volumes: volumes.into_iter().collect(), ..self }
    }

    /// Sets `partitions`.
    #[must_use]
    pub fn with_partitions(self, partitions: impl IntoIterator<Item = Partition>) -> Self {
        Self { partitions: partitions.into_iter().collect(), ..self }
    }
}

/// One partition's log, across the tier and the local disk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Partition {
    /// The topic that it belongs to.
    pub topic: Arc<Topic>,
    /// Its number within the topic.
    pub index: i32,
    /// The first offset that can be read.
    pub log_start_offset: i64,
    /// The first offset on the local disk.
    pub local_start_offset: i64,
    /// Consumers can read what is below this.
    pub high_watermark: i64,
    /// No transaction is open below this. It is never above the high watermark.
    pub last_stable_offset: i64,
    /// The offset that the next record will get.
    pub end_offset: i64,
    /// Oldest first, without gaps. A segment is listed once, wherever its copies are.
    pub segments: Vec<Segment>,
    /// The ids of the volumes that hold its local segments, the leader first.
    pub replicas: Vec<i32>,
    /// One for each consumer group that has committed an offset here.
    pub commits: Vec<Commit>,
    /// Where it has been read from lately, with or without a group. The lowest offset is first.
    pub readers: Vec<Reader>,
}

impl Partition {
    /// A partition that has never held a record.
    pub fn new(topic: impl Into<Arc<Topic>>, index: i32) -> Self {
        Self {
            topic: topic.into(),
            index,
            log_start_offset: 0,
            local_start_offset: 0,
            high_watermark: 0,
            last_stable_offset: 0,
            end_offset: 0,
            segments: Vec::new(),
            replicas: Vec::new(),
            commits: Vec::new(),
            readers: Vec::new(),
        }
    }

    /// Sets `segments`, and all offsets as if every record in them were readable and stable.
    #[must_use]
    pub fn with_segments(self, segments: impl IntoIterator<Item = Segment>) -> Self {
        let segments: Vec<_> = segments.into_iter().collect();
        let end_offset = segments.last().map_or(0, |last| last.end_offset);
        let first_local = segments.iter().find(|segment| segment.tier.is_local());
        Self {
            log_start_offset: segments.first().map_or(0, |first| first.base_offset),
            local_start_offset: first_local.map_or(end_offset, |first| first.base_offset),
            high_watermark: end_offset,
            last_stable_offset: end_offset,
            end_offset,
            segments,
            ..self
        }
    }

    /// Sets `log_start_offset`.
    #[must_use]
    pub fn with_log_start_offset(self, log_start_offset: i64) -> Self {
        Self { log_start_offset, ..self }
    }

    /// Sets `last_stable_offset`.
    #[must_use]
    pub fn with_last_stable_offset(self, last_stable_offset: i64) -> Self {
        Self { last_stable_offset, ..self }
    }

    /// Sets `replicas`.
    #[must_use]
    pub fn with_replicas(self, replicas: impl IntoIterator<Item = i32>) -> Self {
        Self { replicas: replicas.into_iter().collect(), ..self }
    }

    /// Sets `commits`.
    #[must_use]
    pub fn with_commits(self, commits: impl IntoIterator<Item = Commit>) -> Self {
        Self { commits: commits.into_iter().collect(), ..self }
    }

    /// Sets `readers`.
    #[must_use]
    pub fn with_readers(self, readers: impl IntoIterator<Item = Reader>) -> Self {
        let mut readers = Vec::from_iter(readers);
        readers.sort_by_key(|reader| reader.offset);
        Self { readers, ..self }
    }

    /// What a group has committed here, if it has.
    pub fn commit_of(&self, group: &str) -> Option<&Commit> {
        self.commits.iter().find(|commit| &*commit.group == group)
    }

    /// The segments without those at the front that hold no readable record any more.
    pub fn live_segments(&self) -> &[Segment] {
        let dead = |segment: &&Segment| segment.end_offset <= self.log_start_offset;
        &self.segments[self.segments.iter().take_while(dead).count()..]
    }

    /// The offset below which every record is in the tier: the most that may be evicted.
    pub fn uploaded_below(&self) -> i64 {
        let uploaded = self.live_segments().iter().take_while(|segment| segment.tier.is_remote());
        uploaded.last().map_or(self.log_start_offset, |last| last.end_offset)
    }
}

/// A run of records that is uploaded, evicted and deleted as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Segment {
    /// The offset of its first record.
    pub base_offset: i64,
    /// One past the offset of its last record.
    pub end_offset: i64,
    /// Its size on the local disk, even if it is no longer there.
    pub bytes: ByteSize,
    /// The largest timestamp of its records, if any has one. Producers may choose it freely.
    pub largest_timestamp: Option<Timestamp>,
    /// When the broker first wrote to it.
    pub first_write: Timestamp,
    /// When the broker last wrote to it.
    pub last_write: Timestamp,
    /// When a consumer last read from it, on the disk or in the tier. A restart forgets this.
    pub last_read: Option<Timestamp>,
    /// Whether new records go here. Only a partition's last segment can be active, or empty.
    pub active: bool,
    /// Where its copies are.
    pub tier: TierState,
}

impl Segment {
    /// A closed, local segment that was written at the epoch.
    pub fn new(offsets: Range<i64>, bytes: ByteSize) -> Self {
        Self {
            base_offset: offsets.start,
            end_offset: offsets.end,
            bytes,
            largest_timestamp: None,
            first_write: Timestamp::EPOCH,
            last_write: Timestamp::EPOCH,
            last_read: None,
            active: false,
            tier: TierState::Local,
        }
    }

    /// Sets `largest_timestamp`.
    #[must_use]
    pub fn with_largest_timestamp(self, timestamp: impl Into<Option<Timestamp>>) -> Self {
        Self { largest_timestamp: timestamp.into(), ..self }
    }

    /// Sets `first_write` and `last_write`.
    #[must_use]
    pub fn with_writes(self, first_write: Timestamp, last_write: Timestamp) -> Self {
        Self { first_write, last_write, ..self }
    }

    /// Sets `last_read`.
    #[must_use]
    pub fn with_last_read(self, last_read: impl Into<Option<Timestamp>>) -> Self {
        Self { last_read: last_read.into(), ..self }
    }

    /// Sets `active`.
    #[must_use]
    pub fn with_active(self, active: bool) -> Self {
        Self { active, ..self }
    }

    /// Sets `tier`.
    #[must_use]
    pub fn with_tier(self, tier: TierState) -> Self {
        Self { tier, ..self }
    }

    /// The time that Kafka's retention goes by: the largest timestamp, or else the last write.
    pub fn timestamp(&self) -> Timestamp {
        self.largest_timestamp.unwrap_or(self.last_write)
    }
}

/// Where a segment's copies are. An upload counts once it is durably recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TierState {
    /// Only on the local disk.
    Local,
    /// On the local disk and in the tier.
    Both,
    /// Only in the tier.
    Remote,
}

impl TierState {
    /// Whether there is a copy on the local disk.
    pub fn is_local(self) -> bool {
        self != Self::Remote
    }

    /// Whether there is a copy in the tier.
    pub fn is_remote(self) -> bool {
        self != Self::Local
    }
}
