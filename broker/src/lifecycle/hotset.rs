//! The hotset pass: rolls, uploads and evicts what the policy says.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::disk::{self, Result};
use crate::partition::{Partition, Topic};
use crate::record::Offset;

impl Lifecycle {
    pub async fn hotset_pass(self: &Arc<Self>) -> Result<()> {
        self.drop_disabled_tiers().await?;
        self.roll_aged_segments().await?;
        let lifecycle = self.clone();
        disk::run(move || {
            let core = &lifecycle.core;
            let (facts, shown) = core.log_facts(|topic| topic.config.tiered);
            let store_checked = lifecycle.store_checked.load(Acquire);
            for action in core.policies.hotset(&facts) {
                let Some((topic, partition)) = shown.find(&action.topic, action.partition) else {
                    continue;
                };
                if action.roll {
                    partition.roll(partition.leader().log.active().base_offset);
                }
                if let Some(below) = action.upload_below.filter(|_| store_checked) {
                    lifecycle.upload_below(partition, below);
                }
                if let Some(below) = action.evict_below.filter(|_| store_checked) {
                    core.evict(topic, partition, below, &action.reason)?;
                }
            }
            Ok(())
        })
        .await
    }

    /// Erases the remote data of topics that stopped tiering and asked for that.
    async fn drop_disabled_tiers(&self) -> Result<()> {
        let Core { catalog, partitions, .. } = &*self.core;
        for topic in partitions.topics() {
            if topic.config.tiered || !topic.config.delete_on_disable {
                continue;
            }
            for partition in topic.online() {
                let (log, offset) = (partition.id, partition.local_start());
                if !catalog.read().extent(log).remote.is_empty() && partitions.is_current(&topic) {
                    catalog
                        .commit(vec![Record::LogStart { log, offset }, Record::TierDropped { log }])
                        .await?;
                    partition.advance_log_start(offset);
                    self.sweep_wanted.notify_one();
                }
            }
        }
        Ok(())
    }
}

impl Core {
    /// Blocks.
    fn evict(
        &self,
        topic: &Topic,
        partition: &Partition,
        below: Offset,
        reason: &str,
    ) -> Result<()> {
        // The answer was checked against the facts. The catalog has the last word.
        let below = below.min(self.catalog.read().extent(partition.id).floor());
        for segment in partition.remove_local(below)? {
            self.metrics.evictions.inc();
            tracing::info!(
                topic = topic.entry.name,
                partition = partition.id.partition,
                first_offset = segment.base_offset,
                last_offset = segment.end_offset - 1,
                bytes = segment.size,
                reason,
                "segment evicted"
            );
        }
        Ok(())
    }
}
