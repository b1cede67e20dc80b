//! Writes a manifest whenever the last one is out of date, and notices a fence.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::gather::Gathered;
use super::shelf::KEPT;
use super::{Backup, BackupError, Manifest, WriterState};
use crate::catalog::{Claim, Record, Right};
use crate::disk;
use crate::lifecycle::Hold;
use crate::metrics::Count;
use crate::tier::TierError;

/// Between two manifests. A large one adds its size at the rate below.
const PAUSE: Duration = Duration::from_secs(1);
const BYTES_PER_SECOND: f64 = (128 << 10) as f64;
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);
/// While records arrive, a fence is looked for this often.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// A stop waits no longer than this for its manifest.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Desk {
    /// Whether the store has been checked, and `last` has been read from it.
    pub is_open: bool,
    /// The newest manifest, whose claim the catalog has.
    pub last: Option<Arc<Manifest>>,
    last_bytes: usize,
    /// The claim of a manifest that was copied here. It is kept, for a return to the original.
    pub moved_with: Option<Claim>,
    /// The next one, which may be stored already. It is sent as it is until that is known.
    draft: Option<(Gathered, Bytes)>,
    state: WriterState,
}

impl Backup {
    /// Ends once the newest manifest has all that happened before the call. May be dropped at any
    /// point.
    pub async fn flush(self: &Arc<Self>) -> Result<(), BackupError> {
        let desk = &mut *self.desk.lock().await;
        self.check_right()?;
        if !desk.is_open {
            self.open(desk).await?;
        }
        if self.core.settings.tier.is_default {
            self.core.tenure.set(Hold::Private);
            return Ok(());
        }
        self.publish(desk).await?;
        loop {
            self.draft(desk).await?;
            if self.publish(desk).await? {
                return Ok(());
            }
        }
    }

