//! Decides the value of each config of one topic, from its overrides, the broker's settings and
//! the defaults. Nothing is stored per config, so a topic costs little more than its overrides.

use std::fmt::Debug;
use std::str::FromStr;
use std::sync::Arc;

use super::key::Key;
use super::topic_keys::topic_key;
use super::values::Values;
use super::{Overrides, Source, Synonym};

/// Confluent's default for `confluent.tier.local.hotset.ms`.
const ONE_DAY_MS: &str = "86400000";
/// A local limit with this value follows the total one.
pub(super) const FOLLOW_TOTAL: i64 = -2;

#[derive(Clone, Debug)]
pub(super) struct Merged {
    pub broker: Arc<Values>,
    pub overrides: Overrides,
    pub tiered_by_default: bool,
}

impl Merged {
    /// Every value that `key` has been given, the one that counts first and the default last.
    pub fn synonyms(&self, key: &Key) -> Vec<Synonym> {
        let own = key.topic_names.iter().filter_map(|&name| {
            Some(Synonym::new(
                name,
                key.check(name, self.overrides.get(name)?).ok()?,
                Source::Topic,
            ))
        });
        let default_name = key.names.first().unwrap_or(&key.topic_names[0]);
        own.chain(self.broker.synonyms(key))
            .chain(self.implied(key))
            .chain([Synonym::new(default_name, key.default.unwrap_or_default(), Source::Default)])
            .collect()
    }

    /// The defaults that depend on how the topic came to be tiered.
    fn implied(&self, key: &Key) -> Option<Synonym> {
        match key.topic_names[0] {
            name @ "remote.storage.enable" if self.tiered_by_default && !self.is_compacted() => {
                Some(Synonym::new(name, "true", Source::Broker))
            }
            "local.retention.ms" if self.is_tiered_by_confluent_name() => {
                Some(Synonym::new("confluent.tier.local.hotset.ms", ONE_DAY_MS, Source::Default))
            }
            _ => None,
        }
    }

    /// Whether the topic would be tiered but for compaction. Nobody has asked to turn that off.
    pub fn is_passed_over(&self) -> bool {
        let is_unset = self.winner("remote.storage.enable").source != Source::Topic;
        self.tiered_by_default && self.is_compacted() && is_unset
    }

    fn is_tiered_by_confluent_name(&self) -> bool {
        let switch = self.winner("remote.storage.enable");
        let by_broker = self.broker.get("confluent.tier.enable");
        switch.value == "true"
            && match switch.source {
                Source::Topic => switch.is_confluent(),
                _ => by_broker.is_some_and(|given| given.value == "true"),
            }
    }

    /// The value that counts for the topic config `name`, as it was given.
    pub fn winner(&self, name: &str) -> Synonym {
        self.synonyms(known(name)).swap_remove(0)
    }

    /// The value in force, in the config's own unit. A local limit never exceeds the total one.
    pub fn value(&self, key: &Key) -> String {
        let winner = self.synonyms(key).swap_remove(0);
        let value = key.in_own_unit(winner.name, &winner.value);
        let total = match key.topic_names[0] {
            "local.retention.ms" => self.typed("retention.ms"),
            "local.retention.bytes" => self.typed("retention.bytes"),
            _ => return value,
        };
        if value.parse().is_ok_and(|local| exceeds(local, total)) {
            total.to_string()
        } else {
            value
        }
    }

    /// The value in force, as a type that holds every value of the config's kind.
    pub fn typed<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        self.value(known(name)).parse().expect("a value of the config's kind")
    }

    pub fn is_compacted(&self) -> bool {
        self.winner("cleanup.policy").value.split(',').any(|item| item == "compact")
    }
}

/// Whether a local limit, where -1 is none, would keep more than a finite total limit.
pub(super) fn exceeds(local: i64, total: i64) -> bool {
    total >= 0 && (local == -1 || local > total)
}

fn known(name: &str) -> &'static Key {
    topic_key(name).expect("a name from the table")
}
