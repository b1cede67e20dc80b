//! A topic's configuration as the core uses it, and Kafka's rules for changing it.
//!
//! Rules are checked when a change is asked for. Of a stored topic, only that it is not both
//! compacted and in the tier.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::merged::{FOLLOW_TOTAL, Merged, exceeds};
use super::tables::setting_key;
use super::topic_keys::{TOPIC_KEYS, is_policy_parameter, topic_key};
use super::values::{Origin, Values};
use super::{Altered, ConfigError, Kind, Source};

/// Of a topic's `policy.param.*` configs together, which go with every question about it.
const POLICY_PARAMETER_BYTES_MAX: usize = 8 << 10;

const NEVER_TIERED: &str = "a compacted topic cannot be tiered; take compact out of cleanup.policy, \
                            or set remote.storage.enable=false";

/// The configs that a topic sets for itself, as they were given.
pub(crate) type Overrides = BTreeMap<String, String>;

/// What the broker's settings say about topics. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicDefaults {
    broker: Arc<Values>,
    tiers_new_topics: bool,
    tier_is_given: bool,
}

/// What the core's mechanisms need. Policies read the rest from [`TopicConfig::entries`].
#[derive(Clone, Debug)]
pub(crate) struct TopicConfig {
    pub segment_bytes: u64,
    pub segment_ms: i64,
    pub segment_jitter_ms: i64,
    pub segment_index_bytes: u64,
    pub index_interval_bytes: u64,
    pub max_message_bytes: usize,
    pub max_decompressed_record_bytes: u64,
    pub log_append_time: bool,
    pub timestamp_before_max_ms: i64,
    pub timestamp_after_max_ms: i64,
    pub compact: bool,
    pub compaction: Compaction,
    /// Whether the topic names or allows zstd, which old consumers cannot read.
    pub zstd: bool,
    pub tiered: bool,
    /// Whether it is compacted, and the tier holds a copy of it, which this broker never reads.
    pub copied: bool,
    /// Whether the tier is to keep what it has of it, and get no more.
    pub copy_disabled: bool,
    pub delete_on_disable: bool,
    pub durable: bool,
    pub min_in_sync: usize,
    pub unclean_election: bool,
    pub(super) merged: Merged,
}

/// When a topic is compacted, if it is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Compaction {
    pub dirty_ratio_min: f64,
    pub lag_min_ms: i64,
    pub lag_max_ms: i64,
    pub delete_retention_ms: i64,
    /// Whether retention applies as well.
    pub with_delete: bool,
}

impl PartialEq for TopicDefaults {
    fn eq(&self, other: &Self) -> bool {
        self.tiers_new_topics == other.tiers_new_topics && agree(&self.broker, &other.broker)
    }
}

fn agree(a: &Arc<Values>, b: &Arc<Values>) -> bool {
    Arc::ptr_eq(a, b) || TOPIC_KEYS.iter().all(|key| a.synonyms(key).eq(b.synonyms(key)))
}

impl TopicDefaults {
    pub(super) fn new(broker: Arc<Values>, tier_is_given: bool) -> Result<Self, ConfigError> {
        let wanted = broker.setting("confluent.tier.enable").map(|given| given.value == "true");
        let allowed: bool = broker.typed("remote.log.storage.system.enable");
        let tiers_new_topics = allowed && wanted.unwrap_or(tier_is_given);
        let defaults = Self { broker, tiers_new_topics, tier_is_given: allowed && tier_is_given };
        defaults.check().map(|()| defaults).map_err(ConfigError)
    }

    pub(super) fn with(&self, broker: Arc<Values>) -> Self {
        Self { broker, ..*self }
    }

    /// Those of a broker that was started with `settings`. One that is not understood is passed over.
    pub fn of_other(&self, settings: &Overrides, altered: &Altered) -> Self {
        let mut given = Values::default();
        for (name, value) in settings {
            _ = setting_key(name).map(|key| given.add(key, name, value, Origin::Flag("set")));
        }
        self.with(altered.in_force(&given).into())
    }

    /// Whether a topic without configs of its own could be created.
    pub fn check(&self) -> Result<(), String> {
        let config = self.validate(&Overrides::new(), self.tiers_new_topics, None);
        config.map(drop).map_err(|problem| format!("in the defaults for topics, {problem}"))
    }

    /// Whether a topic that is created now is tiered unless it opts out or is compacted. Each
    /// topic stores the answer, so that a later change of settings does not strand its objects.
    pub fn tiers_new_topics(&self) -> bool {
        self.tiers_new_topics
    }