    /// Tells the store that this broker has stopped, so that a restore need not fence it.
    pub async fn stop(self: &Arc<Self>, is_all_uploaded: bool) {
        if !self.core.tenure.is_held() {
            return;
        }
        let last_word = async {
            self.desk.lock().await.state =
                if is_all_uploaded { WriterState::Stopped } else { WriterState::StoppedBehind };
            self.flush().await
        };
        if let Err(error) = self.within(STOP_TIMEOUT, last_word).await {
            tracing::warn!(%error, "the tier was not told of this stop; a restore needs --take-over");
        }
    }

    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, BackupError>>,
    ) -> Result<T, BackupError> {
        let late = |_| Err(self.explain(TierError::Timeout));
        timeout(limit, work).await.unwrap_or_else(late)
    }

    /// Fences this broker if another has written a manifest. It writes none.
    pub async fn look_for_fence(&self) -> Result<(), BackupError> {
        let desk = self.desk.lock().await;
        self.check_right()?;
        let Some(last) = desk.last.as_ref().filter(|_| desk.draft.is_none()) else { return Ok(()) };
        if self.numbers().await?.last() > Some(&last.edition.number) {
            self.meet_rival().await?;
        }
        Ok(())
    }

    pub(super) async fn keep_writing(self: Arc<Self>) {
        let (core, settings) = (&self.core, &self.core.settings);
        let retry_delay = settings.tier_task_interval.clamp(RETRY_DELAY_MAX / 10, RETRY_DELAY_MAX);
        let mut stamp = None;
        while core.tenure.fence().is_none() && !(settings.tier.is_default && core.tenure.is_held())
        {
            let stamp_now = Some(core.catalog.status().stamp);
            let mut outcome = Ok(());
            if core.tenure.take_want() || stamp != stamp_now {
                outcome = self.flush().await;
                let failure = outcome.as_ref().err().filter(|_| core.tenure.fence().is_none());
                core.metrics.tier.failed_manifest.set(failure);
                stamp = outcome.is_ok().then_some(stamp_now).flatten();
            }
            match outcome {
                Ok(()) => {
                    let bytes = self.desk.lock().await.last_bytes;
                    sleep(PAUSE + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND)).await;
                }
                Err(_) if core.tenure.fence().is_some() => break,
                Err(error) => {
                    tracing::warn!(%error, "the tier is not available; trying again soon");
                    sleep(retry_delay).await;
                }
            }
        }
    }

    /// Until the next manifest, records would be acknowledged that can never reach the store.
    pub(super) async fn keep_looking(self: Arc<Self>) {
        let (core, mut records) = (&self.core, 0);
        if core.settings.tier.is_default {
            return;
        }
        loop {
            if let Some(reason) = core.tenure.fence() {
                return tracing::error!("{reason}");
            }
            let before =
                std::mem::replace(&mut records, core.metrics.topics.total(Count::ProducedRecords));
            if records == before {
                sleep(PAUSE).await;
            } else if self.look_for_fence().await.is_ok() || core.tenure.fence().is_none() {
                sleep(LOOK_INTERVAL).await;
            }
        }
    }

    /// Records the next manifest's claim, and leaves it on the desk. Or nothing, if nothing is new.
    async fn draft(self: &Arc<Self>, desk: &mut Desk) -> Result<(), BackupError> {
        let (backup, last, state) = (self.clone(), desk.last.clone(), desk.state);
        let encode = |it: Gathered| it.manifest.encode().map(|bytes| (it, bytes));
        let draft = disk::run(move || backup.gather(last.as_deref(), state).map(encode)).await;
        let Some((gathered, bytes)) = draft.transpose().map_err(BackupError::Unwritable)? else {
            return Ok(());
        };
        let (catalog, edition) = (&self.core.catalog, gathered.manifest.edition);
        let obsolete = desk.last.as_ref().and_then(|it| it.edition.follows);
        let obsolete = obsolete.filter(|&it| Some(it) != desk.moved_with);
        let tenancy = catalog.read().tenancy.with(edition.claim, edition.follows, obsolete);
        let orphans = gathered.orphans.iter().cloned();
        let loose = orphans.map(|(object, upload_id)| Record::LooseObject { object, upload_id });
        catalog.commit(loose.chain([Record::Tenancy(tenancy)]).collect()).await?;
        desk.draft = Some((gathered, bytes));
        Ok(())
    }

    /// Stores the draft, if there is one. `false` if it has to be made again under a later number.
    async fn publish(&self, desk: &mut Desk) -> Result<bool, BackupError> {
        let Some((Gathered { manifest, .. }, bytes)) = &desk.draft else { return Ok(true) };
        let (core, shelf, number) = (&self.core, self.shelf(), manifest.edition.number);
        core.store.check_mounted().await.map_err(|cause| self.explain(cause))?;
        let outcome = shelf.append(number, bytes.clone()).await;
        if outcome.as_ref().is_err_and(|it| core.store.remedy(it).is_some()) {
            // If it is full, nothing else can be deleted from it before this manifest fits.
            _ = shelf.prune(number - 1, 1).await;
        }
        if !outcome.map_err(|cause| self.explain(cause))? {
            // What an earlier run of this broker sent can arrive late.
            let newest = self.meet_rival().await?.filter(|it| it.edition.number >= number);
            let newest = newest.ok_or_else(|| self.explain(TierError::Timeout))?;
            (desk.last, desk.draft) = (Some(newest.into()), None);
            return Ok(false);
        }
        if let Some((Gathered { manifest, listed, released, .. }, bytes)) = desk.draft.take() {
            *self.stored.lock() = Some(Arc::new(manifest.saved()));
            (desk.last, desk.last_bytes) = (Some(manifest.into()), bytes.len());
            core.tenure.set(Hold::Listed { listed, released });
            core.metrics.tier.manifests.inc();
            self.lifecycle.wake_sweep();
        }
        self.record_right(Right::Presumed).await?;
        if let Err(error) = shelf.prune(number, KEPT).await {
            tracing::warn!(%error, "old manifests stay in the tier until the next one is written");
        }
        Ok(true)
    }
}
