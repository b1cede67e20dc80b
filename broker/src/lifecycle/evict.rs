//! Removes a segment from the disk, once the catalog and the store both say that it is uploaded.

use std::sync::Arc;

use super::{Lifecycle, MoveError};
use crate::catalog::Record;
use crate::disk;
use crate::partition::{Partition, Topic};
use crate::record::Offset;
use crate::tier::RemoteSegment;

impl Lifecycle {
    /// Whether the oldest local segment ends by `below`, and is now evicted.
    pub(super) async fn evict_next(
        &self,
        topic: &Topic,
        partition: &Arc<Partition>,
        below: Offset,
        reason: &str,
    ) -> bool {
        let oldest = partition.local_start();
        let remote =
            self.core.catalog.read().extent(partition.id).remote_from(oldest).first().copied();
        let Some(remote) = remote.filter(|remote| remote.end_offset <= below) else { return false };
        let (topic, index) = (&topic.entry.name, partition.id.partition);
        match self.evict(partition, &remote).await {
            Ok(true) => {
                self.core.metrics.evictions.inc();
                tracing::info!(
                    topic,
                    partition = index,
                    first_offset = remote.object.base_offset,
                    last_offset = remote.end_offset - 1,
                    bytes = remote.size,
                    reason,
                    "segment evicted"
                );
                return true;
            }
            Ok(false) => {}
            Err(error) => tracing::warn!(topic, partition = index, %error, "eviction put off"),
        }
        false
    }

    async fn evict(
        &self,
        partition: &Arc<Partition>,
        remote: &RemoteSegment,
    ) -> Result<bool, MoveError> {
        // A bucket's expiry rule or a careless hand may have taken it since.
        let is_held = self.core.store.holds(remote).await?;
        if !self.core.catalog.read().extent(partition.id).remote.contains(remote) {
            // Retention, or the topic's deletion, came first.
            return Ok(false);
        }
        if !is_held {
            let (object, from) = (remote.object, remote.object.base_offset);
            tracing::error!(%object, "the store has lost an object; uploading again from there");
            self.core.catalog.commit(vec![Record::TierCut { log: partition.id, from }]).await?;
            self.sweep_wanted.notify_one();
            return Ok(false);
        }
        let (partition, below) = (partition.clone(), remote.end_offset);
        Ok(disk::run(move || partition.remove_local(below)).await?)
    }
}
