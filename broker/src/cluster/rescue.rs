//! What a start does for a partition that damage keeps offline, or whose loss has been accepted.
//!
//! Each replica that is in sync first takes what the others and the tier have of its holes. What is
//! left becomes gaps if the operator has agreed, and otherwise keeps the partition offline.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use super::Cluster;
use super::opening::expectation;
use crate::config::LostOffsets;
use crate::disk::{self, Disk, Pace, StorageError};
use crate::log::{Finding, Hole, LogId, SegmentFile, StoredLog, StoredVolume, Volume};
use crate::partition::Topic;
use crate::record::{self, Batch, Limit, Offset};
use crate::tier::TierError;

#[derive(Debug, thiserror::Error)]
enum Obstacle {
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error("the tier may have a good copy, and cannot be read: {0}")]
    Tier(#[from] TierError),
}

struct Copy {
    volume: Arc<Volume>,
    log: Arc<StoredLog>,
    is_in_sync: bool,
}

/// Why a partition with these holes is offline, and the ways on. `None` if there are none.
pub(super) fn verdict(topic: &str, partition: i32, holes: &[Hole]) -> Option<StorageError> {
    let first = holes.first()?;
    let more = match holes.len() - 1 {
        0 => String::new(),
        more => format!(", nor can {more} later stretch(es)"),
    };
    let flag = LostOffsets::flag(holes.iter().map(|it| (topic, partition, it.offsets.clone())));
    let detail = format!(
        "{first}{more}, and no good copy is at hand. Restore the file and restart; or, to set the \
         bad bytes aside and go on without those records, restart with {flag}"
    );
    Some(StorageError::damaged(&first.path, detail))
}

impl Cluster {
    /// Before any partition is served.
    pub(super) async fn rescue(&self) {
        let (partitions, mut stored) = (&self.core.partitions, BTreeMap::new());
        let live = partitions.live();
        for topic in partitions.topics() {
            let name = &topic.entry.name;
            for (id, assignment) in topic.entry.logs().zip(&topic.entry.partitions) {
                let logs = assignment.in_sync.iter();
                let mut logs =
                    logs.filter_map(|&it| partitions.volumes.working(it)?.log(id)).peekable();
                let is_stranded = logs.peek().is_some() && logs.all(|log| log.is_err());
                if (is_stranded || live.lost_offsets.of(name, id.partition).next().is_some())
                    && let Err(error) = self.rescue_log(&topic, id, &mut stored).await
                {
                    let partition = id.partition;
                    tracing::error!(topic = name, partition, %error, "cannot repair this; mend that, and restart");
                }
            }
        }
    }

    async fn rescue_log(
        &self,
        topic: &Topic,
        id: LogId,
        stored: &mut BTreeMap<i32, StoredVolume>,
    ) -> Result<(), Obstacle> {
        let (name, partition, live) =
            (&topic.entry.name, id.partition, self.core.partitions.live());
        let accepted = Vec::from_iter(live.lost_offsets.of(name, partition).cloned());
        let copies = self.copies(topic, id, stored).await?;
        let mut outcomes = Vec::new();
        for copy in copies.iter().filter(|it| it.is_in_sync) {
            let (log, accepted, mut holes) = (copy.log.clone(), accepted.clone(), Vec::new());
            for segment in self.on(copy, move |disk| suspects(disk, &log, &accepted)).await? {
                holes.extend(self.mend(id, copy, &segment, &copies).await?);
            }
            outcomes.push((copy, holes));
        }

        let offsets = |holes: &[Hole]| Vec::from_iter(holes.iter().map(|it| it.offsets.clone()));
        let count = |holes: &&Vec<Hole>| -> Offset {
            holes.iter().map(|it| it.offsets.end - it.offsets.start).sum()
        };
        let Some(least) = outcomes.iter().map(|it| &it.1).min_by_key(count) else { return Ok(()) };
        let is_accepted = |it: &Hole| live.lost_offsets.cover(name, partition, &it.offsets);
        if let Some(error) =
            verdict(name, partition, least).filter(|_| !least.iter().all(is_accepted))
        {
            tracing::error!(topic = name, partition, %error, "this partition is offline");
            copies.iter().for_each(|copy| copy.volume.condemn(id, &error));
            return Ok(());
        }

        // One that is left as it is must not be served, whatever becomes of the others.
        for (copy, holes) in &outcomes {
            if let Some(hole) = holes.first() {
                copy.volume.condemn(id, &StorageError::damaged(&hole.path, hole));
            }
        }
        let (label, now) = (self.core.random.u64(), self.core.clock.now());
        for (Copy { volume, log, .. }, holes) in &outcomes {
            if offsets(holes) == offsets(least) && matches!(volume.log(id), Some(Err(_))) {
                let expected = expectation(&self.core.catalog.read(), topic, id, true);
                volume.salvage(expected, log.clone(), holes.clone(), label, now).await?;
            }
        }
        for Range { start: first_offset, end } in offsets(least) {
            let last_offset = end - 1;
            tracing::warn!(
                topic = name,
                partition,
                first_offset,
                last_offset,
                "records lost, as accepted"
            );
        }
        Ok(())
    }

