//! Makes room on a disk that runs short, at the cost of what is in its grace period.
//!
//! A nearly full volume refuses writes, which is worse than a deletion that cannot be undone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::kept::{Kept, KeptSegment};
use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::disk::{Pace, Result, Space};
use crate::log::Volume;
use crate::record::Offset;

/// A disk is short with less than a tenth free, unless that is more than this.
const MARGIN_BYTES_MAX: u64 = 10 << 30;
/// Above a reserve, there must be enough for writes to resume.
const MARGIN_BYTES_MIN: u64 = 4 << 20;
/// A disk that is filling cannot wait long for the store to confirm an object.
const STORE_TIMEOUT: Duration = Duration::from_secs(2);

impl Lifecycle {
    /// Each step measures anew, since volumes and a tier directory may share a file system.
    pub(super) async fn make_room(&self) -> Result<()> {
        let has_graces = self.core.catalog.read().extents().any(|(_, it)| it.graces().count() > 0);
        if !has_graces {
            return Ok(());
        }
        let mut short = Vec::new();
        for volume in self.core.partitions.volumes.all_working() {
            if let missing @ 1.. = self.missing_on(&volume).await {
                self.evict_kept(volume.id, missing).await;
                short.push(volume);
            }
        }
        // Objects that only await the sweep may be all that is in the way.
        if self.missing_in_tier().await > 0 && self.sweep_now().await {
            self.make_room_in_tier(self.missing_in_tier().await).await?;
        }
        for volume in short {
            let frees = |kept: &Kept, segment: &KeptSegment| bytes_on(volume.id, kept, segment);
            let place = format!("volume {}", volume.id);
            self.give_up(&place, self.missing_on(&volume).await, frees).await?;
        }
        Ok(())
    }

    pub async fn make_room_in_tier(&self, missing: u64) -> Result<()> {
        // The sweep spares the objects of a partition that is offline.
        let frees = |kept: &Kept, segment: &KeptSegment| {
            segment.object_bytes.filter(|_| kept.partition.is_some())
        };
        self.give_up("the tier's directory", missing, frees).await?;
        self.sweep_now().await;
        Ok(())
    }

    /// A segment that the tier holds can leave the disk and stay in grace.
    async fn evict_kept(&self, volume: i32, missing: u64) {
        if !self.core.tenure.is_held() {
            return;
        }
        _ = timeout(STORE_TIMEOUT, self.core.tenure.renew()).await;
        let frees = |kept: &Kept, segment: &KeptSegment| {
            let is_uploaded = kept.topic.config.tiered && segment.object_bytes.is_some();
            bytes_on(volume, kept, segment).filter(|_| is_uploaded)
        };
        let all = self.blocking(Core::all_kept).await;
        for (Kept { topic, partition, .. }, below) in oldest(&all, missing, frees) {
            let Some(partition) = partition else { continue };
            while self.core.kept_local_start(partition) < below {
                let before = self.core.kept_local_start(partition);
                let eviction = self.try_to_evict(topic, partition, below, "the disk is short");
                match timeout(STORE_TIMEOUT, eviction).await {
                    // An errand may have been the one to evict it.
                    Ok(Ok(_)) if self.core.kept_local_start(partition) > before => {}
                    Ok(Ok(_)) => break,
                    Ok(Err(_)) | Err(_) => return,
                }
            }
        }
    }

    async fn give_up(
        &self,
        place: &str,
        missing: u64,
        frees: impl Fn(&Kept, &KeptSegment) -> Option<u64>,
    ) -> Result<()> {
        let all = self.blocking(Core::all_kept).await;
        let records = oldest(&all, missing, frees).into_iter().map(|(kept, below)| {
            tracing::error!(
                topic = kept.topic.entry.name,
                partition = kept.log.partition,
                first_offset = kept.offsets.start,
                last_offset = below - 1,
                "grace period cut short: {place} is nearly full, so these cannot be undeleted"
            );
            Record::GraceEnded { log: kept.log, below }
        });
        self.end_graces(records.collect()).await
    }

