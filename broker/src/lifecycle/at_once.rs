//! All the passes at once, for a caller who waits for their effects.

use std::sync::Arc;

use ottla_policy_sdk::HotsetAction;

use super::{Lifecycle, MoveError};
use crate::disk::{self, StorageError};
use crate::log::LogId;

/// The hotset policy learns of each step before it asks for the next, and the default takes four to
/// empty a log: upload, roll, upload, evict. Producers could keep it going for ever.
const HOTSET_ROUNDS_MAX: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PassError {
    #[error("a segment of {topic}-{partition} could not be uploaded; the broker's log says why")]
    NotUploaded { topic: String, partition: i32 },
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error(transparent)]
    Move(#[from] MoveError),
}

impl Lifecycle {
    /// A store that is down does not keep the other passes from being made.
    pub async fn pass_at_once(self: &Arc<Self>) -> Result<(), PassError> {
        let passing = self.passing.lock().await;
        self.roll_aged_segments(|_| true).await;
        let stuck = self.settle_hotset().await?;
        self.retention_pass().await?;
        drop(passing);
        self.grace_pass().await?;
        if self.core.partitions.live().cleaner.is_enabled {
            self.compaction_pass().await;
        }
        match stuck.into_iter().find(|action| self.is_upload_missing(action)) {
            Some(HotsetAction { topic, partition, .. }) => {
                Err(PassError::NotUploaded { topic, partition })
            }
            None => Ok(self.sweep().await?),
        }
    }

    /// Returns what the policy still asks for, if asking again has brought it no further.
    async fn settle_hotset(self: &Arc<Self>) -> disk::Result<Vec<HotsetAction>> {
        let mut before = Vec::new();
        for _ in 0..HOTSET_ROUNDS_MAX {
            // A roll is queued behind appends, and only what a manifest lists can be evicted.
            self.checkpoint().await;
            self.await_errands().await;
            self.core.tenure.renew().await;
            let mut actions = self.hotset_pass().await?;
            // A reason may hold the time.
            actions.iter_mut().for_each(|action| action.reason.clear());
            if actions.is_empty() || actions == before {
                self.await_errands().await;
                return Ok(actions);
            }
            before = actions;
        }
        self.await_errands().await;
        Ok(Vec::new())
    }

    /// Waits for the uploads of the backup too, since an errand gives way to them.
    async fn await_errands(&self) {
        loop {
            let ended = self.errand_ended.notified();
            if self.errands.lock().is_empty() {
                break;
            }
            ended.await;
        }
        for topic in self.core.partitions.topics() {
            for partition in topic.online() {
                drop(partition.tiering.lock().await);
            }
        }
    }

    /// An eviction that is missing is no fault: one into the default tier can be refused for good.
    fn is_upload_missing(&self, action: &HotsetAction) -> bool {
        let catalog = self.core.catalog.read();
        catalog.topic(&action.topic).is_some_and(|topic| {
            let log = LogId { topic: topic.id, partition: action.partition };
            Some(catalog.extent(log).floor()) < action.upload_below
        })
    }
}
