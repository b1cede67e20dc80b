//! The settings that clients may alter while the broker runs, as typed values.

use std::sync::Arc;
use std::time::Duration;

use super::settings::{millis, size};
use super::{Altered, LostOffsets, Settings, TopicDefaults};

#[derive(Clone, Debug)]
pub(crate) struct LiveSettings {
    pub topic_defaults: TopicDefaults,
    pub cleaner: CleanerSettings,
    pub producer_id_expiration: Duration,
    pub tier_fetch_max_wait: Duration,
    /// No client can alter this one.
    pub lost_offsets: LostOffsets,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CleanerSettings {
    pub is_enabled: bool,
    pub backoff: Duration,
    pub key_bytes: usize,
}

impl Settings {
    pub fn live(&self, altered: &Altered) -> LiveSettings {
        let values = Arc::new(altered.in_force(&self.given));
        LiveSettings {
            cleaner: CleanerSettings {
                is_enabled: values.typed("log.cleaner.enable"),
                backoff: millis(&values, "log.cleaner.backoff.ms"),
                key_bytes: size(&values, "log.cleaner.dedupe.buffer.size"),
            },
            producer_id_expiration: millis(&values, "producer.id.expiration.ms"),
            tier_fetch_max_wait: millis(&values, "remote.fetch.max.wait.ms"),
            lost_offsets: self.lost_offsets.clone(),
            topic_defaults: self.topic_defaults.with(values),
        }
    }

    /// The names of settings that were given, and that something set at run time beats.
    pub fn overruled(&self, altered: &Altered) -> Vec<&'static str> {
        let values = altered.in_force(&self.given);
        let is_beaten = |name: &&str| values.setting(name).is_some_and(|it| it.origin.is_client());
        self.given.names().filter(is_beaten).collect()
    }
}
