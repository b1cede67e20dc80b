//! Deletes the records that a client names. No policy is asked, and nothing can bring them back.
//!
//! Unlike retention, this may leave a log's start inside a segment, or inside a batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::{Core, Lifecycle, Topics};
use crate::catalog::Record;
use crate::partition::{Partition, Replica, Topic};
use crate::record::Offset;
use crate::wire::{ApiError, ErrorCode};

/// An active segment of this size is closed as soon as all of it is deleted. A smaller one waits
/// for the retention pass, since Kafka Streams deletes what it has read over and over.
const ROLL_BYTES_MIN: u64 = 1 << 20;

/// Of one partition's records below an offset, which it has reached.
#[derive(Clone)]
pub(crate) struct Deletion {
    pub partition: Arc<Partition>,
    below: Offset,
}

impl Deletion {
    /// `None` stands for the high watermark.
    pub fn new(
        topic: &Topic,
        partition: &Arc<Partition>,
        below: Option<Offset>,
    ) -> Result<Self, ApiError> {
        if topic.config.compact && !topic.config.compaction.with_delete {
            let message = "the topic's cleanup.policy has compact and not delete";
            return Err(ApiError::new(ErrorCode::POLICY_VIOLATION, message));
        }
        let high_watermark = partition.high_watermark();
        let below = below.unwrap_or(high_watermark);
        if !(0..=high_watermark).contains(&below) {
            let message = format!("the high watermark is {high_watermark}");
            return Err(ApiError::new(ErrorCode::OFFSET_OUT_OF_RANGE, message));
        }
        Ok(Self { partition: partition.clone(), below })
    }

    /// Those that a power cut could leave ending below the new start. Only a relaxed topic has any.
    fn unsynced_replicas(&self) -> Vec<Replica> {
        let crew = self.partition.crew();
        crew.replicas.iter().filter(|it| it.log.protected() < self.below).cloned().collect()
    }

    fn check_recordable(&self) -> Result<(), ApiError> {
        // An unclean election may be about to give out these offsets again.
        if let Some(reason) = self.partition.closed() {
            return Err(reason.clone());
        }
        self.unsynced_replicas().first().map_or(Ok(()), |replica| {
            let message = format!("volume {} has not synced the log; try again", replica.volume.id);
            Err(ApiError::new(ErrorCode::KAFKA_STORAGE_ERROR, message))
        })
    }
}

impl Topics {
    /// An outcome for each, in order. They share one commit.
    pub async fn delete_records(&self, deletions: Vec<Deletion>) -> Vec<Result<(), ApiError>> {
        if let Err(refusal) = self.lifecycle.core.gate.check() {
            return vec![Err(refusal); deletions.len()];
        }
        // In a task, since a caller that gave up half-way would leave partitions behind the catalog.
        let (lifecycle, count) = (self.lifecycle.clone(), deletions.len());
        let deleting = async move { lifecycle.delete_records(&deletions).await };
        let outcomes = self.lifecycle.core.tasks.finish(deleting).await;
        outcomes.unwrap_or_else(|| vec![Err(Core::stopping()); count])
    }
}

impl Lifecycle {
    /// Takes no turn among those who move starts: its records mean the same in any order with theirs.
    async fn delete_records(&self, deletions: &[Deletion]) -> Vec<Result<(), ApiError>> {
        let unsynced = deletions.iter().flat_map(Deletion::unsynced_replicas);
        let volumes = BTreeMap::from_iter(unsynced.map(|it| (it.volume.id, it.volume)));
        join_all(volumes.values().map(|volume| volume.checkpoint())).await;

        let checks = Vec::from_iter(deletions.iter().map(Deletion::check_recordable));
        let sound = deletions.iter().zip(&checks).filter(|(_, check)| check.is_ok());
        let sound = Vec::from_iter(sound.map(|(deletion, _)| deletion));
        let outcome = self.move_starts(&sound).await;
        let partitions = Vec::from_iter(sound.iter().map(|it| &it.partition));
        self.close_deleted_segments(&partitions, ROLL_BYTES_MIN).await;
        self.remove_deleted_of(&partitions).await;
        checks.into_iter().map(|check| check.and(outcome.clone())).collect()
    }

    async fn move_starts(&self, deletions: &[&Deletion]) -> Result<(), ApiError> {
        let core = &self.core;
        let (mut logs, mut records) = (Vec::new(), Vec::new());
        for &&Deletion { ref partition, below } in deletions {
            let log = partition.id;
            // A grace ends too, so that undelete does not bring back what was deleted on purpose.
            if below > core.kept_start(partition).min(partition.log_start()) {
                tracing::debug!(?log, below, "deleting records on request");
                records.push(Record::LogStart { log, offset: below });
                records.push(Record::GraceEnded { log, below });
                logs.push(log);
            }
        }
        if !logs.is_empty() {
            core.catalog.commit(records).await?;
            core.follow_log_starts(logs).await;
            self.sweep_wanted.notify_one();
        }
        Ok(())
    }
}
