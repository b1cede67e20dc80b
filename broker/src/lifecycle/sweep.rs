//! Removes from the store the objects that belong to no log: expired, deleted or never finished.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Lifecycle;
use crate::catalog::Record;

/// So many are deleted at once, and recorded with one sync.
const OBJECTS_PER_ROUND: usize = 32;
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);

impl Lifecycle {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        let settings = &self.core.settings;
        loop {
            let outcome = if self.store_checked.load(Acquire) {
                self.sweep().await
            } else {
                self.check_store().await.map_err(Into::into)
            };
            match outcome {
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

    /// Tries each loose object once. One that cannot be deleted holds up no other.
    pub async fn sweep(&self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let core = &self.core;
        let mut failure = None;
        for round in self.sweepable().chunks(OBJECTS_PER_ROUND) {
            let deletions =
                round.iter().map(|(object, id)| core.store.delete(*object, id.as_ref()));
            let mut deleted = Vec::new();
            for (&(object, _), outcome) in round.iter().zip(join_all(deletions).await) {
                match outcome {
                    Ok(()) => {
                        core.metrics.deleted_objects.inc();
                        tracing::info!(%object, "object deleted");
                        deleted.push(Record::ObjectDeleted { object });
                    }
                    Err(error) => failure = Some(error),
                }
            }
            if deleted.is_empty() {
                break;
            }
            core.catalog.commit(deleted).await?;
        }
        failure.map_or(Ok(()), |error| Err(error.into()))
    }

    fn sweepable(&self) -> Vec<(crate::tier::ObjectId, Option<String>)> {
        // An upload is in progress from before it is loose until after it is recorded, and this
        // lock keeps it so while the catalog is read.
        let uploads = self.uploads.lock();
        let catalog = self.core.catalog.read();
        let loose =
            catalog.loose_objects.iter().filter(|(it, _)| !uploads.in_progress.contains(it));
        loose.map(|(object, upload_id)| (*object, upload_id.clone())).collect()
    }
}
