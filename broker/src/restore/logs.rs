//! Puts on the volumes what a log needs there: its copies, and markers that abort what was open.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::plan::{LogPlan, Plan};
use super::{Restore, RestoreError};
use crate::backup::SegmentCopy;
use crate::catalog;
use crate::config::TopicConfig;
use crate::disk::{self, StorageError};
use crate::log::{Files, History, Outline, Rebuild, Rebuilt};
use crate::metrics::Metrics;
use crate::record::{Batch, Limit};
use crate::tier::{Reader, RemoteSegment};
use crate::txn::{self, Producer};

/// Their downloads overlap, and the file system gathers their syncs.
const LOGS_AT_ONCE: usize = 16;

struct Job<'a> {
    restore: &'a Restore,
    files: &'a Arc<Files>,
    reader: &'a Arc<Reader>,
    topic: &'a catalog::Topic,
    config: Arc<TopicConfig>,
    log: &'a mut LogPlan,
}

impl Restore {
    /// In the order of the plan, which is told of any log that has to begin anew.
    pub(super) async fn rebuild_logs(&self, plan: &mut Plan) -> Result<Vec<Rebuilt>, RestoreError> {
        let files = &Files::new(self.surroundings.disk.clone(), self.surroundings.open_files_max);
        let metrics = Metrics::default();
        let reader = &Reader::new(self.store.clone(), self.settings.tier.cache_bytes, metrics);
        let defaults = self.settings.live(&plan.manifest.altered).topic_defaults;
        let mut jobs = Vec::new();
        for planned in &mut plan.topics {
            let topic = &*planned.entry;
            let config = Arc::new(defaults.resolve(&topic.overrides, topic.tiered_by_default));
            for log in &mut planned.logs {
                let config = config.clone();
                jobs.push(Job { restore: self, files, reader, topic, config, log }.run());
            }
        }
        stream::iter(jobs).buffered(LOGS_AT_ONCE).try_collect().await
    }
}

impl Job<'_> {
    async fn run(self) -> Result<Rebuilt, RestoreError> {
        let accepts_loss = self.restore.settings.tier.accept_missing_objects;
        let rebuild = match self.download().await {
            Err(RestoreError::Lost { object, .. }) if accepts_loss => {
                // Recovery removes the files that it has come to so far.
                let empty = LogPlan::empty(self.log.id, self.log.end);
                *self.log = LogPlan { lost_object: Some(object), ..empty };
                self.download().await?
            }
            outcome => outcome?,
        };
        let now = self.restore.surroundings.clock.now();
        let history = self.log.point.as_ref().map(|it| it.history.clone()).unwrap_or_default();
        let (markers, epoch) = (self.aborts(&history), self.assignment().leader_epoch);
        Ok(disk::run(move || rebuild.finish(history, markers, epoch, now)).await?)
    }

    async fn download(&self) -> Result<Rebuild, RestoreError> {
        let (log, copies) = (&self.log, self.log.copies());
        let what = || format!("{}-{}", self.topic.name, log.id.partition);
        let is_replica = |id| self.assignment().replicas.contains(&id);
        let volumes = self.restore.volumes.iter().filter(|it| is_replica(it.id));
        let mut rebuild = Rebuild::new(
            self.files,
            (log.id, &self.topic.name),
            volumes.map(|it| it.path.as_path()),
            copies.first().map_or(log.end, |first| first.segment.object.base_offset),
            self.config.index_interval_bytes,
        );
        for &SegmentCopy { segment, rewrite } in copies {
            let RemoteSegment { object, end_offset, first_write, last_write, .. } = segment;
            let outline = Outline { end_offset, first_write, last_write, rewrite };
            let all = Limit { end_offset, bytes: usize::MAX, at_least_one: true };
            let lost = || RestoreError::Lost { what: what(), object };
            while rebuild.end_offset() < end_offset {
                let batches =
                    self.reader.download_batches(&segment, rebuild.end_offset(), all).await;
                let batches = batches.map_err(|it| RestoreError::tier(&self.restore.store, it))?;
                let batches = batches.ok_or_else(lost)?;
                let copying = disk::run(move || rebuild.copy(outline, &batches).map(|()| rebuild));
                rebuild = copying.await.map_err(|error| match error {
                    StorageError::Damaged { .. } => lost(),
                    other => other.into(),
                })?;
            }
        }
        Ok(rebuild)
    }

    /// In the producer's next epoch, which fences it if it has outlived the broker.
    fn aborts(&self, history: &History) -> Vec<Batch> {
        let producers = history.producer_states(..).into_iter();
        let markers = producers.filter(|it| it.transaction_start.is_some()).map(|it| {
            let producer = Producer { id: it.id, epoch: it.epoch.saturating_add(1) };
            let mut batch =
                txn::marker(producer, false).batch(self.restore.surroundings.clock.now());
            if self.config.log_append_time {
                batch.set_log_append_time();
            }
            batch
        });
        markers.collect()
    }

    fn assignment(&self) -> &catalog::Assignment {
        &self.topic.partitions[self.log.id.partition as usize]
    }
}
