//! Takes a partition to the tier up to a cut, whatever the hotset policy says.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::SemaphorePermit;

use super::upload::Purpose;
use super::{InUse, Lifecycle, MoveError};
use crate::log::{Segment, Summary};
use crate::partition::{Partition, Replica, Topic};
use crate::record::Offset;
use crate::tier::RemoteSegment;

/// Sending so little is mostly waiting, so it does not count against the limit on uploads.
pub(crate) const SMALL_UPLOAD_BYTES: u64 = 1 << 20;

impl Lifecycle {
    /// Uploads until the tier holds all that is kept below `end_offset`, where a segment ends.
    pub async fn upload_through(
        &self,
        partition: &Arc<Partition>,
        end_offset: Offset,
    ) -> Result<(), MoveError> {
        let floor = || self.core.catalog.read().extent(partition.id).floor();
        while floor() < end_offset {
            let _tiering = partition.tiering.lock().await;
            // A change that `check_compaction` has allowed by now must be seen below.
            drop(self.changing.lock().await);
            let _no_compaction = partition.copying.read().await;
            let from = floor();
            if from >= end_offset {
                break;
            }
            let topic = self.core.partitions.topic_by_id(partition.id.topic).ok();
            let topic = topic.filter(|it| it.config.tiered).ok_or(MoveError::Overtaken)?;
            let leader = partition.leader();
            let segment = leader.log.segment_at(from).ok_or(MoveError::Overtaken)?;
            let _slot = self.slot_for(&segment).await?;
            let outcome = self.send(&topic, partition, (leader, segment), Purpose::Tier).await;
            // Retention may have deleted it meanwhile, which does as well.
            if floor() <= from {
                return outcome.and(Err(MoveError::Overtaken));
            }
        }
        Ok(())
    }

    /// Stores a segment of a compacted partition. Compaction does not wait for that, so it may fail
    /// because `leader` no longer holds the segment.
    pub async fn copy(
        &self,
        topic: &Arc<Topic>,
        partition: &Arc<Partition>,
        (leader, segment): (Replica, Arc<Segment>),
    ) -> Result<(RemoteSegment, InUse), MoveError> {
        let _slot = self.slot_for(&segment).await?;
        self.send(topic, partition, (leader, segment), Purpose::Copy).await
    }

    async fn slot_for(&self, segment: &Segment) -> Result<Option<SemaphorePermit<'_>>, MoveError> {
        match segment.summary() {
            _ if segment.is_damaged.load(Relaxed) => Err(MoveError::Damaged),
            Summary { closed: false, .. } => Err(MoveError::Overtaken),
            Summary { size: ..=SMALL_UPLOAD_BYTES, .. } => Ok(None),
            _ => Ok(self.errand_slots.acquire().await.ok()),
        }
    }
}
