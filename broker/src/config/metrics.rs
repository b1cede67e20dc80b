//! The settings of `/metrics`.

use super::Kind;
use super::key::Key;

pub(super) static METRICS_KEYS: &[Key] = &[Key::new(&["metrics.names.max"], Kind::Int(0, 100_000))
    .default("500")
    .doc("How many topics, and how many pairs of group and topic, have series of their own.")];
