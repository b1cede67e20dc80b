//! Removes from the store the objects that belong to no log: expired, deleted or never finished.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Lifecycle, MoveError};
use crate::catalog::Record;
use crate::metrics::Count;
use crate::tier::ObjectId;

/// So many are deleted at once, and recorded with one sync.
const OBJECTS_PER_ROUND: usize = 32;
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);

impl Lifecycle {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        let settings = &self.core.settings;
        loop {
            if self.awaits_manifest() {
                self.core.tenure.want_manifest();
            }
            match self.sweep_released().await {
                Ok(()) if self.sweepable().is_empty() => {
                    _ = timeout(settings.topic_delete_check_interval, self.sweep_wanted.notified())
                        .await;
                }
                Ok(()) => {}
                Err(error) => {
                    tracing::warn!(%error, "the tier is not available; trying again soon");
                    sleep(settings.tier_task_interval.clamp(RETRY_DELAY_MAX / 10, RETRY_DELAY_MAX))
                        .await;
                }
            }
        }
    }

    pub fn wake_sweep(&self) {
        self.sweep_wanted.notify_one();
    }

    /// Sweeps now, after the manifest that this may take.
    pub async fn sweep(&self) -> Result<(), MoveError> {
        if self.awaits_manifest() {
            self.core.tenure.renew().await;
        }
        self.sweep_released().await
    }

    /// Tries each object once, unless the store is down.
    async fn sweep_released(&self) -> Result<(), MoveError> {
        let (core, _sweeping) = (&self.core, self.sweeping.lock().await);
        let mut failure = None;
        for round in self.sweepable().chunks(OBJECTS_PER_ROUND) {
            if !core.tenure.is_held() {
                break;
            }
            let deletions =
                round.iter().map(|(object, id)| core.store.delete(*object, id.as_ref()));
            let mut deleted = Vec::new();
            for (&(object, _), outcome) in round.iter().zip(join_all(deletions).await) {
                core.metrics.tier.failed_deletion.set(outcome.as_ref().err());
                let count =
                    if outcome.is_ok() { Count::DeletedObjects } else { Count::DeleteFailures };
                core.metrics.topics.add(object.topic, count, 1);
                match outcome {
                    Ok(()) => {
                        tracing::info!(%object, "object deleted");
                        deleted.push(Record::ObjectDeleted { object });
                    }
                    Err(error) => failure = Some(error),
                }
            }
            if deleted.is_empty()
                && failure.as_ref().is_some_and(|it| core.store.remedy(it).is_none())
            {
                break;
            }
            core.catalog.commit(deleted).await?;
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn awaits_manifest(&self) -> bool {
        self.idle_objects().iter().any(|&(object, _)| !self.core.tenure.releases(object))
    }

    fn sweepable(&self) -> Vec<(ObjectId, Option<String>)> {
        let mut objects = self.idle_objects();
        objects.retain(|&(object, _)| self.core.tenure.releases(object));
        objects
    }

    /// The loose objects that this broker has no use for.
    pub fn idle_objects(&self) -> Vec<(ObjectId, Option<String>)> {
        // An upload is in progress from before it is loose until after it is recorded, and this
        // lock keeps it so while the catalog is read.
        let uploading = self.uploading.lock();
        if self.core.catalog.failure().is_some() || self.core.catalog.status().in_doubt {
            // The commit that failed may yet turn out to have recorded one of these as uploaded.
            return Vec::new();
        }
        // A damaged log may mean that the catalog is behind, and that an object is the only copy.
        let is_offline = |object: &ObjectId| {
            let topic = self.core.partitions.topic_by_id(object.topic);
            topic.is_ok_and(|it| {
                matches!(it.partitions.get(object.partition as usize), Some(Err(_)))
            })
        };
        let catalog = self.core.catalog.read();
        let loose = catalog
            .loose_objects
            .iter()
            .filter(|(it, _)| !uploading.contains(it) && !is_offline(it));
        loose.map(|(object, upload_id)| (*object, upload_id.clone())).collect()
    }
}
