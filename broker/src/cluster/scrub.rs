//! Checks every batch on the volumes, and mends a bad one from another replica or from the tier.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Cluster;
use super::throttle::{Account, Limit};
use crate::disk::{self, Pace};
use crate::log::{Log, LogId, Scrub, Segment, Volume};
use crate::tier::TierError;

const STEP_BYTES: u64 = 1 << 20;
/// A start has enough to read already.
const FIRST_DELAY: Duration = Duration::from_secs(60);
/// Readers that keep meeting the same damage must not keep the disk busy.
const REPAIR_PAUSE: Duration = Duration::from_secs(1);
const DAMAGE_LISTED_MAX: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ScrubReport {
    pub checked_bytes: u64,
    pub repaired_batches: u64,
    /// What no copy could mend. The rest of such a segment is not checked.
    pub damaged: Vec<String>,
}

impl Cluster {
    /// One pass over everything, as fast as the disks allow.
    pub async fn scrub(self: &Arc<Self>) -> ScrubReport {
        let _scrubbing = self.scrubbing.lock().await;
        self.scrub_pass(|_| true, None).await
    }

    pub(super) async fn keep_scrubbing(self: Arc<Self>) {
        let settings = &self.core.settings.replication;
        sleep(settings.scrub_interval.min(FIRST_DELAY)).await;
        while let rate @ 1.. = settings.scrub_bytes_per_second {
            self.scrub_pass(|_| true, Some(rate)).await;
            sleep(settings.scrub_interval).await;
        }
    }

    /// Sees at once to the segments in which a read has met damage.
    pub(super) async fn keep_repairing(self: Arc<Self>) {
        loop {
            self.core.partitions.damage_found.notified().await;
            self.scrub_pass(|segment| segment.is_damaged.load(Relaxed), None).await;
            sleep(REPAIR_PAUSE).await;
        }
    }

    async fn scrub_pass(
        &self,
        is_wanted: impl Fn(&Segment) -> bool,
        rate: Option<u64>,
    ) -> ScrubReport {
        let volumes = self.core.partitions.volumes.all_working();
        let mut all = Vec::from_iter(
            volumes.iter().flat_map(|it| it.log_ids().into_iter().map(|log| (it.id, log))),
        );
        drop(volumes);
        // A broker that restarts before a pass ends must not always check the same logs.
        fastrand::Rng::with_seed(self.core.random.u64()).shuffle(&mut all);
        let mut report = ScrubReport::default();
        for (volume, id) in all {
            let Some(volume) = self.core.partitions.volumes.working(volume) else { continue };
            let Some(Ok(log)) = volume.log(id) else { continue };
            for segment in log.segments_from(0).into_iter().filter(|it| is_wanted(it)) {
                // An error is the volume's failure, which has been reported.
                _ = self.scrub_segment(&volume, &log, segment, rate, &mut report).await;
            }
            tokio::task::consume_budget().await;
        }
        report
    }

    async fn scrub_segment(
        &self,
        volume: &Volume,
        log: &Arc<Log>,
        segment: Arc<Segment>,
        rate: Option<u64>,
        report: &mut ScrubReport,
    ) -> disk::Result<()> {
        let (mut scrub, mut mended_at) = (Scrub::new(log, segment.clone()), None);
        let metrics = &self.core.metrics;
        while !scrub.is_done() {
            let before = scrub.position();
            let outcome;
            (outcome, scrub) = volume
                .fuse
                .run(Pace::Prompt, move || Ok((scrub.advance(STEP_BYTES), scrub)))
                .await?;
            let bytes = scrub.position() - before;
            report.checked_bytes += bytes;
            metrics.scrubbed_bytes.inc_by(bytes);
            let limit = |bytes_per_second| Limit { account: Account::Scrub, bytes_per_second };
            self.throttles.pay(bytes, || Vec::from_iter(rate.map(limit))).await;

            let Err(error) = outcome else { continue };
            if log.is_deleted() || !log.holds(&segment) || error.is_shortage() {
                segment.is_damaged.store(false, Relaxed);
                return Ok(());
            }
            let is_first_try = mended_at.replace(scrub.offset) != Some(scrub.offset);
            let good = if is_first_try {
                self.good_batch(volume.id, log.id, &scrub).await
            } else {
                Ok(None)
            };
            let Ok(Some(batch)) = good else {
                tracing::error!(%error, "no other copy can repair this");
                metrics.unrepaired_segments.inc();
                // A store that is down is asked again when the next read meets the damage.
                segment.is_damaged.store(good.is_ok(), Relaxed);
                segment
                    .is_beyond_repair
                    .store(good.is_ok() && !self.has_absent_replica(log.id), Relaxed);
                report
                    .damaged
                    .extend((report.damaged.len() < DAMAGE_LISTED_MAX).then(|| error.to_string()));
                return Ok(());
            };
            let log = log.clone();
            scrub = volume
                .fuse
                .write(Pace::Prompt, move || scrub.mend(&log, &batch).map(|()| scrub))
                .await?;
            tracing::warn!(%error, "repaired from another copy");
            report.repaired_batches += 1;
            metrics.repaired_batches.inc();
        }
        segment.is_damaged.store(false, Relaxed);
        segment.is_beyond_repair.store(false, Relaxed);
        Ok(())
    }

    async fn good_batch(
        &self,
        damaged: i32,
        id: LogId,
        scrub: &Scrub,
    ) -> Result<Option<Vec<u8>>, TierError> {
        let (partitions, offset) = (&self.core.partitions, scrub.offset);
        for volume in partitions.volumes.all_working().iter().filter(|it| it.id != damaged) {
            if let Some(Ok(log)) = volume.log(id)
                && let scrub = scrub.clone()
                && let Ok(Some(batch)) =
                    volume.fuse.run(Pace::Prompt, move || scrub.copy_from(&log)).await
            {
                return Ok(Some(batch));
            }
        }
        let remote = self.core.catalog.read().extent(id).remote_from(offset).first().copied();
        let Some(remote) = remote.filter(|it| scrub.is_of(it.object.base_offset, it.size)) else {
            return Ok(None);
        };
        let batch = partitions.tier.batch_at(&remote, offset).await?;
        Ok(scrub.accepts(&batch).then(|| batch.to_vec()))
    }

    fn has_absent_replica(&self, log: LogId) -> bool {
        let is_absent = |id: &i32| !self.core.partitions.volumes.is_working(*id);
        self.core.catalog.read().assignment(log).is_some_and(|it| it.replicas.iter().any(is_absent))
    }
}
