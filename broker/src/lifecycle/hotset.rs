//! The hotset pass: rolls, uploads and evicts what the policy says.
//!
//! Whatever needs the store is an errand for a task of the partition's own, so that a slow store
//! never holds up a pass.

use std::sync::Arc;

use ottla_policy_sdk::HotsetAction;

use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::config::TopicConfig;
use crate::disk;
use crate::partition::{Partition, Topic};

impl Lifecycle {
    /// Returns what the policies want, which errands then see to.
    pub async fn hotset_pass(self: &Arc<Self>) -> disk::Result<Vec<HotsetAction>> {
        self.drop_disabled_tiers().await?;
        let (actions, shown) = self
            .blocking(|core| {
                let (facts, shown) = core.log_facts(|topic| topic.config.tiered);
                (core.policies.hotset(facts), shown)
            })
            .await;
        // No errand begins between `check_compaction` and the change that it allows.
        let _changing = self.changing.lock().await;
        // Errands under way learn of a change of mind, even from an answer that omits them.
        let mut errands = self.errands.lock();
        errands.values_mut().for_each(|it| (it.evict_below, it.upload_below) = (None, None));
        for action in &actions {
            let Some((_, partition)) = shown.find(&action.topic, action.partition) else {
                continue;
            };
            if action.roll {
                partition.roll(partition.leader().log.active().base_offset);
            }
            if self.core.tenure.is_held() && errands.insert(partition.id, action.clone()).is_none()
            {
                self.core.tasks.spawn(self.clone().run_errands(partition.clone()));
            }
        }
        Ok(actions)
    }

    /// Whether `topic` may go on to `config`. An upload that is under way counts as in the tier.
    pub(super) fn check_compaction(
        &self,
        topic: &Topic,
        config: &TopicConfig,
    ) -> Result<(), String> {
        if topic.config.compact || !config.compact {
            return Ok(());
        }
        // In this order, since an errand ends only after its upload is recorded.
        let has_errand = self.errands.lock().keys().any(|log| log.topic == topic.entry.id);
        let has_errand = has_errand || topic.online().any(|it| it.tiering.try_lock().is_err());
        let has_tier_data = has_errand || self.core.catalog.read().has_in_tier(&topic.entry);
        Ok(config.check_compaction(has_tier_data)?)
    }

    /// Ends when nothing is left or something fails. The next pass asks again.
    async fn run_errands(self: Arc<Self>, partition: Arc<Partition>) {
        let may_go_on = || partition.closed().is_none() && self.core.tenure.is_held();
        while may_go_on() && self.run_errand(&partition).await {}
        self.errands.lock().remove(&partition.id);
        self.errand_ended.notify_waiters();
    }

    /// Evicts or uploads one segment, and says whether it did.
    async fn run_errand(&self, partition: &Arc<Partition>) -> bool {
        let _slot = self.errand_slots.acquire().await;
        let action = self.errands.lock().get(&partition.id).cloned();
        let topic = self.core.partitions.topic_by_id(partition.id.topic).ok();
        let Some((action, topic)) = action.zip(topic.filter(|topic| topic.config.tiered)) else {
            return false;
        };
        let HotsetAction { evict_below, upload_below, reason, .. } = action;
        if self.evict_next(&topic, partition, evict_below.unwrap_or(0), &reason).await {
            return true;
        }
        // Otherwise a round of the backup is seeing to it, and may be waiting for this slot.
        let Ok(_tiering) = partition.tiering.try_lock() else { return false };
        let floor = self.core.catalog.read().extent(partition.id).floor();
        self.upload(&topic, partition, floor, upload_below.unwrap_or(0)).await
    }

    /// Erases the remote data of topics that stopped tiering and asked for that.
    async fn drop_disabled_tiers(&self) -> disk::Result<()> {
        let Core { catalog, partitions, .. } = &*self.core;
        let _moving = self.moving_starts.lock().await;
        for topic in partitions.topics() {
            if topic.config.tiered || !topic.config.delete_on_disable {
                continue;
            }
            // An errand from before the change could still evict.
            for partition in topic.online().filter(|it| !self.errands.lock().contains_key(&it.id)) {
                let on_all = partition.crew().replicas.iter().map(|it| it.log.start_offset()).max();
                let offset = self.core.kept_local_start(partition).max(on_all.unwrap_or(0));
                let log = partition.id;
                let stands = partitions.is_current(&topic) && partition.closed().is_none();
                if !catalog.read().extent(log).remote.is_empty() && stands {
                    let records = vec![
                        Record::LogStart { log, offset },
                        Record::GraceEnded { log, below: offset },
                        Record::TierDropped { log },
                    ];
                    catalog.commit(records).await?;
                    self.core.follow_log_starts(vec![log]).await;
                    self.sweep_wanted.notify_one();
                }
            }
        }
        Ok(())
    }
}
