//! Finds another copy of a damaged batch: on a volume, among the tiered segments, or in the backup.

use super::Cluster;
use crate::backup::Shelf;
use crate::disk::Pace;
use crate::log::{LogId, Scrub, Summary};
use crate::record::Limit;
use crate::tier::{RemoteSegment, TierError};

/// Why there is none.
#[derive(Debug, thiserror::Error)]
pub(super) enum Lack {
    #[error("no other copy has it")]
    NoCopy,
    #[error("volume {0} may have a good copy; bring it back with `ottla volume online {0}`")]
    Away(i32),
    #[error("another copy may be good, and cannot be read: {0}")]
    Unreadable(String),
}

impl From<TierError> for Lack {
    fn from(error: TierError) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl Cluster {
    /// The batch at which `scrub` stands. The segment's `object` is looked for only once.
    pub(super) async fn good_batch(
        &self,
        damaged: i32,
        id: LogId,
        scrub: &Scrub,
        object: &mut Option<RemoteSegment>,
    ) -> Result<Vec<u8>, Lack> {
        let (partitions, mut lack) = (&self.core.partitions, Lack::NoCopy);
        let others = partitions.volumes.all_working().into_iter();
        for volume in others.filter(|it| it.id != damaged && it.log(id).is_some()) {
            let (scrub, other) = (scrub.clone(), volume.clone());
            match volume.fuse.run(Pace::Prompt, move || scrub.copy_from(&other)).await {
                Ok(Some(batch)) => return Ok(batch),
                Ok(None) => {}
                Err(error) => lack = Lack::Unreadable(error.to_string()),
            }
        }
        if object.is_none() {
            *object = self.object_of(id, &scrub.summary).await?;
        }
        if let Some(remote) = object {
            let one = Limit { end_offset: remote.end_offset, bytes: 0, at_least_one: true };
            let batch = partitions.tier.download_batches(remote, scrub.offset, one).await?;
            if let Some(batch) = batch.filter(|it| scrub.accepts(it)) {
                return Ok(batch.to_vec());
            }
        }
        let replicas = self.core.catalog.read().assignment(id).map(|it| it.replicas.clone());
        let away = replicas.into_iter().flatten().find(|&it| !partitions.volumes.is_working(it));
        Err(away.filter(|_| matches!(lack, Lack::NoCopy)).map_or(lack, Lack::Away))
    }

    /// The object that has the same bytes as a segment.
    pub(super) async fn object_of(
        &self,
        id: LogId,
        summary: &Summary,
    ) -> Result<Option<RemoteSegment>, TierError> {
        let tiered =
            self.core.catalog.read().extent(id).remote_from(summary.base_offset).first().copied();
        let is_compacted =
            self.core.partitions.topic_by_id(id.topic).is_ok_and(|it| it.config.compact);
        if tiered.is_some() || !is_compacted || self.core.settings.tier.is_default {
            return Ok(tiered.filter(|it| it.is_copy_of(summary)));
        }
        let manifest = Shelf(&self.core.store).newest().await?.unwrap_or_default();
        Ok(manifest.log(id).and_then(|log| log.copy_of(summary)))
    }
}
