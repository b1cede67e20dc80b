//! The group coordinator's settings.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::settings::{LONGEST, millis, size};
use super::values::Values;
use super::{ConfigError, Kind};

#[derive(Clone, Debug)]
pub(crate) struct GroupSettings {
    pub initial_rebalance_delay: Duration,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    pub max_size: usize,
    pub consumer: ConsumerGroupSettings,
    pub offset_metadata_max_bytes: usize,
    pub offsets_retention: Duration,
    pub offsets_check_interval: Duration,
}

/// For groups under the consumer protocol (KIP-848).
#[derive(Clone, Debug)]
pub(crate) struct ConsumerGroupSettings {
    pub session_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub max_size: usize,
    /// At least one. The first is the default.
    pub assignors: Vec<Assignor>,
    /// Whether a classic group that has members may become a consumer group, and the reverse.
    pub may_upgrade: bool,
    pub may_downgrade: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Assignor {
    Uniform,
    Range,
}

impl Assignor {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Uniform, Self::Range].into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

impl GroupSettings {
    pub(super) fn new(given: &Values) -> Result<Self, ConfigError> {
        let (lesser, greater) = ("group.min.session.timeout.ms", "group.max.session.timeout.ms");
        if millis(given, lesser) > millis(given, greater) {
            return Err(out_of_order(given, lesser, "above", greater));
        }
        Ok(Self {
            initial_rebalance_delay: millis(given, "group.initial.rebalance.delay.ms"),
            min_session_timeout: millis(given, lesser),
            max_session_timeout: millis(given, greater),
            max_size: size(given, "group.max.size"),
            consumer: ConsumerGroupSettings::new(given)?,
            offset_metadata_max_bytes: size(given, "offset.metadata.max.bytes"),
            offsets_retention: Duration::from_mins(given.typed("offsets.retention.minutes"))
                .min(LONGEST),
            offsets_check_interval: millis(given, "offsets.retention.check.interval.ms"),
        })
    }
}

impl ConsumerGroupSettings {
    fn new(given: &Values) -> Result<Self, ConfigError> {
        let interval = "group.consumer.heartbeat.interval.ms";
        let timeout = "group.consumer.session.timeout.ms";
        if millis(given, interval) >= millis(given, timeout) {
            return Err(out_of_order(given, interval, "not below", timeout));
        }
        let assignors: String = given.typed("group.consumer.assignors");
        if assignors.is_empty() {
            let problem = "group.consumer.assignors is empty; name uniform, range or both";
            return Err(ConfigError(problem.into()));
        }
        let migration: String = given.typed("group.consumer.migration.policy");
        Ok(Self {
            session_timeout: millis(given, timeout),
            heartbeat_interval: millis(given, interval),
            max_size: size(given, "group.consumer.max.size"),
            assignors: Kind::items(&assignors).filter_map(Assignor::named).collect(),
            may_upgrade: matches!(&*migration, "bidirectional" | "upgrade"),
            may_downgrade: matches!(&*migration, "bidirectional" | "downgrade"),
        })
    }
}

fn out_of_order(given: &Values, lesser: &str, fault: &str, greater: &str) -> ConfigError {
    let (low, high): (u64, u64) = (given.typed(lesser), given.typed(greater));
    ConfigError(format!(
        "{lesser} ({low}) is {fault} {greater} ({high}); lower the one or raise the other"
    ))
}

#[cfg(test)]
impl Default for GroupSettings {
    fn default() -> Self {
        Self::new(&Values::default()).unwrap()
    }
}
