//! Takes stock of what is in its grace period: deleted, but still on a disk or in the tier.

use std::ops::Range;
use std::sync::Arc;

use super::Core;
use crate::clock::UnixMillis;
use crate::log::LogId;
use crate::partition::{Partition, Topic};
use crate::record::Offset;

/// What one partition has in grace.
pub(super) struct Kept {
    pub topic: Arc<Topic>,
    pub log: LogId,
    /// `None` if it is offline.
    pub partition: Option<Arc<Partition>>,
    pub offsets: Range<Offset>,
    /// Oldest first. One that also holds records of the log is not among them.
    pub segments: Vec<KeptSegment>,
}

pub(super) struct KeptSegment {
    pub end_offset: Offset,
    pub until: UnixMillis,
    /// Its size on the disk, even if it is no longer there.
    pub bytes: u64,
    pub is_local: bool,
    /// Its size in the tier, if it is there.
    pub object_bytes: Option<u64>,
}

impl Kept {
    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }
}

impl Core {
    pub(super) fn all_kept(&self) -> Vec<Kept> {
        self.partitions.topics().iter().flat_map(|topic| self.kept_of(topic)).collect()
    }

    pub(super) fn kept_of(&self, topic: &Arc<Topic>) -> impl Iterator<Item = Kept> {
        let logs = topic.entry.logs().zip(&topic.partitions);
        logs.filter_map(|(log, partition)| self.kept(topic, log, partition.as_ref().ok()))
    }

    /// The first offset on the disk that is not deleted for good.
    pub(super) fn kept_local_start(&self, partition: &Partition) -> Offset {
        let kept_start = self.kept_start(partition);
        partition.leader().log.start_offset().max(kept_start)
    }

    fn kept(
        &self,
        topic: &Arc<Topic>,
        log: LogId,
        partition: Option<&Arc<Partition>>,
    ) -> Option<Kept> {
        let catalog = self.catalog.read();
        let extent = catalog.extent(log);
        let offsets = Some(extent.kept_start()..extent.log_start).filter(|it| !it.is_empty())?;
        let local = partition.map_or(Vec::new(), |it| it.leader().log.segments_from(offsets.start));
        let local_start = local.first().map_or(Offset::MAX, |first| first.base_offset);

        let uploaded =
            extent.remote.iter().map(|it| (it.end_offset, it.size, Some(it.object_size)));
        let only_local = (local.iter().map(|segment| segment.summary()))
            .filter(|summary| summary.closed && summary.end_offset > extent.floor())
            .map(|summary| (summary.end_offset, summary.size, None));
        let segments = uploaded.chain(only_local).map_while(|(end_offset, bytes, object_bytes)| {
            let (_, until) = extent.graces().find(|(offsets, _)| end_offset <= offsets.end)?;
            let is_local = end_offset > local_start;
            Some(KeptSegment { end_offset, until, bytes, is_local, object_bytes })
        });
        let (topic, partition) = (topic.clone(), partition.cloned());
        Some(Kept { topic, log, partition, offsets, segments: segments.collect() })
    }
}
