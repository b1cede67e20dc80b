//! Makes sure that the store works, holds this broker's objects, and is this broker's to write to.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::writer::Desk;
use super::{Backup, Manifest, Shelf};
use crate::catalog::{Record, Right, Tenancy};
use crate::clock::show_time;
use crate::disk::StorageError;
use crate::lifecycle::Hold;
use crate::tier::{ObjectId, RemoteSegment, Store, TierError};

/// A start waits no longer than this for the store.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How many partitions' newest objects are looked for.
const SAMPLES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum BackupError {
    #[error("cannot reach the tier {location}: {cause}")]
    Unreachable { location: String, cause: TierError },
    #[error("cannot use the tier {location}: {cause}; {remedy}")]
    Refused { location: String, cause: TierError, remedy: &'static str },
    #[error(
        "cannot use the tier {location}: {cause}; it was left as it is. If no other broker writes \
         there, move its manifests folder aside, and the broker whose tier it is writes a new one"
    )]
    Damaged { location: String, cause: TierError },
    #[error(
        "the tier {location} lacks {object}, which this broker uploaded to {previous}; start with \
         that --tier, or copy its objects over; if they are lost for good, set \
         tier.accept.missing.objects=true"
    )]
    Lacking { location: String, previous: String, object: ObjectId },
    #[error(
        "{unreachable}; this broker's objects were uploaded to {previous}, so a new place must \
         answer once to show that it has them; correct --tier, or bring it up"
    )]
    Moved { unreachable: Box<Self>, previous: String },
    #[error(
        "{0}; this data directory has just been restored or was fenced, so the tier must answer \
         once to show that no other broker has it; correct --tier, or bring it up"
    )]
    Unproven(Box<Self>),
    #[error(
        "the tier {location} belongs to another broker, of cluster {cluster_id}; to bring that one \
         back, run `ottla restore` with this --tier; for a new broker, choose another prefix"
    )]
    Foreign { location: String, cluster_id: String },
    #[error(
        "the tier {location} was last written, at {time}, from another data directory of this \
         cluster: this one has been taken over, or is an older copy. To go on from the tier, run \
         `ottla restore` into a new --data-dir. To go on from this directory, copy the tier's \
         folder {cluster_id} to an unused prefix, and give that as --tier"
    )]
    Superseded { location: String, cluster_id: String, time: String },
    #[error("{0}")]
    Barred(String),
    #[error("cannot write a manifest: {0}")]
    Unwritable(std::io::Error),
    #[error(transparent)]
    Catalog(#[from] StorageError),
}

/// For a data directory that is still empty, so that it stays fit for a restore. Whatever else is
/// wrong with the store shows later.
pub(crate) async fn refuse_used_prefix(store: &Store) -> Result<(), BackupError> {
    match timeout(START_TIMEOUT / 2, Shelf(store).newest()).await {
        Ok(Ok(Some(Manifest { writer, .. }))) => Err(BackupError::Foreign {
            location: store.location.clone(),
            cluster_id: writer.cluster_id,
        }),
        Ok(Err(cause @ (TierError::Damaged { .. } | TierError::UnknownFormat { .. }))) => {
            Err(explain_manifest(store, cause))
        }
        _ => Ok(()),
    }
}

