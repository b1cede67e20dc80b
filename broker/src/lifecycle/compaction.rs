//! Compacts one partition after another, and gives each new segment to the whole crew.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::{Core, Lifecycle};
use crate::clock::UnixMillis;
use crate::disk::{Pace, StorageError};
use crate::log::{Draft, Pass, Piece};
use crate::partition::{Partition, Replica, Topic};

/// Kafka allows none, and would keep a core busy.
const BACKOFF_MIN: Duration = Duration::from_millis(10);
/// A change of the backoff takes effect within this.
const SLEEP_MAX: Duration = Duration::from_secs(1);
/// Trying again at once would fill the disk up to its reserve over and over.
const PUT_OFF_MS: UnixMillis = 5 * 60 * 1000;

/// Why a pass ends early. The segments that it has finished stay, and the next begins again.
#[derive(Debug, thiserror::Error)]
enum Halt {
    #[error("the topic, its replicas or its segments have changed")]
    Overtaken,
    #[error("volume {0} has no room for the new segment")]
    NoRoom(i32),
    #[error("a segment would outgrow what its index can address")]
    TooLarge,
    #[error(transparent)]
    Source(StorageError),
}

/// A pass that is under way.
struct Compacting<'a> {
    core: &'a Arc<Core>,
    topic: &'a Arc<Topic>,
    partition: &'a Partition,
    drafts: Vec<Draft>,
    bytes_before: u64,
    bytes_after: u64,
}

impl Lifecycle {
    pub(super) async fn keep_compacting(self: Arc<Self>) {
        loop {
            let (cleaner, since) = (|| self.core.partitions.live().cleaner, Instant::now());
            sleep(BACKOFF_MIN).await;
            while since.elapsed() < cleaner().backoff {
                sleep(cleaner().backoff.saturating_sub(since.elapsed()).min(SLEEP_MAX)).await;
            }
            if cleaner().is_enabled {
                self.compaction_pass().await;
            }
        }
    }

    /// Compacts each partition that is due, once.
    pub async fn compaction_pass(&self) {
        let _compacting = self.compacting.lock().await;
        let is_compacted = |topic: &Topic| topic.config.compact;
        let now = self.core.clock.now();
        self.compaction_put_off.lock().retain(|_, until| now < *until);
        self.roll_aged_segments(is_compacted).await;
        for topic in self.core.partitions.topics().iter().filter(|it| is_compacted(it)) {
            for partition in topic.online() {
                if self.compaction_put_off.lock().contains_key(&partition.id) {
                    continue;
                }
                let (core, drafts) = (&self.core, Vec::new());
                let compacting =
                    Compacting { core, topic, partition, drafts, bytes_before: 0, bytes_after: 0 };
                if let Err(Halt::NoRoom(_) | Halt::TooLarge) = compacting.run().await {
                    self.compaction_put_off
                        .lock()
                        .insert(partition.id, core.clock.now() + PUT_OFF_MS);
                }
                tokio::task::consume_budget().await;
            }
        }
    }
}

impl Compacting<'_> {
    async fn run(mut self) -> Result<(), Halt> {
        let started = Instant::now();
        let outcome = self.compact().await;
        join_all(self.drafts.into_iter().map(Draft::discard)).await;

        let Self { bytes_before, bytes_after, .. } = self;
        let (topic, partition) = (&self.topic.entry.name, self.partition.id.partition);
        if bytes_before > 0 {
            let duration_ms = started.elapsed().as_millis();
            tracing::info!(
                topic,
                partition,
                bytes_before,
                bytes_after,
                duration_ms,
                "log compacted"
            );
            self.core.metrics.compacted_bytes.inc_by(bytes_before.saturating_sub(bytes_after));
        }
        if let Err(error @ (Halt::NoRoom(_) | Halt::TooLarge | Halt::Source(_))) = &outcome {
            tracing::warn!(topic, partition, %error, "compaction put off");
            self.core.metrics.compaction_failures.inc();
        }
        outcome
    }

    async fn compact(&mut self) -> Result<(), Halt> {
        let (core, partition) = (self.core, self.partition);
        let Replica { volume, log, .. } = partition.leader();
        let (stable, key_bytes) =
            (partition.compactable_end(), core.partitions.live().cleaner.key_bytes);
        let pass =
            Pass::new(&log, stable, &self.topic.config, key_bytes, &core.random, &*core.clock);
        let Some(mut pass) = pass else { return Ok(()) };
        while !pass.is_done() {
            drop(self.settled()?);
            let stepping = volume.fuse.run(Pace::Open, move || Ok((pass.step(), pass)));
            let step;
            (step, pass) = stepping.await.map_err(|_failed| Halt::Overtaken)?;
            match (step, pass.segment().filter(|it| log.holds(it))) {
                (Ok(Some(piece)), _) => self.write(piece.into()).await?,
                (Ok(None), _) => {}
                (Err(_removed), None) => return Err(Halt::Overtaken),
                (Err(error), Some(segment)) => {
                    core.partitions.suspect(segment);
                    return Err(Halt::Source(error));
                }
            }
        }
        Ok(())
    }

    /// Fails unless the pass is still wanted, and nobody is copying the segments that it replaces.
    /// Nobody begins to until the result is dropped.
    fn settled(&self) -> Result<impl Sized + use<'_>, Halt> {
        let alone = self.partition.copying.try_write().ok();
        let is_wanted =
            self.core.partitions.is_current(self.topic) && self.partition.closed().is_none();
        alone.filter(|_| is_wanted).ok_or(Halt::Overtaken)
    }

    async fn write(&mut self, piece: Arc<Piece>) -> Result<(), Halt> {
        let crew = self.partition.crew().replicas.clone();
        if self.drafts.is_empty() {
            self.drafts
                .extend(crew.iter().map(|it| Draft::new(&it.volume, &it.log, &piece.outline)));
        }
        for draft in &self.drafts {
            if draft.size() + piece.bytes() > u32::MAX.into() {
                return Err(Halt::TooLarge);
            }
            if !self.core.has_room_for_draft(draft, piece.bytes()).await {
                return Err(Halt::NoRoom(draft.volume.id));
            }
        }
        // A volume that fails leaves the crew, and copies the segment when it returns.
        join_all(self.drafts.iter().map(|draft| draft.write(piece.clone()))).await;
        if piece.is_last() { self.install().await } else { Ok(()) }
    }

    async fn install(&mut self) -> Result<(), Halt> {
        let drafts = std::mem::take(&mut self.drafts);
        let alone = self.settled();
        let crew = self.partition.crew().replicas.clone();
        let has_draft = |it: &Replica| drafts.iter().any(|draft| Arc::ptr_eq(&draft.log, &it.log));
        if alone.is_err() || !crew.iter().all(has_draft) {
            drop(alone);
            self.drafts = drafts;
            return Err(Halt::Overtaken);
        }
        let bytes_after = drafts.iter().map(Draft::size).max().unwrap_or(0);
        let replaced = join_all(drafts.into_iter().map(|draft| draft.install(None))).await;
        let compacted_end = crew.iter().map(|it| it.log.compacted_end()).min();
        self.partition.forget_aborted(compacted_end.unwrap_or(0));
        drop(alone);

        self.bytes_before +=
            replaced.into_iter().flatten().flatten().max().ok_or(Halt::Overtaken)?;
        self.bytes_after += bytes_after;
        Ok(())
    }
}
