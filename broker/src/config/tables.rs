//! The tables of broker settings as one, whichever source a name comes from.

use super::acl::ACL_KEYS;
use super::broker_keys::BROKER_KEYS;
use super::foreign::{self, Fate};
use super::key::{Key, misspelt, nearest, unknown};
use super::listeners::LISTENER_KEYS;
use super::metrics::METRICS_KEYS;
use super::node::NODE_KEYS;
use super::sasl::SASL_KEYS;
use super::throttles::THROTTLE_KEYS;
use super::tls::TLS_KEYS;
use super::token::TOKEN_KEYS;
use super::topic_keys::TOPIC_KEYS;
use crate::text::excerpt;

/// Each has a table in the manual.
pub(super) static TABLES: &[&[Key]] = &[
    BROKER_KEYS,
    NODE_KEYS,
    LISTENER_KEYS,
    SASL_KEYS,
    TLS_KEYS,
    TOKEN_KEYS,
    ACL_KEYS,
    METRICS_KEYS,
    // The broker-wide names of topic configs follow, in `all_settings`.
];

pub(super) const LISTENER_PREFIX: &str = "listener.name.";

pub(super) fn all_settings() -> impl Iterator<Item = &'static Key> + Clone {
    TABLES.iter().copied().flatten().chain(TOPIC_KEYS).filter(|key| !key.names.is_empty())
}

/// All that a broker is described with.
pub(super) fn broker_configs() -> impl Iterator<Item = &'static Key> {
    all_settings().chain(THROTTLE_KEYS)
}

pub(super) fn setting_key(name: &str) -> Result<&'static Key, String> {
    all_settings().find(|key| key.names.contains(&name)).ok_or_else(|| {
        match TOPIC_KEYS.iter().find(|key| key.topic_names.contains(&name)).map(|key| key.names) {
            Some([wide, ..]) => format!("{name} is a topic config; for all topics, use {wide}"),
            Some([]) => format!("{name} is a topic config; set it on each topic that needs it"),
            None if foreign::fate(name, "").is_some() && misspelling_of(name).is_none() => {
                format!("Ottla has no setting {}", excerpt(name))
            }
            None => unknown("setting", name, suggestion(name).into_iter()),
        }
    })
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Setting(&'static Key),
    Foreign(Fate),
    Unknown,
}

/// Of a name that a broker is started with, which may be for one listener.
pub(super) fn meaning(name: &str, value: &str) -> Meaning {
    let (_, name) = split_listener(name);
    if let Some(key) = all_settings().find(|key| key.names.contains(&name)) {
        return Meaning::Setting(key);
    }
    match foreign::fate(name, value) {
        // A pattern such as `confluent.*` must not swallow a slip.
        Some((fate, is_in_full)) if is_in_full || misspelling_of(name).is_none() => {
            Meaning::Foreign(fate)
        }
        _ => Meaning::Unknown,
    }
}

/// The name that was probably meant, of Ottla's or Kafka's.
pub(super) fn suggestion(name: &str) -> Option<&'static str> {
    let own = all_settings().flat_map(|key| key.names).copied();
    nearest(name, own.chain(foreign::names().map(|(_, name)| name)))
}

/// The name that was all but certainly meant, if to pass over it could do harm.
pub(super) fn misspelling_of(name: &str) -> Option<&'static str> {
    let own = all_settings().filter(|key| key.has_effect).flat_map(|key| key.names).copied();
    let refused = foreign::names().filter(|(fate, _)| matches!(fate, Fate::Refused(_)));
    misspelt(name, own.chain(refused.map(|(_, name)| name)))
}

/// Takes `listener.name.NAME.KEY` apart. Any other name is for no listener in particular.
pub(super) fn split_listener(name: &str) -> (Option<&str>, &str) {
    let parts = name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'));
    parts.map_or((None, name), |(listener, name)| (Some(listener), name))
}
