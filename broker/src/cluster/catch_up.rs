//! Brings one replica level with its leader while writes go on, and then into the crew.
//!
//! Only what the leader had when this began is throttled. What arrives later would be written to
//! the replica anyway, so a throttle below the producers' rate still lets it finish.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::throttle::Copying;
use super::{Cluster, RETRY_INTERVAL};
use crate::disk::{self, Pace, StorageError};
use crate::log::{Append, Fate, Log, Segment, Slot, Volume};
use crate::partition::{Partition, Replica, Topic};
use crate::record::{Batch, HEADER_BYTES, Offset};

const STEP_BYTES_MAX: u64 = 1 << 20;
/// The copy is synced this often, so that no one sync holds up the volume's producers for long.
const SYNC_BYTES: u64 = 16 << 20;
/// Nothing announces that a wait has become pointless.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
const RETRY_DELAY: Duration = Duration::from_secs(5);

pub(super) struct CatchUp {
    cluster: Arc<Cluster>,
    topic_name: String,
    partition: Arc<Partition>,
    volume: Arc<Volume>,
    copied_bytes: u64,
    unsynced_bytes: u64,
}

/// Why a copy ends early. The next reconciliation begins another if one is still needed.
enum Halt {
    Overtaken,
    Source(StorageError),
}

/// The volume has failed, and that has been reported.
impl From<StorageError> for Halt {
    fn from(_: StorageError) -> Self {
        Self::Overtaken
    }
}

