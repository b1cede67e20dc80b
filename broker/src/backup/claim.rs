//! Makes sure that the store works, holds this broker's objects, and is this broker's to write to.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::writer::Desk;
use super::{Backup, BackupError, Manifest, Shelf};
use crate::catalog::{Record, Right, Tenancy};
use crate::clock::show_time;
use crate::disk::StorageError;
use crate::lifecycle::Hold;
use crate::tier::{RemoteSegment, Store, TierError};

/// A start waits no longer than this for the store.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How many partitions' newest objects are looked for.
const SAMPLES: usize = 4;

/// For a data directory that is still empty, so that it stays fit for a restore. Whatever else is
/// wrong with the store shows later.
pub(crate) async fn refuse_used_prefix(store: &Store) -> Result<(), BackupError> {
    match timeout(START_TIMEOUT / 2, Shelf(store).newest()).await {
        Ok(Ok(Some(Manifest { writer, .. }))) => Err(BackupError::Foreign {
            location: store.location.clone(),
            cluster_id: writer.cluster_id,
        }),
        Ok(Err(cause)) => match BackupError::of_manifest(store, cause) {
            error @ BackupError::Unreadable { .. } => Err(error),
            _ => Ok(()),
        },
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
        let previous = self.previous_store();
        let has_moved = previous != self.core.store.location && !self.samples().is_empty();
        let is_unproven = self.core.catalog.read().tenancy.right == Right::Unproven;
        let claim = async {
            if !has_moved && !is_unproven {
                return self.within(START_TIMEOUT, self.flush()).await;
            }
            // A store that answers gets all the time that a large manifest takes.
            self.within(START_TIMEOUT, self.numbers()).await?;
            self.flush().await
        };
        let Err(error) = claim.await else { return Ok(()) };
        let was_ours = self.desk.lock().await.last.is_some() && !is_unproven;
        match error {
            BackupError::Unreachable { .. } if has_moved => {
                return Err(BackupError::Moved { unreachable: error.into(), previous });
            }
            BackupError::Unreachable { .. } if is_unproven => {
                return Err(BackupError::Unproven(error.into()));
            }
            BackupError::Unreachable { .. } => {}
            // It may be full. What is on the disks can be served meanwhile.
            BackupError::Refused { .. } | BackupError::Unwritable(_)
                if was_ours && self.core.tenure.fence().is_none() => {}
            _ => return Err(error),
        }
        self.core.metrics.tier.failed_manifest.set(Some(&error));
        tracing::warn!(%error, "starting without the tier; segments stay on the disk");
        Ok(())
    }

    pub(super) async fn numbers(&self) -> Result<Vec<u64>, BackupError> {
        self.shelf().numbers().await.map_err(|cause| self.explain(cause))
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
        if newest.is_none() && self.previous_store() == location {
            self.refuse_unknown_segments().await?;
        }
        store.mark().await.map_err(|cause| self.explain(cause))?;
        if self.previous_store() != location {
            desk.moved_with = newest.as_ref().map(|it| it.edition.claim);
            catalog.commit(vec![Record::Store { location }]).await?;
        }
        self.resume_from(newest.as_ref());
        (desk.last, desk.is_open) = (newest.map(Arc::new), true);
        Ok(())
    }

    /// The newest manifest. One that this data directory may not go on from fences the broker.
    async fn newest_of_ours(&self) -> Result<Option<Manifest>, BackupError> {
        let newest = self.shelf().newest().await;
        let is_ours =
            |it: &Manifest| self.core.catalog.read().tenancy.claims.contains(&it.edition.claim);
        match newest.map_err(|cause| BackupError::of_manifest(&self.core.store, cause))? {
            Some(newest) if !is_ours(&newest) => Err(self.yield_to(&newest).await),
            newest => Ok(newest),
        }
    }

    /// The same, when somebody is known to have written past this broker. So a later release's
    /// manifest fences it too. A damaged one may be its own.
    pub(super) async fn meet_rival(&self) -> Result<Option<Manifest>, BackupError> {
        match self.newest_of_ours().await {
            Err(error @ BackupError::Unreadable { cause: TierError::UnknownFormat { .. }, .. }) => {
                Err(self.fence(error, true).await)
            }
            outcome => outcome,
        }
    }

    async fn yield_to(&self, newest: &Manifest) -> BackupError {
        let (core, cluster_id) = (&self.core, newest.writer.cluster_id.clone());
        let location = core.store.location.clone();
        let is_kin = cluster_id == core.catalog.read().cluster_id;
        let time = show_time(newest.edition.time);
        let error = match is_kin {
            true => BackupError::Superseded { location, cluster_id, time },
            false => BackupError::Foreign { location, cluster_id },
        };
        self.fence(error, is_kin).await
    }

    /// Fences this broker until it ends. If it `is_lasting`, also after a restart at which the
    /// store is down; a mistyped --tier must not have that effect.
    async fn fence(&self, error: BackupError, is_lasting: bool) -> BackupError {
        let core = &self.core;
        let reason = format!("this broker is fenced, and only serves reads: {error}");
        core.tenure.set(Hold::Fenced(reason.clone()));
        core.gate.close(reason);
        if is_lasting {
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
        BackupError::of(&self.core.store, cause)
    }
}
