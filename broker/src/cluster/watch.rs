//! Notices a volume that has failed, vanished, hung or fallen behind.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::sleep;

use super::Cluster;
use super::identity::{Fault, Identity};
use crate::disk::{Home, Pace, Quorum, StorageError};
use crate::log::Volume;

const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_MEASUREMENT: u32 = 4;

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
        let limit =
            (self.core.settings.replication.lag_time_max.as_millis() / TICK.as_millis()) as u64;
        let mut lags = HashMap::<i32, Lag>::new();
        loop {
            sleep(TICK).await;
            self.give_up_hung(limit);
            let volumes = self.core.partitions.volumes.all_working();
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

    fn give_up_hung(&self, limit: u64) {
        // In this order: a fuse that is intact after a commit was there for it.
        let (stamp, voters) = (self.core.catalog.status().held, self.core.catalog.read().voters());
        let mut posts = self.posts.lock();
        let fuses = posts.iter().filter_map(|(&id, post)| Some((id, post.fuse.clone()?)));
        let waits =
            Vec::from_iter(fuses.filter(|it| it.1.is_intact()).map(|(id, it)| (id, it.tick(), it)));
        let is_open = |id| self.core.partitions.volumes.working(id).is_some();
        let prompt = waits.iter().filter(|it| it.1 <= limit / 2 && is_open(it.0)).map(|it| it.0);
        let can_go_on = Quorum::suffices(&voters, prompt);
        for (id, ticks, fuse) in &waits {
            let (Some(post), Some(seat)) =
                (posts.get_mut(id), self.core.partitions.volumes.get(*id))
            else {
                continue;
            };
            if is_open(*id) {
                post.seen = stamp;
            }
            if *ticks > limit && (can_go_on || !is_open(*id)) {
                post.returns_by_itself = is_open(*id);
                let late =
                    std::io::Error::other("it has not answered within replica.lag.time.max.ms");
                fuse.give_up(StorageError::io("use", &seat.settings.path, late));
            }
        }
    }

    /// Brings back a volume that hung, once all that it was doing has ended without an error.
    fn recall_those_that_answer(self: &Arc<Self>) {
        for (&id, post) in self.posts.lock().iter_mut().filter(|(_, post)| post.returns_by_itself) {
            let is_closed =
                self.core.partitions.volumes.get(id).is_some_and(|seat| seat.open.is_none());
            if let Some(fuse) = post.fuse.as_ref().filter(|fuse| is_closed && fuse.is_idle())
                && let Ok(turn) = post.turn.clone().try_lock_owned()
            {
                post.returns_by_itself = false;
                let (cluster, has_erred) = (self.clone(), fuse.has_erred());
                self.core.tasks.spawn(async move {
                    if !has_erred && let Err(error) = cluster.admit(id, false).await {
                        tracing::error!(volume = id, %error, "it answers again, but cannot be used");
                    }
                    drop(turn);
                });
            }
        }
    }
}
