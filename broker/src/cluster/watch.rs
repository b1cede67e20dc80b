//! Notices a volume that has failed, vanished, hung or fallen behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::sleep;

use super::Cluster;
use super::admission::Consent;
use super::identity::{Fault, Identity};
use crate::config::Settings;
use crate::disk::{Home, Pace, StorageError};
use crate::log::Volume;

pub(super) const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_MEASUREMENT: u32 = 4;
const PULSE_INTERVAL_MIN: Duration = Duration::from_secs(1);

pub(super) fn ticks_allowed(settings: &Settings) -> u64 {
    (settings.replication.lag_time_max.as_millis() / TICK.as_millis()) as u64
}

/// Counts a tick for `all`, and gives up those that are overdue, provided that one of those that
/// are `seated` in the quorum answers. Returns their ids.
pub(super) fn give_up_hung(all: &[Home], seated: &[Home], limit: u64) -> Vec<i32> {
    let waits =
        Vec::from_iter(all.iter().filter(|it| it.fuse.is_intact()).map(|it| (it, it.fuse.tick())));
    let is_seated = |home: &Home| seated.iter().any(|it| it.id == home.id);
    let any_answers = waits.iter().any(|&(home, ticks)| ticks <= limit / 2 && is_seated(home));
    let hung = waits
        .into_iter()
        .filter(|&(home, ticks)| ticks > limit && (any_answers || !is_seated(home)));
    let give_up = |(home, _): (&Home, u64)| {
        let late = std::io::Error::other("it has not answered within replica.lag.time.max.ms");
        home.fuse.give_up(StorageError::io("use", &home.dir, late));
        home.id
    };
    hung.map(give_up).collect()
}

/// For how many ticks the appends that were queued at `mark` have not all been done with.
#[derive(Default)]
struct Lag {
    mark: u64,
    ticks: u64,
}

impl Lag {
    fn tick(&mut self, (queued, settled): (u64, u64)) -> u64 {
        let is_reached = settled >= self.mark.min(queued);
        *self = if is_reached {
            Self { mark: queued, ticks: 0 }
        } else {
            Self { ticks: self.ticks + 1, ..*self }
        };
        self.ticks
    }
}

impl Cluster {
    pub(super) fn watch_new_volumes(self: &Arc<Self>) {
        for home in self.quorum.working().into_iter().filter(|_| self.is_running.load(SeqCst)) {
            let is_new = |post: &mut super::Post| !std::mem::replace(&mut post.is_watched, true);
            if let Some(volume) = self.core.partitions.volumes.working(home.id)
                && self.post(home.id, is_new) == Some(true)
            {
                self.core.tasks.spawn(self.clone().watch(home, volume));
            }
        }
    }

    /// Ends when the volume's fuse blows.
    async fn watch(self: Arc<Self>, home: Home, volume: Arc<Volume>) {
        let probing = async {
            for tick in (0..TICKS_PER_MEASUREMENT).cycle() {
                let (cluster, home, probed) = (self.clone(), home.clone(), volume.clone());
                let probe = move || {
                    cluster.check_identity(&home)?;
                    if tick == 0 {
                        cluster.core.measure_volume(&probed);
                    }
                    Ok(())
                };
                _ = volume.fuse.write(Pace::Prompt, probe).await;
                sleep(TICK).await;
            }
        };
        tokio::select! {
            biased;
            () = volume.keep_checkpointing(self.core.settings.checkpoint_interval) => {}
            () = probing => {}
        }
        self.core.unsettled.notify_one();
    }

    /// Writes to files that are open still succeed after their directory has gone. Blocks.
    fn check_identity(&self, home: &Home) -> Result<(), StorageError> {
        if self.post(home.id, |post| post.needs_identity) == Some(true) {
            return Ok(());
        }
        let identity = Identity::read(&*self.quorum.disk, home);
        match identity.and_then(|it| it.check_cluster(home, &self.core.catalog.read().cluster_id)) {
            Err(Fault::Storage(error)) if error.is_shortage() => Ok(()),
            outcome => outcome
                .map_err(|fault| StorageError::io("use", &home.dir, std::io::Error::other(fault))),
        }
    }