    async fn sweep_now(&self) -> bool {
        self.core.tenure.is_held() && self.sweep().await.is_ok()
    }

    /// By its file system or by its own capacity, whichever is tighter.
    async fn missing_on(&self, volume: &Arc<Volume>) -> u64 {
        let seat = self.core.partitions.volumes.get(volume.id);
        let capacity = seat.and_then(|seat| seat.settings.capacity);
        let (reserve, measured) = (self.core.settings.volume_reserve_bytes, volume.clone());
        let measure = move || {
            let own = capacity.map(|total| {
                wanted_free(total, reserve)
                    .saturating_add(measured.log_bytes())
                    .saturating_sub(total)
            });
            Ok(measured.space().ok().map(|space| missing(space, reserve)).max(own))
        };
        volume.fuse.run(Pace::Prompt, measure).await.ok().flatten().unwrap_or(0)
    }

    async fn missing_in_tier(&self) -> u64 {
        self.blocking(|core| {
            let Some(space) = core.store.space() else { return 0 };
            let seats = core.partitions.volumes.all();
            let is_shared = (seats.iter().filter(|seat| seat.working().is_some()))
                .any(|seat| core.store.is_beside(&seat.settings.path));
            missing(space, core.settings.volume_reserve_bytes.filter(|_| is_shared))
        })
        .await
    }
}

/// The default reserve lies well within the margin. One that an operator has set may not.
fn wanted_free(total_bytes: u64, reserve: Option<u64>) -> u64 {
    let margin = (total_bytes / 10).min(MARGIN_BYTES_MAX);
    reserve.map_or(margin, |reserve| reserve.saturating_add(margin.max(MARGIN_BYTES_MIN)))
}

fn missing(space: Space, reserve: Option<u64>) -> u64 {
    wanted_free(space.total_bytes, reserve).saturating_sub(space.free_bytes)
}

fn bytes_on(volume: i32, kept: &Kept, segment: &KeptSegment) -> Option<u64> {
    let is_here = kept.partition.as_ref()?.crew().replicas.iter().any(|it| it.volume.id == volume);
    (is_here && segment.is_local).then_some(segment.bytes)
}

/// How far each log must go to free `missing` bytes, if what was deleted first goes first.
fn oldest(
    all: &[Kept],
    mut missing: u64,
    frees: impl Fn(&Kept, &KeptSegment) -> Option<u64>,
) -> Vec<(&Kept, Offset)> {
    let segments = all.iter().flat_map(|kept| kept.segments.iter().map(move |it| (kept, it)));
    let mut helpful =
        Vec::from_iter(segments.filter_map(|(kept, it)| Some((kept, it, frees(kept, it)?))));
    // The sort is stable, so each log's segments stay in their order.
    helpful.sort_by_key(|(_, segment, _)| segment.until);
    let mut ends = BTreeMap::new();
    for (kept, segment, bytes) in helpful {
        if missing == 0 {
            break;
        }
        missing = missing.saturating_sub(bytes);
        ends.insert(kept.log, (kept, segment.end_offset));
    }
    ends.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disk_is_short_with_under_a_tenth_and_under_ten_gib_free() {
        let gib = |total: u64, free: u64| {
            missing(Space { total_bytes: total << 30, free_bytes: free << 30, device: 0 }, None)
                >> 30
        };
        assert_eq!([gib(50, 5), gib(50, 3), gib(4000, 10), gib(4000, 7)], [0, 2, 0, 3]);
    }

    #[test]
    fn a_tenth_or_ten_gib_is_wanted_free_above_any_reserve() {
        let gib = |total: u64, reserve: Option<u64>| {
            wanted_free(total << 30, reserve.map(|it| it << 30)) >> 30
        };
        assert_eq!([gib(50, None), gib(4000, None)], [5, 10]);
        assert_eq!([gib(50, Some(25)), gib(4000, Some(200))], [30, 210]);
    }
}
