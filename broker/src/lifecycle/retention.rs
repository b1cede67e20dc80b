//! The retention pass: moves each log's start to where the policy says, then frees what is below.

use std::sync::Arc;

use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::disk::{self, Result};
use crate::partition::{Partition, Topic};
use crate::record::Offset;

struct Cut {
    topic: Arc<Topic>,
    partition: Arc<Partition>,
    below: Offset,
    reason: String,
}

impl Lifecycle {
    pub async fn retention_pass(&self) -> Result<()> {
        let core = self.core.clone();
        let (deletions, shown) = disk::run(move || {
            let (facts, shown) = core.log_facts(|_| true);
            (core.policies.retention(&facts), shown)
        })
        .await;
        let cuts = deletions.into_iter().filter_map(|deletion| {
            let (topic, partition) = shown.find(&deletion.topic, deletion.partition)?;
            let (below, reason) = (deletion.below, deletion.reason);
            Some(Cut { topic: topic.clone(), partition: partition.clone(), below, reason })
        });
        self.cut(cuts.collect()).await?;

        let core = self.core.clone();
        disk::run(move || {
            let expiration = core.settings.producer_id_expiration.as_millis() as i64;
            let silent_since = core.clock.now().saturating_sub(expiration);
            for partition in core.partitions.topics().iter().flat_map(|topic| topic.online()) {
                partition.expire_producers(silent_since);
                // For every partition: an earlier run may have stopped just before this.
                partition.remove_local(partition.log_start())?;
                partition.reads.forget(core.first_base_offset(partition), core.clock.now());
            }
            Ok(())
        })
        .await
    }

    async fn cut(&self, mut cuts: Vec<Cut>) -> Result<()> {
        if cuts.is_empty() {
            return Ok(());
        }
        for Cut { partition, below, .. } in &cuts {
            let active = partition.leader().log.active();
            if active.base_offset < *below {
                partition.roll(active.base_offset);
            }
        }
        // Producer state and the end offset must outlive the batches that they came from.
        self.checkpoint().await?;
        // Whoever raised a topic's retention while we waited meant to keep this data.
        cuts.retain(|cut| self.core.partitions.is_current(&cut.topic));
        let records =
            cuts.iter().map(|cut| Record::LogStart { log: cut.partition.id, offset: cut.below });
        self.core.catalog.commit(records.collect()).await?;
        for Cut { topic, partition, below, reason } in cuts {
            tracing::info!(
                topic = topic.entry.name,
                partition = partition.id.partition,
                first_offset = partition.log_start(),
                last_offset = below - 1,
                reason,
                "records deleted by retention"
            );
            partition.advance_log_start(below);
        }
        self.sweep_wanted.notify_one();
        Ok(())
    }
}

impl Core {
    /// Of the oldest segment that is left, on the disk or in the tier.
    fn first_base_offset(&self, partition: &Partition) -> Offset {
        let local = partition.leader().log.start_offset();
        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote.first();
        remote.map_or(local, |first| first.object.base_offset.min(local))
    }
}
