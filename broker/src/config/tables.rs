//! The tables of broker settings as one, whichever source a name comes from.

use super::broker_keys::BROKER_KEYS;
use super::key::{Key, unknown};
use super::listeners::LISTENER_KEYS;
use super::throttles::THROTTLE_KEYS;
use super::topic_keys::TOPIC_KEYS;

/// Each stands in the file that reads its values, and has a table in the manual.
pub(super) static TABLES: &[&[Key]] = &[
    BROKER_KEYS,
    LISTENER_KEYS,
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
            None => unknown("setting", name, all_settings().flat_map(|key| key.names).copied()),
        }
    })
}

/// Takes `listener.name.NAME.KEY` apart. Any other name is for no listener in particular.
pub(super) fn split_listener(name: &str) -> (Option<&str>, &str) {
    let parts = name.strip_prefix(LISTENER_PREFIX).and_then(|rest| rest.split_once('.'));
    parts.map_or((None, name), |(listener, name)| (Some(listener), name))
}