    /// A volume is blamed only while others do better: if all are slow, going on without one
    /// would cost a copy and gain nothing.
    pub(super) async fn keep_timing(self: Arc<Self>) {
        let limit = ticks_allowed(&self.core.settings);
        let mut lags = HashMap::<i32, Lag>::new();
        loop {
            sleep(TICK).await;
            self.give_up_hung(limit);
            let volumes = self.core.partitions.volumes.all_working();
            for volume in volumes.iter().filter(|it| it.fuse.ticks_waited() == limit + 1) {
                tracing::error!(
                    volume = volume.id,
                    "the disk has not answered within replica.lag.time.max.ms, and no other does \
                     better; writes wait for it"
                );
            }
            lags.retain(|id, _| volumes.iter().any(|volume| volume.id == *id));
            let ticks = Vec::from_iter(
                volumes
                    .iter()
                    .map(|it| (it.id, lags.entry(it.id).or_default().tick(it.room().flow()))),
            );
            let is_any_prompt = ticks.iter().any(|&(_, ticks)| ticks <= limit / 2);
            for (id, ticks) in
                ticks.into_iter().filter(|&(_, it)| it == 0 || it > limit && is_any_prompt)
            {
                let is_slow = ticks > 0;
                if self.post(id, |post| std::mem::replace(&mut post.is_slow, is_slow))
                    == Some(!is_slow)
                {
                    tracing::warn!(
                        volume = id,
                        is_slow,
                        "a slow volume leaves the in-sync sets until it keeps up"
                    );
                    self.core.unsettled.notify_one();
                }
            }
            self.recall_those_that_answer();
        }
    }

    pub(super) fn give_up_hung(&self, limit: u64) {
        // In this order: a fuse that is intact after a commit was there for it.
        let (held, seated) = (self.core.catalog.status().held, self.quorum.working());
        let mut posts = self.posts.lock();
        let homes = Vec::from_iter(posts.values().filter_map(|post| post.home.clone()));
        let hung = give_up_hung(&homes, &seated, limit);
        for home in seated {
            posts.entry(home.id).and_modify(|post| {
                post.seen = held;
                post.returns_by_itself |= hung.contains(&home.id);
            });
        }
    }

    /// Commits now and then while there are appends. So the catalog dates a volume's logs too, and
    /// a disk that hangs in a checkpoint meets a write that must be prompt.
    pub(super) async fn keep_pulsing(self: Arc<Self>) {
        let (mut earlier, mut pulses_due) = (0, 0);
        loop {
            sleep(self.core.settings.checkpoint_interval.max(PULSE_INTERVAL_MIN)).await;
            let volumes = self.core.partitions.volumes.all_working();
            let queued = volumes.iter().map(|volume| volume.room().flow().0).sum();
            if std::mem::replace(&mut earlier, queued) != queued
                || volumes.iter().any(|it| !it.fuse.is_idle())
            {
                // A start forgives a volume one commit.
                pulses_due = 2;
            }
            if pulses_due > 0 && volumes.len() > 1 {
                pulses_due -= 1;
                _ = self.pulse().await;
            }
        }
    }

    /// Brings back a volume that hung, once all that it was doing has ended without an error.
    fn recall_those_that_answer(self: &Arc<Self>) {
        for (&id, post) in self.posts.lock().iter_mut().filter(|(_, post)| post.returns_by_itself) {
            let is_closed =
                self.core.partitions.volumes.get(id).is_some_and(|seat| seat.open.is_none());
            if let Some(fuse) = post.fuse().cloned().filter(|fuse| is_closed && fuse.is_idle())
                && let Ok(turn) = post.turn.clone().try_lock_owned()
            {
                post.returns_by_itself = false;
                let (cluster, has_erred) = (self.clone(), fuse.has_erred());
                self.core.tasks.spawn(async move {
                    if !has_erred && let Err(error) = cluster.admit(id, Consent::None).await {
                        tracing::error!(volume = id, %error, "it answers again, but cannot be used");
                    }
                    drop(turn);
                });
            }
        }
    }
}
