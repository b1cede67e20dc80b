//! The only broker configs that change while the broker runs: the rates of copying replicas.
//!
//! As in Kafka, they cannot be given at the start. Each is set for one broker or for all of them.

use std::collections::BTreeMap;

use super::key::{Key, excerpt};
use super::{Description, Kind, Overrides, Source, Synonym};

/// Bytes per second, by the config's name.
pub(crate) type Rates = BTreeMap<String, u64>;

const UNLIMITED: &str = "9223372036854775807";

pub(super) static THROTTLE_KEYS: &[Key] = &[
    Key::new(&["leader.replication.throttled.rate"], Kind::long_from(0))
        .default(UNLIMITED)
        .doc("Bytes per second copied from the volume's `leader.replication.throttled.replicas`."),
    Key::new(&["follower.replication.throttled.rate"], Kind::long_from(0))
        .default(UNLIMITED)
        .doc("Bytes per second copied to the volume's `follower.replication.throttled.replicas`."),
    Key::new(&["replica.alter.log.dirs.io.max.bytes.per.second"], Kind::long_from(0))
        .default(UNLIMITED)
        .no_effect("a volume is one directory, so nothing moves within it."),
];

pub(crate) enum ThrottleError {
    /// The name is not that of a throttle.
    ReadOnly(String),
    Invalid(String),
}

pub(crate) fn read_throttles(given: Overrides) -> Result<Rates, ThrottleError> {
    let read = |(name, value): (String, String)| {
        let Some(key) = THROTTLE_KEYS.iter().find(|key| key.names[0] == name) else {
            return Err(ThrottleError::ReadOnly(excerpt(&name).to_owned()));
        };
        let rate = key.check(&name, &value).map_err(ThrottleError::Invalid)?;
        Ok((name, rate.parse().expect("a value of the key's kind")))
    };
    given.into_iter().map(read).collect()
}

/// The throttles in force for a broker that has its `own`. With `None`, those set for all brokers.
pub(crate) fn describe_throttles(own: Option<&Rates>, for_all: &Rates) -> Vec<Description> {
    let describe = |key: &'static Key| {
        let name = key.names[0];
        let set =
            |rates: &Rates, source| Some(Synonym::new(name, rates.get(name)?.to_string(), source));
        let synonyms = [
            own.and_then(|own| set(own, Source::OneBrokerAtRunTime)),
            set(for_all, Source::AllBrokersAtRunTime),
            own.and(key.default).map(|value| Synonym::new(name, value, Source::Default)),
        ];
        let synonyms: Vec<_> = synonyms.into_iter().flatten().collect();
        let Synonym { value, source, .. } = synonyms.first()?.clone();
        Some(Description { name: name.into(), value: Some(value), source, synonyms, key })
    };
    THROTTLE_KEYS.iter().filter_map(describe).collect()
}
