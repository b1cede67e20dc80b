//! Checks every batch on the volumes, and mends a bad one from another replica or from the tier.
//! If none has it, the partition goes offline.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::Cluster;
use super::rescue::verdict;
use super::second_copy::Lack;
use super::throttle::{Account, Limit};
use crate::disk::{self, Pace, StorageError};
use crate::log::{Log, Scrub, Segment, Volume};
use crate::partition::{Partition, Replica};

const STEP_BYTES: u64 = 1 << 20;
/// What opening and seeking count for in the background. Thousands of small segments would else
/// be read at hundreds a second.
const SEGMENT_BYTES_MIN: u64 = 512 << 10;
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

    pub(super) async fn scrub_leader(&self, partition: &Partition) {
        let (Replica { volume, log, .. }, mut report) =
            (partition.leader(), ScrubReport::default());
        let rate = Some(self.core.settings.replication.catch_up_bytes_per_second);
        for segment in log.segments_from(0) {
            _ = self.scrub_segment(&volume, &log, segment, rate, &mut report).await;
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
                let size = segment.summary().size;
                // An error is the volume's failure, which has been reported.
                _ = self.scrub_segment(&volume, &log, segment, rate, &mut report).await;
                if (1..SEGMENT_BYTES_MIN).contains(&size) {
                    self.pace_scrub(SEGMENT_BYTES_MIN - size, rate).await;
                }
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
        let (metrics, mut object) = (&self.core.metrics, None);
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
            self.pace_scrub(bytes, rate).await;

            let Err(error) = outcome else { continue };
            if log.is_deleted() || log.is_condemned() || !log.holds(&segment) || error.is_shortage()
            {
                segment.is_damaged.store(false, Relaxed);
                return Ok(());
            }
            let is_first_try = mended_at.replace(scrub.offset) != Some(scrub.offset);
            let batch = match self.good_batch(volume.id, log.id, &scrub, &mut object).await {
                Ok(batch) if is_first_try => batch,
                outcome => {
                    let lack = outcome.err().unwrap_or(Lack::NoCopy);
                    // A store that is down is asked again when the next read meets the damage.
                    segment.is_damaged.store(!matches!(lack, Lack::Unreadable(_)), Relaxed);
                    let error = self.give_up(volume, log, (&segment, scrub), lack, error).await;
                    metrics.unrepaired_segments.inc();
                    report
                        .damaged
                        .extend((report.damaged.len() < DAMAGE_LISTED_MAX).then_some(error));
                    return Ok(());
                }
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
        Ok(())
    }

    async fn pace_scrub(&self, bytes: u64, rate: Option<u64>) {
        let limit = |bytes_per_second| Limit { account: Account::Scrub, bytes_per_second };
        self.throttles.pay(bytes, || Vec::from_iter(rate.map(limit))).await;
    }

    /// Takes the partition offline if it is sure to have lost records, and returns what to report.
    async fn give_up(
        &self,
        volume: &Volume,
        log: &Arc<Log>,
        (segment, scrub): (&Arc<Segment>, Scrub),
        lack: Lack,
        error: StorageError,
    ) -> String {
        let (partitions, id, reading) = (&self.core.partitions, log.id, log.clone());
        let holes = volume.fuse.run(Pace::Open, move || scrub.holes(&reading)).await;
        let (holes, served) = (holes.unwrap_or_default(), partitions.get(id));
        if holes.is_empty() {
            // A read error may pass, and must not keep the segment from the tier until the next scrub.
            segment.is_damaged.store(false, Relaxed);
        }
        let led = served.filter(|(_, partition)| Arc::ptr_eq(&partition.leader().log, log));
        let verdict =
            led.as_ref().and_then(|(topic, _)| verdict(&topic.entry.name, id.partition, &holes));
        let Some(((topic, partition), error)) = led.zip(verdict) else {
            tracing::error!(%error, "cannot repair this: {lack}");
            return error.to_string();
        };
        // Until compaction has given every replica its new segment, none is like this one.
        let _no_compaction = partition.copying.read().await;
        let is_in_use = log.holds(segment) && segment.summary().end_offset > partition.log_start();
        let (topic, partition) = (&topic.entry.name, id.partition);
        if matches!(lack, Lack::NoCopy) && is_in_use {
            tracing::error!(topic, partition, %error, "this partition is offline");
            partitions.volumes.all_working().iter().for_each(|it| it.condemn(id, &error));
            self.core.unsettled.notify_one();
        } else {
            tracing::error!(topic, partition, %error, "cannot repair this for now: {lack}");
        }
        error.to_string()
    }
}
