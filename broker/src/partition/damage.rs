//! What becomes of a read that meets damage.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Partition, Partitions, ReadError};
use crate::clock::UnixMillis;
use crate::config::LostOffsets;
use crate::disk::StorageError;
use crate::log::Segment;
use crate::record::{Batch, Offset};
use crate::tier::{Excerpt, RemoteSegment, TierError};

/// Clients ask again and again.
const REPORT_INTERVAL_MS: u64 = 10_000;

impl Partitions {
    /// Has a segment checked. That mends it, or takes its partition offline.
    pub fn suspect(&self, segment: &Segment) {
        if !segment.is_damaged.swap(true, Relaxed) {
            self.damage_found.notify_one();
        }
    }

    pub(super) fn report(&self, segment: &Segment, error: StorageError) -> ReadError {
        if error.is_uncached() {
            return error.into();
        }
        if !segment.is_damaged.load(Relaxed) {
            tracing::error!(%error, "read failed");
        }
        self.suspect(segment);
        error.into()
    }

    /// What stands in for the first `wanted` offsets of an object, if the store has lost them and the
    /// operator has accepted that. The object stays as it is.
    pub(super) fn gap_for(
        &self,
        error: TierError,
        partition: &Partition,
        segment: &RemoteSegment,
        wanted: Range<Offset>,
        now: UnixMillis,
    ) -> Result<Excerpt, TierError> {
        let is_lost = error.is_loss() && wanted.start >= partition.log_start();
        let Some(topic) = self.topic_by_id(partition.id.topic).ok().filter(|_| is_lost) else {
            return Err(error);
        };
        let (topic, index) = (&*topic.entry.name, partition.id.partition);
        let lost = self.tier.lost_with(segment, wanted.start);
        let rest = wanted.start..lost.end.min(wanted.end);
        if !rest.is_empty() && self.live().lost_offsets.cover(topic, index, &rest) {
            let Batch { header, .. } = Batch::gap(rest.clone(), partition.epoch_at(rest.start));
            let batches = Bytes::copy_from_slice(&header.encode());
            return Ok(Excerpt { batches, next_offset: rest.end, aborted: Vec::new() });
        }
        if now.abs_diff(self.loss_reported_at.load(Relaxed)) >= REPORT_INTERVAL_MS {
            self.loss_reported_at.store(now, Relaxed);
            tracing::error!(
                topic, partition = index, object = %segment.object, %error,
                "offsets {} to {} cannot be read. Restore the object; or, to have consumers pass \
                 over those records, restart with {}",
                lost.start, lost.end - 1, LostOffsets::flag([(topic, index, lost.clone())])
            );
        }
        Err(error)
    }
}