    /// One whose checkpoint is older than the tier is of no use.
    async fn copies(
        &self,
        topic: &Topic,
        id: LogId,
        stored: &mut BTreeMap<i32, StoredVolume>,
    ) -> disk::Result<Vec<Copy>> {
        let floor = self.core.catalog.read().extent(id).floor();
        let in_sync = &topic.entry.partitions[id.partition as usize].in_sync;
        let mut copies = Vec::new();
        for volume in self.core.partitions.volumes.all_working() {
            if volume.log(id).is_none() {
                continue;
            }
            let stored = match stored.entry(volume.id) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => unknown.insert(volume.stored().await?),
            };
            let log = Arc::new(stored.log(id, &topic.entry.name, floor));
            let is_in_sync = in_sync.contains(&volume.id);
            copies.extend((log.checkpointed() >= floor).then_some(Copy {
                volume,
                log,
                is_in_sync,
            }));
        }
        Ok(copies)
    }

    /// Returns the holes that no other copy can fill.
    async fn mend(
        &self,
        id: LogId,
        copy: &Copy,
        segment: &SegmentFile,
        copies: &[Copy],
    ) -> Result<Vec<Hole>, Obstacle> {
        let look = || {
            let segment = segment.clone();
            self.on(copy, move |disk| segment.holes(disk))
        };
        let mut holes = look().await?;
        let first = holes.first().cloned();
        for other in copies.iter().filter(|it| it.volume.id != copy.volume.id) {
            // Only the leader epochs show that a replica which is behind has the same batches.
            let mut wanted = holes.clone();
            wanted.retain(|it| other.is_in_sync || it.offsets.end <= segment.summary.end_offset);
            if !wanted.is_empty() {
                let (segment, twin) = (segment.clone(), segment.twin_in(&other.log));
                self.on(copy, move |disk| segment.mend(disk, &wanted, twin.scan(disk)?)).await?;
                holes = look().await?;
            }
        }
        if !holes.is_empty() && self.mend_from_tier(id, copy, segment, &holes).await? {
            holes = look().await?;
        }
        if let Some(first) = first.filter(|_| holes.is_empty()) {
            let error = StorageError::damaged(&first.path, &first);
            tracing::warn!(%error, "repaired from another copy");
        }
        Ok(holes)
    }

    /// Says whether the tier has the segment.
    async fn mend_from_tier(
        &self,
        id: LogId,
        copy: &Copy,
        segment: &SegmentFile,
        holes: &[Hole],
    ) -> Result<bool, Obstacle> {
        let Some(remote) = self.object_of(id, &segment.summary).await? else { return Ok(false) };
        for hole in holes {
            let (mut position, mut offsets) = (hole.positions.start, hole.offsets.clone());
            while !offsets.is_empty() {
                let limit =
                    Limit { end_offset: offsets.end, bytes: usize::MAX, at_least_one: true };
                let download =
                    self.core.partitions.tier.download_batches(&remote, offsets.start, limit);
                let Some(bytes) = download.await? else { break };
                let mut findings = Vec::new();
                for (header, records) in record::batches(&bytes).flatten() {
                    let batch = Batch { header, records: bytes.slice_ref(records) };
                    findings.push(Ok(Finding::Batch { position, batch }));
                    (position, offsets.start) =
                        (position + header.size as u64, header.end_offset());
                }
                let (segment, hole) = (segment.clone(), hole.clone());
                self.on(copy, move |disk| segment.mend(disk, &[hole], findings)).await?;
            }
        }
        Ok(true)
    }

    async fn on<T: Send + 'static>(
        &self,
        copy: &Copy,
        work: impl FnOnce(&dyn Disk) -> disk::Result<T> + Send + 'static,
    ) -> disk::Result<T> {
        let disk = self.files.disk.clone();
        copy.volume.fuse.run(Pace::Open, move || work(&*disk)).await
    }
}

/// The segments that recovery reads or measures in vain, and those with `accepted` offsets. A start
/// cannot wait for all to be read. Blocks.
fn suspects(
    disk: &dyn Disk,
    log: &StoredLog,
    accepted: &[Range<Offset>],
) -> disk::Result<Vec<SegmentFile>> {
    let mut suspects = Vec::new();
    for segment in log.segments(disk)? {
        let SegmentFile { offsets, summary, .. } = &segment;
        let is_named = accepted.iter().any(|it| it.start < offsets.end && offsets.start < it.end);
        if is_named || !summary.closed || segment.len(disk)? < Some(summary.size) {
            suspects.push(segment);
        }
    }
    Ok(suspects)
}
