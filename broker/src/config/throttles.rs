//! The table of the rates of copying replicas. As in Kafka, they cannot be given at the start.

use super::Kind;
use super::key::Key;
use super::units::Unit;

const UNLIMITED: &str = "9223372036854775807";

pub(super) static THROTTLE_KEYS: &[Key] = &[
    Key::new(&["leader.replication.throttled.rate"], Kind::long_from(0))
        .counted_in(Unit::Bytes)
        .default(UNLIMITED)
        .alterable()
        .doc("Bytes per second copied from the volume's `leader.replication.throttled.replicas`."),
    Key::new(&["follower.replication.throttled.rate"], Kind::long_from(0))
        .counted_in(Unit::Bytes)
        .default(UNLIMITED)
        .alterable()
        .doc("Bytes per second copied to the volume's `follower.replication.throttled.replicas`."),
    Key::new(&["replica.alter.log.dirs.io.max.bytes.per.second"], Kind::long_from(0))
        .default(UNLIMITED)
        .alterable()
        .no_effect("a volume is one directory, so nothing moves within it."),
];

pub(super) fn is_throttle(name: &str) -> bool {
    THROTTLE_KEYS.iter().any(|key| key.names.contains(&name))
}
