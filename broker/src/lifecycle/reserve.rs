//! Refuses appends before a volume is full, and takes them again once space is freed.
//!
//! A write that met a full disk would take the volume offline, and then not even retention could
//! make room. So a reserve is kept for checkpoints, commits and the catalog.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ottla_policy_sdk::ByteSize;

use super::Core;
use crate::config::VolumeSettings;
use crate::disk::{Pace, Space};
use crate::log::{Draft, Volume};
use crate::partition::{Partition, Seat};
use crate::wire::{ApiError, ErrorCode};

/// Unless a setting says otherwise, the reserve is a twentieth of the volume, up to this.
const RESERVE_BYTES_MAX: u64 = 1 << 30;
/// Uploads leave a hundredth of a tier's file system free, up to this.
const MANIFEST_ROOM_BYTES_MAX: u64 = 256 << 20;
/// A full volume takes appends again once this much fits, so that it does not flap at every batch.
const RESUME_BYTES: usize = 1 << 20;

/// Space that an upload is about to take from a volume's file system.
pub(super) struct Claim {
    core: Arc<Core>,
    bytes: u64,
}

impl Claim {
    /// What has been written is missing from the free space already, and must not count twice.
    pub fn shrink_to(&mut self, bytes: u64) {
        let released = self.bytes.saturating_sub(bytes);
        self.bytes -= released;
        self.core.claimed_by_uploads.fetch_sub(released, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Core {
    /// Fails with an error that clients retry, unless a batch fits on every replica's volume.
    pub async fn check_room(
        self: &Arc<Self>,
        partition: &Partition,
        bytes: usize,
    ) -> Result<(), ApiError> {
        if partition.crew().replicas.iter().all(|replica| replica.volume.room().takes(bytes)) {
            return Ok(());
        }
        let replicas = partition.crew().replicas.clone();
        for volume in replicas.iter().map(|replica| &replica.volume) {
            if !self.has_room(volume, bytes).await {
                let message = format!("volume {} is nearly full; free space on it", volume.id);
                return Err(ApiError::new(ErrorCode::KAFKA_STORAGE_ERROR, message));
            }
        }
        Ok(())
    }

    pub async fn has_room(self: &Arc<Self>, volume: &Arc<Volume>, bytes: usize) -> bool {
        volume.room().takes(bytes)
            || !volume.room().is_full.load(Relaxed) && self.look_again(volume, bytes).await
    }

    /// Whether `bytes` more fit. A draft may take half of the reserve, since it is to free more.
    pub async fn has_room_for_draft(self: &Arc<Self>, draft: &Draft, bytes: u64) -> bool {
        let (core, volume) = (self.clone(), draft.volume.clone());
        // A file system counts a draft, and a volume's own capacity only its logs.
        let seat = self.partitions.volumes.get(volume.id);
        let bytes = bytes + seat.and_then(|it| it.settings.capacity).map_or(0, |_| draft.size());
        let look = move || {
            let space = core.measure(&volume);
            Ok(space.is_none_or(|it| it.free_bytes >= bytes + core.reserve(&it) / 2))
        };
        draft.volume.fuse.run(Pace::Prompt, look).await.unwrap_or(true)
    }

    /// The limit is cautious, and may be a second old.
    async fn look_again(self: &Arc<Self>, volume: &Arc<Volume>, bytes: usize) -> bool {
        let (core, fuse, volume) = (self.clone(), &volume.fuse, volume.clone());
        let look = move || {
            let space = core.measure(&volume);
            let fits = volume.room().fits(bytes);
            // What is only in the way for a moment, or of one huge batch, does not make it full.
            if let Some(space) =
                space.filter(|it| !fits && core.spare(it) < 2 * RESUME_BYTES as u64)
                && !volume.room().is_full.swap(true, Relaxed)
            {
                let [free, reserve] = [space.free_bytes, core.reserve(&space)].map(ByteSize::new);
                tracing::error!(
                    volume = volume.id, %free, %reserve,
                    "the volume is nearly full, and refuses writes until space is freed"
                );
            }
            Ok(fits)
        };
        // A volume that has failed is in nobody's way.
        fuse.run(Pace::Prompt, look).await.unwrap_or(true)
    }

    /// Sets room aside for an object, or gives `None` if it might reach into a reserve. Blocks.
    pub(super) fn claim_for_upload(self: &Arc<Self>, bytes: u64) -> Option<Claim> {
        self.claimed_by_uploads.fetch_add(bytes, Relaxed);
        let claim = Claim { core: self.clone(), bytes };
        // Nothing is deleted from a tier that has no room left for a manifest.
        let is_tight = |space: Space| {
            let margin = (space.total_bytes / 100).min(MANIFEST_ROOM_BYTES_MAX);
            space.total_bytes > 0
                && space.free_bytes < self.claimed_by_uploads.load(Relaxed) + margin
        };
        if self.store.space().is_some_and(is_tight) {
            return None;
        }
        for seat in self.partitions.volumes.all() {
            let (settings, Some(volume)) = (&seat.settings, seat.working()) else { continue };
            if !self.store.is_beside(&settings.path) {
                continue;
            }
            let Some(space) = self.unclaimed_space(settings, volume) else { continue };
            if space.total_bytes > 0 && self.spare(&space) == 0 {
                return None;
            }
            self.measure(volume);
        }
        Some(claim)
    }

    /// Notices what retention, the tier and other programs have freed or taken. Blocks.
    pub fn measure_volume(&self, volume: &Volume) {
        self.measure(volume);
        if volume.room().fits(RESUME_BYTES) && volume.room().is_full.swap(false, Relaxed) {
            tracing::info!(volume = volume.id, "the volume has room again, and takes writes");
        }
    }

    /// By its file system or by its own capacity, whichever has less free. Blocks.
    pub fn space_on(&self, volume: &Volume) -> Option<Space> {
        let Seat { settings, .. } = self.partitions.volumes.get(volume.id)?;
        let shared = self.unclaimed_space(&settings, volume)?;
        let own = settings.capacity.map(|total_bytes| Space {
            total_bytes,
            free_bytes: total_bytes.saturating_sub(volume.log_bytes()),
            ..shared
        });
        Some(own.filter(|own| own.free_bytes <= shared.free_bytes).unwrap_or(shared))
    }

    fn unclaimed_space(&self, settings: &VolumeSettings, volume: &Volume) -> Option<Space> {
        let claimed = self.claimed_by_uploads.load(Relaxed);
        let mut space = volume.space().ok()?;
        if claimed > 0 && self.store.is_beside(&settings.path) {
            space.free_bytes = space.free_bytes.saturating_sub(claimed);
        }
        Some(space)
    }

    /// A file system that does not tell its size gets no limit: a write will tell.
    fn measure(&self, volume: &Volume) -> Option<Space> {
        let mut space = None;
        volume.room().update(|| {
            space = self.space_on(volume).filter(|space| space.total_bytes > 0);
            space.as_ref().map_or(u64::MAX, |space| self.spare(space))
        });
        space
    }

    fn spare(&self, space: &Space) -> u64 {
        space.free_bytes.saturating_sub(self.reserve(space))
    }

    fn reserve(&self, space: &Space) -> u64 {
        self.settings
            .volume_reserve_bytes
            .unwrap_or((space.total_bytes / 20).min(RESERVE_BYTES_MAX))
    }
}
