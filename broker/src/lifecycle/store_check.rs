//! Makes sure that the configured store works, and is the one that holds this broker's objects.

use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use tokio::time::timeout;

use super::Lifecycle;
use crate::catalog::Record;
use crate::disk::StorageError;
use crate::tier::{ObjectId, RemoteSegment, TierError};

/// A start waits no longer than this for the store.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How many partitions' newest objects are looked for.
const SAMPLES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreCheckError {
    #[error("cannot reach the tier {location}: {cause}")]
    Unreachable { location: String, cause: TierError },
    #[error("cannot use the tier {location}: {cause}; {remedy}")]
    Refused { location: String, cause: TierError, remedy: &'static str },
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
    Unproven { unreachable: Box<Self>, previous: String },
    #[error(transparent)]
    Catalog(#[from] StorageError),
}

impl Lifecycle {
    /// A store that is merely down does not stop the start, if it is the one used before.
    pub async fn check_store_at_start(&self) -> Result<(), StoreCheckError> {
        let outcome = timeout(START_TIMEOUT, self.check_store()).await;
        match outcome.unwrap_or_else(|_| Err(self.explain(TierError::Timeout))) {
            Err(error @ StoreCheckError::Unreachable { .. }) => {
                let previous = self.previous_store();
                if previous != self.core.store.location && !self.samples().is_empty() {
                    return Err(StoreCheckError::Unproven { unreachable: error.into(), previous });
                }
                tracing::warn!(%error, "starting without the tier; segments stay on the disk");
                Ok(())
            }
            outcome => outcome,
        }
    }

    pub(super) async fn check_store(&self) -> Result<(), StoreCheckError> {
        let (store, catalog) = (&self.core.store, &self.core.catalog);
        let location = store.location.clone();
        for segment @ RemoteSegment { object, .. } in self.samples() {
            if !store.holds(&segment).await.map_err(|cause| self.explain(cause))? {
                return Err(StoreCheckError::Lacking {
                    location,
                    previous: self.previous_store(),
                    object,
                });
            }
        }
        store.claim().await.map_err(|cause| self.explain(cause))?;
        if self.previous_store() != location {
            catalog.commit(vec![Record::Store { location }]).await?;
        }
        self.store_checked.store(true, Release);
        Ok(())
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

    fn explain(&self, cause: TierError) -> StoreCheckError {
        let location = self.core.store.location.clone();
        match self.core.store.remedy(&cause) {
            Some(remedy) => StoreCheckError::Refused { location, cause, remedy },
            None => StoreCheckError::Unreachable { location, cause },
        }
    }
}
