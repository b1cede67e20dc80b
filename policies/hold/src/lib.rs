//! Deletes nothing. Of several retention policies the one that keeps the most wins, so this one
//! stops retention on its topics whatever else is loaded.

use ottla_policy_sdk::{LogFacts, Retention, RetentionAnswer, export};

/// The policy. It has no parameters.
#[derive(Clone, Debug, Default, serde::Deserialize)]
pub struct Hold;

export!(Hold: Retention);

impl Retention for Hold {
    fn retention(&self, _: &LogFacts) -> RetentionAnswer {
        RetentionAnswer::default()
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Partition, Segment, Timestamp, Topic};

    use super::*;

    #[test]
    fn what_is_over_every_limit_stays() {
        let topic = Topic::new("t").with_configs([("retention.ms", "0"), ("retention.bytes", "0")]);
        let partition =
            Partition::new(topic, 0).with_segments([Segment::new(0..10, ByteSize::gib(1))]);
        let facts = LogFacts::new(Timestamp::from_millis(i64::MAX)).with_partitions([partition]);
        assert_eq!(Hold.retention(&facts).deletions, []);
    }
}