impl Backup {
    /// Takes the prefix, by writing a manifest. A store that is merely down does not stop the start,
    /// if it is the one used before. It is then taken when it answers.
    pub async fn claim_at_start(self: &Arc<Self>) -> Result<(), BackupError> {
        if self.is_drill() {
            return Ok(());
        }
        match self.within(START_TIMEOUT, self.flush()).await {
            Err(error @ BackupError::Unreachable { .. }) => {
                let previous = self.previous_store();
                if previous != self.core.store.location && !self.samples().is_empty() {
                    return Err(BackupError::Moved { unreachable: error.into(), previous });
                }
                if self.core.catalog.read().tenancy.right == Right::Unproven {
                    return Err(BackupError::Unproven(error.into()));
                }
                tracing::warn!(%error, "starting without the tier; segments stay on the disk");
                Ok(())
            }
            // Retention may be what frees the room for a manifest, and that needs a running broker.
            Err(error @ (BackupError::Refused { .. } | BackupError::Unwritable(_)))
                if self.desk.lock().await.last.is_some()
                    && self.core.catalog.read().tenancy.right == Right::Presumed =>
            {
                tracing::error!(%error, "starting without the tier; segments stay on the disk");
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub(super) fn check_right(&self) -> Result<(), BackupError> {
        let drill = || self.is_drill().then(|| "a drill never writes to the tier".to_owned());
        self.core.tenure.fence().or_else(drill).map_or(Ok(()), |it| Err(BackupError::Barred(it)))
    }

    /// Writes nothing to a store that turns out to be the wrong one.
    pub(super) async fn open(&self, desk: &mut Desk) -> Result<(), BackupError> {
        let (store, catalog) = (&self.core.store, &self.core.catalog);
        let location = store.location.clone();
        let newest =
            if self.core.settings.tier.is_default { None } else { self.newest_of_ours().await? };
        for segment @ RemoteSegment { object, .. } in self.samples() {
            if !store.holds(&segment).await.map_err(|cause| self.explain(cause))? {
                let previous = self.previous_store();
                return Err(BackupError::Lacking { location, previous, object });
            }
        }
        store.mark().await.map_err(|cause| self.explain(cause))?;
        if self.previous_store() != location {
            catalog.commit(vec![Record::Store { location }]).await?;
        }
        *self.saved.lock() = newest.as_ref().map(Manifest::saved).unwrap_or_default();
        (desk.last, desk.is_open) = (newest.map(Arc::new), true);
        Ok(())
    }

    /// The newest manifest. One that this data directory may not go on from fences the broker.
    pub(super) async fn newest_of_ours(&self) -> Result<Option<Manifest>, BackupError> {
        let newest = self.shelf().newest().await;
        let is_ours =
            |it: &Manifest| self.core.catalog.read().tenancy.claims.contains(&it.edition.claim);
        match newest.map_err(|cause| explain_manifest(&self.core.store, cause))? {
            Some(newest) if !is_ours(&newest) => Err(self.yield_to(&newest).await),
            newest => Ok(newest),
        }
    }

    /// Fences this broker for good, and says why.
    pub(super) async fn yield_to(&self, newest: &Manifest) -> BackupError {
        let (core, cluster_id) = (&self.core, newest.writer.cluster_id.clone());
        let location = core.store.location.clone();
        let is_kin = cluster_id == core.catalog.read().cluster_id;
        let time = show_time(newest.edition.time);
        let error = match is_kin {
            true => BackupError::Superseded { location, cluster_id, time },
            false => BackupError::Foreign { location, cluster_id },
        };
        let reason = format!("this broker is fenced, and only serves reads: {error}");
        core.tenure.set(Hold::Fenced(reason.clone()));
        core.gate.close(reason);
        core.metrics.fenced.set(1);
        // Lest it take writes after a restart, with the store down. A mistyped --tier is no fence.
        if is_kin {
            _ = self.record_right(Right::Unproven).await;
        }
        error
    }

    pub(super) async fn record_right(&self, right: Right) -> Result<(), StorageError> {
        let tenancy = self.core.catalog.read().tenancy.clone();
        if tenancy.right == right {
            return Ok(());
        }
        self.core.catalog.commit(vec![Record::Tenancy(Tenancy { right, ..tenancy })]).await
    }

    /// The segments that the right store must have.
    fn samples(&self) -> Vec<RemoteSegment> {
        let catalog = self.core.catalog.read();
        let mut newest: Vec<_> = catalog.extents().filter_map(|(_, it)| it.remote.last()).collect();
        newest.sort_unstable_by_key(|segment| std::cmp::Reverse(segment.last_write));
        let count = if self.core.settings.tier.accept_missing_objects { 0 } else { SAMPLES };
        newest.into_iter().take(count).copied().collect()
    }

    fn previous_store(&self) -> String {
        self.core.catalog.read().store.clone().unwrap_or_default()
    }

    pub(super) fn explain(&self, cause: TierError) -> BackupError {
        explain(&self.core.store, cause)
    }
}

fn explain(store: &Store, cause: TierError) -> BackupError {
    let location = store.location.clone();
    match store.remedy(&cause) {
        Some(remedy) => BackupError::Refused { location, cause, remedy },
        None => BackupError::Unreachable { location, cause },
    }
}

fn explain_manifest(store: &Store, cause: TierError) -> BackupError {
    match cause {
        TierError::Damaged { .. } => {
            BackupError::Damaged { location: store.location.clone(), cause }
        }
        _ => explain(store, cause),
    }
}
