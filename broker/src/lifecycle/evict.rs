//! Removes a segment from the disk, once the catalog, the manifest and the store all say that it is uploaded.

use std::sync::Arc;

use super::removal::remove_local;
use super::{Lifecycle, MoveError};
use crate::metrics::Count;
use crate::partition::{Partition, Topic};
use crate::record::Offset;
use crate::tier::RemoteSegment;

pub(super) enum Eviction {
    Done,
    NotDue,
    /// A bucket's expiry rule or a careless hand has taken it, so the segment stays.
    ObjectLost,
    /// Damage has been set aside from the segment, and this object of it is no good either.
    PartsWanted(RemoteSegment),
}

impl Lifecycle {
    /// Whether the oldest local segment ends by `below`, and is now evicted.
    pub(super) async fn evict_next(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        below: Offset,
        reason: &str,
    ) -> bool {
        match self.try_to_evict(topic, partition, below, reason).await {
            Ok(Eviction::Done) => return true,
            Ok(Eviction::NotDue) => {}
            Ok(Eviction::ObjectLost) => {
                self.upload(topic, partition, self.core.kept_local_start(partition), below).await;
            }
            Ok(Eviction::PartsWanted(whole)) => {
                _ = self.upload_parts(topic, partition, whole).await
            }
            Err(error) => {
                let (topic, partition) = (&topic.entry.name, partition.id.partition);
                tracing::warn!(topic, partition, %error, "eviction put off");
            }
        }
        false
    }

    /// May be dropped at any point.
    pub(super) async fn try_to_evict(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        below: Offset,
        reason: &str,
    ) -> Result<Eviction, MoveError> {
        let (core, oldest) = (&self.core, self.core.kept_local_start(partition));
        let recorded =
            || core.catalog.read().extent(partition.id).remote_from(oldest).first().copied();
        let is_due = |it: &RemoteSegment| it.end_offset <= below && core.tenure.lists(it.object);
        let Some(remote) = recorded().filter(is_due) else {
            return Ok(Eviction::NotDue);
        };
        // That directory is one copy on one disk.
        let replicas = topic.entry.partitions[partition.id.partition as usize].replicas.len();
        if core.settings.tier.is_default && replicas > 1 {
            return Ok(Eviction::NotDue);
        }
        // An object that could not mend the segment may have been put right since.
        let local = partition.leader().log.segment_at(oldest);
        let is_split = local.is_some_and(|it| !remote.is_copy_of(&it.summary()));
        let is_held = match is_split {
            true => core.store.holds_undamaged(&remote).await?,
            false => core.store.holds(&remote).await?,
        };
        core.store.check_mounted().await?;
        if recorded().filter(is_due) != Some(remote) {
            // Retention, the topic's deletion or a fence came first.
            return Ok(Eviction::NotDue);
        }
        if !is_held {
            tracing::error!(object = %remote.object, "the store has lost an object");
            return Ok(if is_split { Eviction::PartsWanted(remote) } else { Eviction::ObjectLost });
        }
        remove_local([(&**partition, remote.end_offset)]).await;
        if core.kept_local_start(partition) <= oldest {
            return Ok(Eviction::NotDue);
        }
        topic.tally.add(Count::Evictions, 1);
        tracing::info!(
            topic = topic.entry.name,
            partition = partition.id.partition,
            first_offset = remote.object.base_offset,
            last_offset = remote.end_offset - 1,
            bytes = remote.size,
            reason,
            "segment evicted"
        );
        Ok(Eviction::Done)
    }
}