    /// The configuration of a stored topic. An override that is not understood is passed over.
    pub fn resolve(&self, overrides: &Overrides, tiered_by_default: bool) -> TopicConfig {
        let (broker, overrides) = (Arc::clone(&self.broker), overrides.clone());
        let merged = Merged { broker, overrides, tiered_by_default };
        let is = |name, value| merged.winner(name).value == value;
        let is_finite = |name| merged.typed::<i64>(name) != i64::MAX;
        let compaction = Compaction {
            dirty_ratio_min: merged.typed("min.cleanable.dirty.ratio"),
            lag_min_ms: merged.typed("min.compaction.lag.ms"),
            lag_max_ms: merged.typed("max.compaction.lag.ms"),
            delete_retention_ms: merged.typed("delete.retention.ms"),
            with_delete: merged.winner("cleanup.policy").value.contains("delete"),
        };
        // Only closed segments are compacted.
        let roll_ms_max = if merged.is_compacted() { compaction.lag_max_ms } else { i64::MAX };
        TopicConfig {
            segment_bytes: merged.typed("segment.bytes"),
            segment_ms: roll_ms_max.min(merged.typed("segment.ms")),
            segment_jitter_ms: merged.typed("segment.jitter.ms"),
            segment_index_bytes: merged.typed("segment.index.bytes"),
            index_interval_bytes: merged.typed("index.interval.bytes"),
            max_message_bytes: merged.typed("max.message.bytes"),
            max_decompressed_record_bytes: merged.typed("max.decompressed.message.bytes"),
            log_append_time: is("message.timestamp.type", "LogAppendTime"),
            timestamp_before_max_ms: merged.typed("message.timestamp.before.max.ms"),
            timestamp_after_max_ms: merged.typed("message.timestamp.after.max.ms"),
            compact: merged.is_compacted(),
            compaction,
            zstd: is("compression.type", "zstd")
                || merged.winner("compression.allowed.types").value.contains("zstd"),
            tiered: merged.typed("remote.storage.enable"),
            copied: merged.is_compacted()
                && (self.tier_is_given || tiered_by_default)
                && merged.winner("remote.storage.enable").source != Source::Topic,
            copy_disabled: merged.typed("remote.log.copy.disable"),
            delete_on_disable: merged.typed("remote.log.delete.on.disable")
                && !merged.is_passed_over(),
            // Whoever bounds Kafka's unsynced data gets at least that: none.
            durable: is("durability", "durable")
                || is_finite("flush.messages")
                || is_finite("flush.ms"),
            min_in_sync: merged.typed("min.insync.replicas"),
            unclean_election: merged.typed("unclean.leader.election.enable"),
            merged,
        }
    }

    /// The configuration of a new topic, or of one that had `previous`. An error is the message
    /// that goes with `INVALID_CONFIG`.
    pub fn validate(
        &self,
        overrides: &Overrides,
        tiered_by_default: bool,
        previous: Option<&TopicConfig>,
    ) -> Result<TopicConfig, String> {
        for (name, value) in overrides {
            topic_key(name)?.check(name, value)?;
        }
        let config = self.resolve(overrides, tiered_by_default);
        let parameters = config.policy_parameters().map(|(name, value)| name.len() + value.len());
        if parameters.sum::<usize>() > POLICY_PARAMETER_BYTES_MAX {
            return Err(format!(
                "the policy.param.* configs take over {POLICY_PARAMETER_BYTES_MAX} bytes together"
            ));
        }
        let Compaction { lag_min_ms: min_lag, lag_max_ms: max_lag, .. } = config.compaction;
        if min_lag > max_lag {
            return Err(format!(
                "min.compaction.lag.ms ({min_lag}) is above max.compaction.lag.ms ({max_lag}); \
                 lower the one or raise the other"
            ));
        }
        self.check_tiering(&config, previous.is_some_and(|previous| previous.tiered))?;
        if config.tiered {
            check_local_limit(&config.merged, "ms")?;
            check_local_limit(&config.merged, "bytes")?;
        }
        Ok(config)
    }

