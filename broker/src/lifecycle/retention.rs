//! The retention pass: moves each log's start to where the policy says, then frees what is below.

use std::sync::Arc;

use super::Lifecycle;
use crate::catalog::Record;
use crate::clock::UnixMillis;
use crate::disk::Result;
use crate::partition::{Partition, Topic};
use crate::record::Offset;

struct Cut {
    topic: Arc<Topic>,
    partition: Arc<Partition>,
    below: Offset,
    reason: String,
    has_grace: bool,
}

impl Cut {
    fn record(&self, until: UnixMillis) -> Record {
        let (log, below) = (self.partition.id, self.below);
        if self.has_grace {
            Record::GraceBegun { log, below, until }
        } else {
            Record::LogStart { log, offset: below }
        }
    }
}

impl Lifecycle {
    pub async fn retention_pass(&self) -> Result<()> {
        let _moving = self.moving_starts.lock().await;
        let (deletions, shown) = self
            .blocking(|core| {
                let (facts, shown) = core.log_facts(|_| true);
                (core.policies.retention(&facts), shown)
            })
            .await;
        let cuts = deletions.into_iter().filter_map(|deletion| {
            let (topic, partition) = shown.find(&deletion.topic, deletion.partition)?;
            let (below, reason) = (deletion.below, deletion.reason);
            let has_grace = deletion.is_custom && !self.core.settings.retention_grace.is_zero();
            Some(Cut {
                topic: topic.clone(),
                partition: partition.clone(),
                below,
                reason,
                has_grace,
            })
        });
        self.cut(cuts.collect()).await?;

        self.blocking(|core| {
            let expiration = core.settings.producer_id_expiration.as_millis() as i64;
            let silent_since = core.clock.now().saturating_sub(expiration);
            for partition in core.partitions.topics().iter().flat_map(|topic| topic.online()) {
                partition.expire_producers(silent_since);
            }
            core.remove_deleted()
        })
        .await
    }

    /// Returns once no verdict that was reached before this call can be carried out any more.
    #[cfg_attr(not(test), expect(dead_code, reason = "the admin API does not call it yet"))]
    pub async fn await_retention(&self) {
        drop(self.moving_starts.lock().await);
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
        let grace = self.core.settings.retention_grace.as_millis().try_into();
        let until = self.core.clock.now().saturating_add(grace.unwrap_or(UnixMillis::MAX));
        self.core.catalog.commit(cuts.iter().map(|cut| cut.record(until)).collect()).await?;
        for Cut { topic, partition, below, reason, has_grace } in cuts {
            tracing::info!(
                topic = topic.entry.name,
                partition = partition.id.partition,
                first_offset = partition.log_start(),
                last_offset = below - 1,
                reason,
                has_grace,
                "records deleted by retention"
            );
            partition.set_log_start(below);
            if has_grace {
                self.grace_begun.notify_one();
            }
        }
        self.sweep_wanted.notify_one();
        Ok(())
    }
}
