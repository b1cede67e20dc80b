//! The retention pass: moves each log's start to where the policy says, then frees what is below.

use std::collections::HashSet;

use super::Lifecycle;
use super::facts::Shown;
use crate::catalog::Record;
use crate::clock::UnixMillis;
use crate::disk::Result;
use crate::partition::Partition;
use crate::policy::{Cut, Ruling};

impl Lifecycle {
    pub async fn retention_pass(&self) -> Result<()> {
        let _moving = self.moving_starts.lock().await;
        let handovers = self.handovers.clone();
        let (ruling, shown) = self
            .blocking(move |core| {
                let (facts, shown) = core.log_facts(|_| true);
                let ruling = core.policies.retention(facts);
                handovers.lock().look(core);
                (ruling, shown)
            })
            .await;
        self.carry_out(ruling, shown).await?;

        self.blocking(|core| {
            let expiration = core.partitions.live().producer_id_expiration.as_millis() as i64;
            let silent_since = core.clock.now().saturating_sub(expiration);
            for partition in core.partitions.topics().iter().flat_map(|topic| topic.online()) {
                partition.expire_producers(silent_since);
            }
        })
        .await;
        let topics = self.core.partitions.topics();
        let partitions = Vec::from_iter(topics.iter().flat_map(|topic| topic.online()));
        self.close_deleted_segments(&partitions, 1).await;
        self.remove_deleted_of(&partitions).await;
        Ok(())
    }

    /// Returns once no verdict that was reached before this call can be carried out any more.
    pub async fn await_retention(&self) {
        drop(self.moving_starts.lock().await);
    }

    async fn carry_out(&self, mut ruling: Ruling, shown: Shown) -> Result<()> {
        let core = &self.core;
        let mut cuts = Vec::from_iter(ruling.cuts().filter_map(|cut| {
            let (topic, partition) = shown.find(&cut.topic, cut.partition)?;
            Some((cut, topic, partition))
        }));
        for (cut, _, partition) in &cuts {
            let active = partition.leader().log.active();
            if active.base_offset < cut.below {
                partition.roll(active.base_offset);
            }
        }
        if !cuts.is_empty() {
            // Producer state and the end offset must outlive the batches that they came from.
            self.checkpoint().await;
        }
        // Whoever changed a topic or a policy while we waited may have meant to keep this data.
        let stands = core.policies.stands_by(&ruling);
        cuts.retain(|(_, topic, partition)| {
            let is_checkpointed =
                partition.crew().replicas.iter().all(|it| it.volume.fuse.is_intact());
            stands && is_checkpointed && core.partitions.is_current(topic)
        });
        let topics = HashSet::<&str>::from_iter(cuts.iter().map(|(cut, ..)| &*cut.topic));
        ruling.withdraw(|topic| !topics.contains(topic));
        self.blocking(move |core| core.policies.record(ruling)).await;
        // That took a sync. A change of policy waits for this pass, but one of a topic does not.
        cuts.retain(|(_, topic, it)| core.partitions.is_current(topic) && it.closed().is_none());
        if cuts.is_empty() {
            return Ok(());
        }

        let grace = core.settings.retention_grace.as_millis().try_into().unwrap_or(UnixMillis::MAX);
        let until = core.clock.now().saturating_add(grace);
        let has_grace = |cut: &Cut, partition: &Partition| {
            grace > 0 && (cut.is_custom || self.handovers.lock().includes(partition.id.topic))
        };
        let records = cuts.iter().map(|(cut, _, partition)| match has_grace(cut, partition) {
            true => Record::GraceBegun { log: partition.id, below: cut.below, until },
            false => Record::LogStart { log: partition.id, offset: cut.below },
        });
        core.catalog.commit(records.collect()).await?;
        for (cut, _, partition) in &cuts {
            let has_grace = has_grace(cut, partition);
            tracing::info!(
                topic = cut.topic,
                partition = cut.partition,
                first_offset = partition.log_start(),
                last_offset = cut.below - 1,
                reason = cut.reason,
                has_grace,
                "records deleted by retention"
            );
            if has_grace {
                self.grace_begun.notify_one();
            }
        }
        core.follow_log_starts(cuts.iter().map(|(.., partition)| partition.id).collect()).await;
        self.sweep_wanted.notify_one();
        Ok(())
    }
}
