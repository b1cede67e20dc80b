//! Finds, by listing the store, the objects that neither the catalog nor the manifest knows.
//!
//! A lost predecessor leaves such, and so does a write that arrives after its object was deleted.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::{Backup, BackupError};
use crate::catalog::Record;
use crate::tier::ObjectId;

/// So many keys are held at once, and recorded with one sync.
const PAGE: usize = 1000;
/// The second search comes when all that was on its way at the start has arrived or failed.
const FIRST_INTERVAL: Duration = Duration::from_secs(15 * 60);
const INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const RETRY_DELAY: Duration = Duration::from_secs(60);

impl Backup {
    pub(super) async fn keep_finding_strays(self: Arc<Self>) {
        let (tenure, mut interval) = (&self.core.tenure, FIRST_INTERVAL);
        while tenure.fence().is_none() {
            if !tenure.is_held() {
                sleep(Duration::from_secs(1)).await;
            } else if let Err(error) = self.find_strays().await {
                tracing::warn!(%error, "the search for stray objects is put off");
                sleep(RETRY_DELAY).await;
            } else {
                sleep(std::mem::replace(&mut interval, INTERVAL)).await;
            }
        }
    }

    /// Records them as loose, so that they go as every object does: after the next manifest.
    pub async fn find_strays(&self) -> Result<(), BackupError> {
        let core = &self.core;
        // Without a manifest, nothing shows that the catalog is not an old copy.
        if core.settings.tier.is_default || !core.tenure.is_held() {
            return Ok(());
        }
        let mut pages = core.store.list().chunks(PAGE);
        while let Some(page) = pages.next().await {
            let page = Result::<Vec<_>, _>::from_iter(page).map_err(|it| self.explain(it))?;
            let strays = page.into_iter().filter(|&object| self.is_stray(object));
            let records = Vec::from_iter(
                strays.map(|object| Record::LooseObject { object, upload_id: None }),
            );
            if !records.is_empty() {
                tracing::info!(count = records.len(), "stray objects found in the tier");
                core.catalog.commit(records).await?;
            }
        }
        Ok(())
    }

    /// For a prefix that has lost its manifests. To an older copy of the data directory, all that
    /// was uploaded since looks like strays.
    pub(super) async fn refuse_unknown_segments(&self) -> Result<(), BackupError> {
        let core = &self.core;
        if core.settings.tier.is_default {
            return Ok(());
        }
        let mut objects = core.store.list();
        while let Some(object) = objects.try_next().await.map_err(|it| self.explain(it))? {
            // A restored catalog knows no module and no copy, and has both on its disks.
            let is_copy = object.topic.is_nil()
                || core.partitions.topic_by_id(object.topic).is_ok_and(|it| it.config.compact);
            let catalog = core.catalog.read();
            if !is_copy && !catalog.knows(object) {
                let (location, cluster_id) =
                    (core.store.location.clone(), catalog.cluster_id.clone());
                return Err(BackupError::Unaccounted { location, cluster_id, object });
            }
        }
        Ok(())
    }

    /// An upload is in the catalog from before its first byte. A later epoch is a successor's.
    fn is_stray(&self, object: ObjectId) -> bool {
        let is_listed = self.core.tenure.lists(object);
        let catalog = self.core.catalog.read();
        object.writer_epoch <= catalog.writer_epoch && !is_listed && !catalog.knows(object)
    }
}
