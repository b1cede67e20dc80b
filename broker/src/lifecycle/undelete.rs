//! Brings back the records of a topic that are still in their grace period.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Lifecycle;
use crate::catalog::Record;
use crate::disk::StorageError;
use crate::record::Offset;

/// What one partition has got back.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Restored {
    pub partition: i32,
    /// Where the log starts now.
    pub first_offset: Offset,
    /// Where it started before.
    pub end_offset: Offset,
    /// Those that had left the log whole, and their size as it is or was on the disk.
    pub segments: usize,
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UndeleteError {
    #[error("there is no topic `{0}`")]
    UnknownTopic(String),
    #[error("the broker is stopping; ask again when it is back")]
    Stopping,
    #[error(transparent)]
    Catalog(#[from] StorageError),
}

impl Lifecycle {
    /// The records are durably back when this returns. A policy may delete them again.
    pub async fn undelete(self: &Arc<Self>, topic: &str) -> Result<Vec<Restored>, UndeleteError> {
        // In a task, since a caller that gave up half-way would leave partitions behind the catalog.
        let (lifecycle, topic) = (self.clone(), topic.to_owned());
        let restoring = self.core.tasks.finish(async move { lifecycle.restore(topic).await });
        restoring.await.unwrap_or(Err(UndeleteError::Stopping))
    }

    async fn restore(&self, name: String) -> Result<Vec<Restored>, UndeleteError> {
        let _moving = self.moving_starts.lock().await;
        let Ok(topic) = self.core.partitions.topic(&name) else {
            return Err(UndeleteError::UnknownTopic(name));
        };
        let all = self.blocking(move |core| Vec::from_iter(core.kept_of(&topic))).await;
        let records = all.iter().map(|kept| Record::Undeleted { log: kept.log });
        self.core.catalog.commit(records.collect()).await?;

        self.core.follow_log_starts(all.iter().map(|kept| kept.log).collect()).await;

        let mut restored = Vec::new();
        for kept in all {
            let (first_offset, end_offset) = (kept.offsets.start, kept.offsets.end);
            let (partition, segments, bytes) =
                (kept.log.partition, kept.segments.len(), kept.bytes());
            let last_offset = end_offset - 1;
            tracing::info!(topic = name, partition, first_offset, last_offset, "records undeleted");
            restored.push(Restored { partition, first_offset, end_offset, segments, bytes });
        }
        self.take_stock().await;
        Ok(restored)
    }
}
