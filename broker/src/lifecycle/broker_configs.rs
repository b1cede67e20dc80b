//! Alters the broker's configs, and with them those of every topic that leaves a config unset.

use super::{Core, Lifecycle, Topics};
use crate::catalog::Record;
use crate::config::{Overrides, TopicDefaults};
use crate::disk;
use crate::wire::{ApiError, ErrorCode};

impl Topics {
    /// Gives a broker, or with `None` the default of them all, the configs that `change` makes of
    /// its present ones.
    pub async fn reconfigure_broker(
        &self,
        broker: Option<i32>,
        validate_only: bool,
        change: impl FnOnce(&Overrides) -> Result<Overrides, ApiError>,
    ) -> Result<(), ApiError> {
        let changing = self.begin_change().await?;
        let (lifecycle, core) = (self.lifecycle.clone(), self.lifecycle.core.clone());
        // Kafka has INVALID_CONFIG only for topics.
        let refusal = |message| ApiError::new(ErrorCode::INVALID_REQUEST, message);
        let present = core.catalog.read().altered.clone();
        let altered = present.with(broker, change(&present.of(broker))?).map_err(refusal)?;
        let live = core.settings.live(&altered);
        let defaults = live.topic_defaults.clone();
        disk::run(move || lifecycle.check_topics_under(&defaults)).await.map_err(refusal)?;
        if validate_only {
            return Ok(());
        }
        self.finish(changing, async move {
            let configs = altered.of(broker);
            core.catalog.commit(vec![Record::BrokerConfigs(altered)]).await?;
            tracing::info!(broker, ?configs, "broker reconfigured");
            disk::run(move || {
                core.partitions.follow(live);
                // A config may now allow an election.
                core.unsettled.notify_one();
            })
            .await;
            Ok(())
        })
        .await
    }
}

impl Lifecycle {
    /// A topic that the settings of this start have made invalid holds up no change. Blocks.
    fn check_topics_under(&self, defaults: &TopicDefaults) -> Result<(), String> {
        let Core { partitions, .. } = &*self.core;
        let present = &partitions.live().topic_defaults;
        if present == defaults {
            return Ok(());
        }
        defaults.check().or_else(|problem| present.check().map_or(Ok(()), |()| Err(problem)))?;
        for topic in partitions.topics() {
            let (overrides, is_tiered) = (&topic.entry.overrides, topic.entry.tiered_by_default);
            let validate =
                |it: &TopicDefaults| it.validate(overrides, is_tiered, Some(&topic.config));
            let config = validate(defaults).or_else(|problem| match validate(present) {
                Ok(_) => Err(problem),
                Err(_) => Ok(defaults.resolve(overrides, is_tiered)),
            });
            let checked = config.and_then(|config| self.check_compaction(&topic, &config));
            checked.map_err(|problem| format!("in topic {}, {problem}", topic.entry.name))?;
        }
        Ok(())
    }
}