    fn check_tiering(&self, config: &TopicConfig, was_tiered: bool) -> Result<(), &'static str> {
        let allowed: bool = self.broker.typed("remote.log.storage.system.enable");
        match (was_tiered, config.tiered) {
            (_, true) if config.compact => Err(NEVER_TIERED),
            (false, true) if !allowed => Err(
                "tiering is off on this broker; start it with remote.log.storage.system.enable=true",
            ),
            // Whether it has anything in the tier is for `check_compaction` to say.
            (true, false) if config.merged.is_passed_over() => Ok(()),
            (true, false) if !config.delete_on_disable => Err(
                "this change would stop tiering the topic; add remote.log.delete.on.disable=true to \
                 delete what the tier holds, or keep it readable and only stop uploads with \
                 remote.log.copy.disable=true",
            ),
            _ => Ok(()),
        }
    }
}

/// Checks a tiered topic's limits in `unit`, which is `ms` or `bytes`.
fn check_local_limit(merged: &Merged, unit: &str) -> Result<(), String> {
    let (total_name, local_name) = (format!("retention.{unit}"), format!("local.retention.{unit}"));
    let total: i64 = merged.typed(&total_name);

    // Kafka's rules hold where Kafka would apply them. A hotset, and a broker-wide limit on a
    // topic that did not ask for tiering, are clamped instead.
    let given = merged.winner(&local_name);
    let opted_in = merged.winner("remote.storage.enable").source == Source::Topic;
    if !given.is_confluent()
        && (given.source == Source::Topic || opted_in)
        && let Ok(local) = given.value.parse()
    {
        if exceeds(local, total) {
            return Err(format!(
                "{} ({local}) would keep more than {total_name} ({total}); set {local_name} to at \
                 most that, or to -2 to follow it",
                given.name
            ));
        }
        if merged.typed("remote.log.copy.disable") && local != FOLLOW_TOTAL && local != total {
            return Err(format!(
                "with remote.log.copy.disable=true only {total_name} applies; set {local_name} to -2"
            ));
        }
    }

    let local = Some(merged.typed(&local_name)).filter(|&local| local != FOLLOW_TOTAL);
    let local = local.unwrap_or(total);
    let lag: i64 = merged.typed(&format!("remote.copy.lag.{unit}"));
    if lag > 0 && exceeds(lag, local) {
        return Err(format!(
            "remote.copy.lag.{unit} ({lag}) is above the local limit ({local}); lower it, or raise \
             {local_name}"
        ));
    }
    Ok(())
}

impl TopicConfig {
    /// Compaction cannot reach into the tier, so a compacted topic must have nothing there.
    pub fn check_compaction(&self, has_tier_data: bool) -> Result<(), &'static str> {
        match (self.compact, self.tiered, has_tier_data) {
            (true, true, _) => Err(NEVER_TIERED),
            (true, _, true) => Err(
                "a topic with data in the tier cannot be compacted; first delete that data with \
                 remote.storage.enable=false and remote.log.delete.on.disable=true, and wait for it \
                 to go",
            ),
            _ => Ok(()),
        }
    }

    /// Whether this and `other`, a version of the same topic's, have every config in common.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let (own, other) = (&self.merged, &other.merged);
        own.overrides == other.overrides && agree(&own.broker, &other.broker)
    }

    /// Whether the config `name`, a list of replicas, has the one of `partition` on `volume`.
    pub fn lists_replica(&self, name: &str, partition: i32, volume: i32) -> bool {
        let is_meant = |(a, b): (&str, &str)| (a.parse(), b.parse()) == (Ok(partition), Ok(volume));
        Kind::items(&self.merged.winner(name).value)
            .any(|item| item == "*" || item.split_once(':').is_some_and(is_meant))
    }

    /// Every config's value in force, under Kafka's name whichever name it was given by.
    pub fn entries(&self) -> impl Iterator<Item = (&str, String)> {
        let keys = TOPIC_KEYS.iter().filter(|key| !key.topic_names[0].starts_with("confluent."));
        let parameters = self.policy_parameters().map(|(name, value)| (name, value.trim().into()));
        keys.map(|key| (key.topic_names[0], self.merged.value(key))).chain(parameters)
    }

    pub(super) fn policy_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let overrides = self.merged.overrides.iter().map(|(name, value)| (&**name, &**value));
        overrides.filter(|(name, _)| is_policy_parameter(name))
    }
}

#[cfg(test)]
impl TopicConfig {
    /// A topic with these overrides on a broker with default settings.
    pub fn for_test(overrides: &[(&str, &str)]) -> Self {
        let overrides =
            overrides.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        TopicDefaults::default().validate(&overrides, false, None).unwrap()
    }
}
