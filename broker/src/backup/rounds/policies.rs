//! Saves the loaded policies soon after each change. They are part of no cut.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Rounds, Setback};
use crate::backup::Policies;
use crate::catalog::Record;
use crate::disk;
use crate::lifecycle::{InUse, MoveError};
use crate::policy::Digest;
use crate::tier::ObjectId;

const INTERVAL: Duration = Duration::from_secs(1);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(30);

impl Rounds {
    pub(super) async fn keep_saving_policies(self: Arc<Self>) {
        let mut pause = INTERVAL;
        while self.core.tenure.fence().is_none() {
            pause = match self.save_policies().await {
                Ok(()) => INTERVAL,
                Err(error) => {
                    tracing::warn!(%error, "the backup lacks a change of policies");
                    RETRY_DELAY_MAX.min(pause * 2)
                }
            };
            sleep(pause).await;
        }
    }

    /// Uploads only the modules that are new. One that no volume has whole is left out.
    pub(super) async fn save_policies(&self) -> Result<(), Setback> {
        let (_saving, core) = (self.saving_policies.lock().await, self.core.clone());
        if !core.tenure.is_held() {
            return Ok(());
        }
        let loaded = disk::run(move || core.policies.loaded()).await;
        let earlier = self.backup.saved.lock().policies.clone();
        let versions = loaded.values().flat_map(|policy| policy.versions());
        let digests = BTreeSet::from_iter(versions.map(|version| version.module.clone()));

        let (mut modules, mut in_use, mut outcome) = (BTreeMap::new(), Vec::new(), Ok(()));
        for digest in digests {
            if let Some(&object) = earlier.modules.get(&digest) {
                modules.insert(digest, object);
                continue;
            }
            match self.read_module(digest.clone()).await {
                Ok(wasm) => {
                    let (object, kept) = self.upload_module(wasm).await?;
                    modules.insert(digest, object);
                    in_use.push(kept);
                }
                Err(error) => outcome = Err(MoveError::from(error).into()),
            }
        }
        let policies = Policies { loaded, modules };
        if policies != *earlier {
            self.backup.update(|saved| saved.policies = Arc::new(policies));
        }
        outcome
    }

    async fn read_module(&self, digest: Digest) -> disk::Result<Vec<u8>> {
        let core = self.core.clone();
        disk::run(move || core.policies.module(&digest)).await
    }

    async fn upload_module(&self, wasm: Vec<u8>) -> Result<(ObjectId, InUse), MoveError> {
        let core = &self.core;
        let object = ObjectId::module(core.catalog.read().writer_epoch, core.random.u64());
        let in_use = self.backup.lifecycle.keep(object);
        core.catalog.commit(vec![Record::LooseObject { object, upload_id: None }]).await?;
        let mut upload = core.store.begin_upload(object, false).await?;
        upload.send(wasm.into()).await?;
        upload.finish().await?;
        Ok((object, in_use))
    }
}
