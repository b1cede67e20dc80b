//! Brings one replica level with its leader while writes go on, and then into the crew.
//!
//! Only what the leader had when this began is throttled. What arrives later would be written to
//! the replica anyway, so a throttle below the producers' rate still lets it finish.

mod compacted;
mod copy;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use self::copy::Step;
use super::Cluster;
use super::throttle::Copying;
use crate::disk::StorageError;
use crate::log::{Fate, Log, Volume};
use crate::partition::{Partition, Topic};

/// Nothing announces that a wait has become pointless.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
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
    /// The leader no longer has the next batch on its disk. The same task begins again.
    Evicted,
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
            Ok(()) | Err(Halt::Overtaken | Halt::Evicted) => {}
            Err(Halt::Source(error)) => {
                tracing::error!(topic, partition, volume, %error, "cannot copy from the leader");
                _ = timeout(RETRY_DELAY, self.until_overtaken()).await;
            }
        }
    }

    async fn catch_up(&mut self) -> Result<(), Halt> {
        // An earlier task may have finished since this one was found to be needed.
        if self.partition.has_in_crew(self.volume.id) {
            return Ok(());
        }
        let is_move = self.copying()?.is_move();
        let places =
            self.cluster.post(self.volume.id, |it| [&it.moves, &it.catch_ups].map(Arc::clone));
        let [moves, catch_ups] = places.ok_or(Halt::Overtaken)?;
        // Moves finish a few at a time, which frees space as they go. A volume that returns takes
        // its partitions in turns, so that none which lacks little waits for one that lacks much.
        let _whole =
            if is_move { self.unless_overtaken(moves.acquire()).await?.ok() } else { None };
        let turns = Some(&*catch_ups).filter(|_| !is_move);

        let partition = self.partition.clone();
        let _no_compaction = self.unless_overtaken(partition.copying.read()).await?;
        let backlog_end = self.partition.leader().log.written();
        loop {
            let log = self.align(turns).await?;
            match self.copy(&log, backlog_end, turns).await {
                Ok(()) => return self.join(&log).await,
                Err(Halt::Evicted) => {}
                Err(halt) => return Err(halt),
            }
        }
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
            Some(Ok(log)) if log.has_what_is_lost_in(&leader) => Fate::SetAside,
            Some(Err(_)) => Fate::SetAside,
            _ => Fate::Removed,
        };
        let _turn = self.turn(turns).await?;
        if let Some(Err(_)) = present {
            // What is about to be set aside may have the last good copy of something.
            self.unless_overtaken(self.cluster.scrub_leader(&self.partition)).await?;
            if leader.is_condemned() {
                return Err(Halt::Overtaken);
            }
        }
        if let (Some(Ok(log)), Fate::Removed) = (present, fate) {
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

    async fn join(&mut self, log: &Arc<Log>) -> Result<(), Halt> {
        let join = self.partition.begin_join(self.volume.id);
        let end_offset = join.end_offset;
        while log.written() < end_offset {
            self.wait_until(|| self.partition.leader().log.written() >= end_offset).await?;
            // Producers' batches are being held for this replica, so it cannot wait for room.
            if let Step::NoRoom = self.copy_step(log, end_offset, false, None).await? {
                return Err(Halt::Overtaken);
            }
        }
        // Producers and epochs from before its first batch, and all of it synced, are part of a copy.
        let must_be_stored = log.checkpointed() < end_offset || log.history() != join.history;
        if must_be_stored {
            self.volume.adopt(log.clone(), join.history.clone());
        }
        self.copying()?;
        let missed_until = join.attach(&self.volume, log, self.cluster.core.clock.now());
        if must_be_stored {
            self.volume.checkpoint().await?;
        }
        self.wait_until(|| log.committed() >= missed_until).await?;
        join.finish();
        Ok(())
    }

    /// Fails once the copy is of no use any more.
    fn copying(&self) -> Result<Copying, Halt> {
        let topic = self.cluster.core.partitions.topic_by_id(self.partition.id.topic).ok();
        let is_slow = self.cluster.post(self.volume.id, |post| post.is_slow) != Some(false);
        let goes_on = self.partition.closed().is_none() && self.volume.fuse.is_intact() && !is_slow;
        let is_open = self.cluster.core.partitions.volumes.is_working(self.volume.id);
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
                    biased;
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
            sleep(CHECK_INTERVAL).await;
        }
    }
}
