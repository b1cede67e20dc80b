//! Copies checked batches from the leader's segments, through the replica's own writer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{CHECK_INTERVAL, CatchUp, Halt};
use crate::disk::{self, Pace};
use crate::log::{Append, BULK_SYNC_BYTES, Log, Segment, Slot};
use crate::partition::Replica;
use crate::record::{Batch, Offset};

const STEP_BYTES_MAX: u64 = 1 << 20;

pub(super) enum Step {
    /// It has all that the leader had.
    Level,
    Behind,
    NoRoom,
}

impl CatchUp {
    pub(super) async fn copy(
        &mut self,
        log: &Arc<Log>,
        backlog_end: Offset,
        turns: Option<&Semaphore>,
    ) -> Result<(), Halt> {
        self.trim(log, turns).await?;
        self.copy_compacted(log, turns).await?;
        loop {
            self.trim(log, turns).await?;
            let is_backlog = log.written() < backlog_end;
            match self.copy_step(log, Offset::MAX, is_backlog, turns).await? {
                _ if self.unsynced_bytes >= BULK_SYNC_BYTES => {
                    self.volume.checkpoint().await?;
                    self.unsynced_bytes = 0;
                }
                Step::Level => return Ok(()),
                Step::Behind => {}
                Step::NoRoom => sleep(CHECK_INTERVAL).await,
            }
        }
    }

    /// Retention and eviction see only to the crew, and the copy may need the space.
    async fn trim(&self, log: &Arc<Log>, turns: Option<&Semaphore>) -> Result<(), Halt> {
        let (log, start) = (log.clone(), self.partition.leader().log.start_offset());
        if log.segment_at(start).is_some_and(|kept| kept.base_offset > log.start_offset()) {
            let _turn = self.turn(turns).await?;
            self.volume.fuse.write(Pace::Open, move || log.remove_below(start)).await?;
        }
        Ok(())
    }

    /// Copies some of what lies below `until`.
    pub(super) async fn copy_step(
        &mut self,
        log: &Arc<Log>,
        until: Offset,
        is_throttled: bool,
        turns: Option<&Semaphore>,
    ) -> Result<Step, Halt> {
        if log.written() >= until.min(self.partition.leader().log.written()) {
            return Ok(Step::Level);
        }
        let _turn = self.turn(turns).await?;
        let (cluster, leader) = (self.cluster.clone(), self.partition.leader());
        let (from, end) = (log.written(), until.min(leader.log.written()));
        let limits = cluster.limits(&self.copying()?);
        let rate = limits.iter().map(|limit| limit.bytes_per_second).min().filter(|_| is_throttled);
        let bytes_max = rate.map_or(STEP_BYTES_MAX, |rate| STEP_BYTES_MAX.min(rate / 4));

        let segment = leader.log.segment_at(from).ok_or(Halt::Evicted)?;
        if self.volume.room().is_full.load(Relaxed) {
            return Ok(Step::NoRoom);
        }
        let (source, reading) = (leader.log.clone(), segment.clone());
        let read = move || read(&source, &reading, from..end, bytes_max);
        let batches = self.read_from(&leader, &segment, read).await?;
        let bytes: usize = batches.iter().map(|(batch, _)| batch.header.size).sum();
        if !cluster.core.has_room(&self.volume, bytes).await {
            return Ok(Step::NoRoom);
        }
        self.copying()?;
        for (batch, slot) in batches {
            let append = Append { log: log.clone(), batch, slot, durable: false };
            self.volume.append(append, cluster.core.clock.now());
        }
        self.wait_until(|| log.is_at_rest()).await?;
        self.unsynced_bytes += bytes as u64;
        self.count(bytes as u64, is_throttled).await;
        Ok(if log.written() >= end { Step::Level } else { Step::Behind })
    }

    /// Runs `read` on a segment of the leader's, and tells what its failure means for the copy.
    pub(super) async fn read_from<T: Send + 'static>(
        &self,
        Replica { volume, log, .. }: &Replica,
        segment: &Arc<Segment>,
        read: impl FnOnce() -> disk::Result<T> + Send + 'static,
    ) -> Result<T, Halt> {
        match volume.fuse.run(Pace::Prompt, read).await {
            Ok(read) => Ok(read),
            Err(_) if !log.holds(segment) => Err(Halt::Evicted),
            Err(_failed) if !volume.fuse.is_intact() => {
                sleep(CHECK_INTERVAL).await;
                Err(Halt::Overtaken)
            }
            Err(error) => {
                self.cluster.core.partitions.suspect(segment);
                Err(Halt::Source(error))
            }
        }
    }

    pub(super) async fn count(&mut self, bytes: u64, is_throttled: bool) {
        self.copied_bytes += bytes;
        self.cluster.core.metrics.copied_bytes.inc_by(bytes);
        if is_throttled {
            let limits = || self.copying().map_or(Vec::new(), |it| self.cluster.limits(&it));
            self.cluster.throttles.pay(bytes, limits).await;
        }
    }
}

/// At least one batch, each with its CRC checked. Blocks.
fn read(
    log: &Log,
    segment: &Segment,
    offsets: Range<Offset>,
    bytes_max: u64,
) -> disk::Result<Vec<(Batch, Slot)>> {
    let mut walk = segment.walk_from(offsets.start)?.with_epochs_of(log);
    let summary = segment.summary();
    let (mut batches, mut bytes, mut next) = (Vec::new(), 0, offsets.start);
    while next < offsets.end
        && (bytes == 0 || bytes < bytes_max)
        && let Some((header, whole)) = walk.next_checked()?
    {
        if header.base_offset != next {
            break;
        }
        batches.push((Batch::copied(header, whole), summary.slot_of(&header)));
        (bytes, next) = (bytes + header.size as u64, header.end_offset());
    }
    if batches.is_empty() {
        return Err(walk.damage(format!("no batch starts at offset {next}")));
    }
    Ok(batches)
}