impl CatchUp {
    pub fn new(
        cluster: &Arc<Cluster>,
        topic: &Topic,
        partition: &Arc<Partition>,
        volume: &Arc<Volume>,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            topic_name: topic.entry.name.clone(),
            partition: partition.clone(),
            volume: volume.clone(),
            copied_bytes: 0,
            unsynced_bytes: 0,
        }
    }

    pub async fn run(mut self) {
        let outcome = self.catch_up().await;
        let (topic, partition, volume) =
            (&self.topic_name, self.partition.id.partition, self.volume.id);
        match outcome {
            Ok(()) if self.copied_bytes > 0 => {
                tracing::info!(
                    topic,
                    partition,
                    volume,
                    bytes = self.copied_bytes,
                    "replica caught up"
                );
            }
            Ok(()) | Err(Halt::Overtaken) => {}
            Err(Halt::Source(error)) => {
                tracing::error!(topic, partition, volume, %error, "cannot copy from the leader");
                _ = timeout(RETRY_DELAY, self.until_overtaken()).await;
            }
        }
    }

    async fn catch_up(&mut self) -> Result<(), Halt> {
        let is_move = self.copying()?.is_move();
        let places =
            self.cluster.post(self.volume.id, |it| [&it.moves, &it.catch_ups].map(Arc::clone));
        let [moves, catch_ups] = places.ok_or(Halt::Overtaken)?;
        // Moves finish a few at a time, which frees space as they go. A volume that returns takes
        // its partitions in turns, so that none which lacks little waits for one that lacks much.
        let _whole =
            if is_move { self.unless_overtaken(moves.acquire()).await?.ok() } else { None };
        let turns = Some(&*catch_ups).filter(|_| !is_move);

        let log = self.align(turns).await?;
        let backlog_end = self.partition.leader().log.written();
        loop {
            let is_backlog = log.written() < backlog_end;
            let is_level = self.copy_step(&log, Offset::MAX, is_backlog, turns).await?;
            if self.unsynced_bytes >= SYNC_BYTES {
                self.volume.checkpoint().await?;
                self.unsynced_bytes = 0;
            } else if is_level {
                break;
            }
        }
        self.join(&log).await
    }

    /// The replica's log without whatever the leader's does not have.
    async fn align(&self, turns: Option<&Semaphore>) -> Result<Arc<Log>, Halt> {
        let (id, volume) = (self.partition.id, &self.volume);
        let present = volume.log(id);
        if let Some(Ok(log)) = &present {
            self.wait_until(|| log.is_at_rest()).await?;
        }
        let (leader, floor) =
            (self.partition.leader().log, self.cluster.core.catalog.read().extent(id).floor());
        let fate = match &present {
            Some(Ok(log)) if log.is_prefix_of(&leader, floor) => return Ok(log.clone()),
            Some(Err(_)) => Fate::SetAside,
            _ => Fate::Removed,
        };
        let _turn = self.turn(turns).await?;
        if let Some(Ok(log)) = present {
            let (agreed, end) = (log.agrees_until(&leader), log.written());
            if agreed < end {
                let (topic, partition) = (&self.topic_name, id.partition);
                let (volume, first_offset, last_offset) = (volume.id, agreed, end - 1);
                tracing::warn!(
                    topic,
                    partition,
                    volume,
                    first_offset,
                    last_offset,
                    "cutting what the leader lacks"
                );
            }
            if agreed > log.start_offset().max(leader.start_offset())
                && let Ok(cut) = volume.truncate(&log, agreed).await
                && cut.is_prefix_of(&leader, floor)
            {
                return Ok(cut);
            }
        }
        // What has left the leader's disk is in the tier, or deleted.
        let progress = self.partition.progress.clone();
        Ok(volume.begin_log((id, &self.topic_name), progress, leader.start_offset(), fate).await?)
    }

    /// Copies some of what lies below `until`, and says whether that was all the leader had.
    async fn copy_step(
        &mut self,
        log: &Arc<Log>,
        until: Offset,
        is_throttled: bool,
        turns: Option<&Semaphore>,
    ) -> Result<bool, Halt> {
        if log.written() >= until.min(self.partition.leader().log.written()) {
            return Ok(true);
        }
        let _turn = self.turn(turns).await?;
        let (cluster, Replica { volume: source, log: original, .. }) =
            (self.cluster.clone(), self.partition.leader());
        let (from, end) = (log.written(), until.min(original.written()));
        let limits = cluster.limits(&self.copying()?);
        let rate = limits.iter().map(|limit| limit.bytes_per_second).min().filter(|_| is_throttled);
        let bytes_max = rate.map_or(STEP_BYTES_MAX, |rate| STEP_BYTES_MAX.min(rate / 4));

        let segment = original.segment_at(from).ok_or(Halt::Overtaken)?;
        let reading = segment.clone();
        let batches =
            match source.fuse.run(Pace::Prompt, move || read(&reading, from..end, bytes_max)).await
            {
                Ok(batches) => batches,
                Err(_evicted) if from < original.start_offset() => return Err(Halt::Overtaken),
                Err(_failed) if !source.fuse.is_intact() => {
                    sleep(CHECK_INTERVAL).await;
                    return Err(Halt::Overtaken);
                }
                Err(error) => {
                    cluster.core.partitions.suspect(&segment);
                    return Err(Halt::Source(error));
                }
            };
        let bytes: usize = batches.iter().map(|(batch, _)| batch.header.size).sum();
        while !cluster.core.has_room(&self.volume, bytes).await {
            // In the last step producers' batches are being held for this replica.
            self.copying().ok().filter(|_| until == Offset::MAX).ok_or(Halt::Overtaken)?;
            sleep(CHECK_INTERVAL).await;
        }
        self.copying()?;
        for (batch, slot) in batches {
            let append = Append { log: log.clone(), batch, slot, durable: false };
            self.volume.append(append, cluster.core.clock.now());
        }
        self.wait_until(|| log.is_at_rest()).await?;
        self.copied_bytes += bytes as u64;
        self.unsynced_bytes += bytes as u64;
        cluster.core.metrics.copied_bytes.inc_by(bytes as u64);
        if is_throttled {
            let limits = || self.copying().map_or(Vec::new(), |it| cluster.limits(&it));
            cluster.throttles.pay(bytes as u64, limits).await;
        }
        Ok(log.written() >= end)
    }

    async fn join(&mut self, log: &Arc<Log>) -> Result<(), Halt> {
        let join = self.partition.begin_join(self.volume.id);
        let end_offset = join.end_offset;
        self.wait_until(|| self.partition.leader().log.written() >= end_offset).await?;
        while log.written() < end_offset {
            self.copy_step(log, end_offset, false, None).await?;
        }
        // Producers and epochs from before its first batch, and all of it synced, are part of a copy.
        let must_be_stored = log.checkpointed() < end_offset || log.history() != join.history;
        if must_be_stored {
            self.volume.adopt(log.clone(), join.history.clone());
        }
        self.copying()?;
        join.attach(&self.volume, log, self.cluster.core.clock.now());
        if must_be_stored {
            self.volume.checkpoint().await?;
        }
        join.finish();
        Ok(())
    }

    /// Fails once the copy is of no use any more.
    fn copying(&self) -> Result<Copying, Halt> {
        let topic = self.cluster.core.partitions.topic_by_id(self.partition.id.topic).ok();
        let is_slow = self.cluster.post(self.volume.id, |post| post.is_slow) != Some(false);
        let goes_on = self.partition.closed().is_none() && self.volume.fuse.is_intact() && !is_slow;
        let is_open = self.cluster.core.partitions.volumes.working(self.volume.id).is_some();
        let copying = topic.map(|topic| Copying {
            topic,
            partition: self.partition.id.partition,
            from: self.partition.leader_id(),
            to: self.volume.id,
        });
        copying.filter(|it| goes_on && is_open && it.is_assigned()).ok_or(Halt::Overtaken)
    }

    async fn turn<'a>(&self, turns: Option<&'a Semaphore>) -> Result<impl Sized + use<'a>, Halt> {
        match turns {
            Some(turns) => self.unless_overtaken(turns.acquire()).await.map(Some),
            None => Ok(None),
        }
    }

    async fn wait_until(&self, holds: impl Fn() -> bool) -> Result<(), Halt> {
        let progress = &self.partition.progress;
        self.unless_overtaken(async {
            loop {
                let (written, committed) =
                    (progress.written.notified(), progress.committed.notified());
                if holds() {
                    return;
                }
                tokio::select! {
                    () = written => {}
                    () = committed => {}
                }
            }
        })
        .await
    }

    async fn unless_overtaken<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        tokio::select! {
            biased;
            outcome = work => Ok(outcome),
            () = self.until_overtaken() => Err(Halt::Overtaken),
        }
    }

    async fn until_overtaken(&self) {
        while self.copying().is_ok() {
            sleep(RETRY_INTERVAL).await;
        }
    }
}

/// At least one batch, each with its CRC checked. Blocks.
fn read(
    segment: &Segment,
    offsets: std::ops::Range<Offset>,
    bytes_max: u64,
) -> disk::Result<Vec<(Batch, Slot)>> {
    let (mut walk, summary) = (segment.walk_from(offsets.start)?, segment.summary());
    let (mut batches, mut bytes, mut next) = (Vec::new(), 0, offsets.start);
    while next < offsets.end
        && (bytes == 0 || bytes < bytes_max)
        && let Some((header, whole)) = walk.next_checked()?
    {
        let records = Bytes::copy_from_slice(&whole[HEADER_BYTES..]);
        if header.base_offset != next {
            break;
        }
        batches.push((Batch { header, records }, summary.slot_of(&header)));
        (bytes, next) = (bytes + header.size as u64, header.end_offset());
    }
    if batches.is_empty() {
        return Err(walk.damage(format!("no batch starts at offset {next}")));
    }
    Ok(batches)
}
