//! Kafka's retention: `cleanup.policy`, `retention.bytes` and `retention.ms`.
//!
//! Segments go oldest first, and the first that must stay protects all later ones. The limits count
//! each segment once, whether it is on the disk, in the tier or both.

use std::time::Duration;

use ottla_policy_sdk::{
    ByteSize, Configs, LogFacts, Partition, Retention, RetentionAnswer, Segment, Timestamp, export,
};

/// It has no parameters.
#[derive(serde::Deserialize)]
pub struct KafkaRetention;

export!(KafkaRetention: Retention);

impl Retention for KafkaRetention {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        for partitions in facts.partitions.chunk_by(|a, b| a.topic.name == b.topic.name) {
            let Some(limits) = Limits::of(&partitions[0].topic.configs) else { continue };
            for partition in partitions {
                if let Some((offset, reason)) = limits.breach(partition, facts.now) {
                    answer.delete_below(partition, offset, reason);
                }
            }
        }
        answer
    }
}

struct Limits {
    bytes: Option<ByteSize>,
    age: Option<Duration>,
}

impl Limits {
    /// `None` for a topic whose records do not expire.
    fn of(configs: &Configs) -> Option<Self> {
        // A negative value means no limit, and is not a `u64`.
        configs.list("cleanup.policy").any(|policy| policy == "delete").then(|| Self {
            bytes: configs.parse("retention.bytes").map(ByteSize::new),
            age: configs.parse("retention.ms").map(Duration::from_millis),
        })
    }

    /// The offset below which the partition is over a limit, and which limit that is.
    fn breach(&self, partition: &Partition, now: Timestamp) -> Option<(i64, &'static str)> {
        let segments = partition.live_segments();
        let is_stable = |segment: &&Segment| {
            segment.base_offset < segment.end_offset
                && segment.end_offset <= partition.last_stable_offset
        };
        let stable = &segments[..segments.iter().take_while(is_stable).count()];

        // A segment goes only if what remains still reaches the limit.
        let by_size = self.bytes.map_or(0, |limit| {
            let mut remaining: ByteSize = segments.iter().map(|segment| segment.bytes).sum();
            let is_excess = |segment: &&Segment| {
                remaining = remaining - segment.bytes;
                remaining >= limit
            };
            stable.iter().take_while(is_excess).count()
        });
        let by_age = self.age.map_or(0, |age| {
            let cutoff = now - age;
            // Kafka's remote expiry includes the very millisecond, and its local expiry does not.
            let is_expired = |segment: &&Segment| {
                segment.timestamp() < cutoff
                    || segment.timestamp() == cutoff && segment.tier.is_remote()
            };
            stable[by_size..].iter().take_while(is_expired).count()
        });

        let last = stable[..by_size + by_age].last()?;
        let reason = match (by_size, by_age) {
            (_, 0) => "over retention.bytes",
            (0, _) => "older than retention.ms",
            _ => "over retention.bytes, then older than retention.ms",
        };
        Some((last.end_offset, reason))
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{TierState, Topic};

    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(10_000);

    /// Segments of 10 records and 100 bytes with these timestamps. The last is active.
    fn log(configs: &[(&str, &str)], timestamps: &[i64]) -> Partition {
        let defaults =
            [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
        let topic = Topic::new("t").with_configs(defaults).with_configs(configs.iter().copied());
        let segments = (0..).zip(timestamps).map(|(n, &timestamp)| {
            Segment::new(n * 10..n * 10 + 10, ByteSize::new(100))
                .with_largest_timestamp(Timestamp::from_millis(timestamp))
                .with_writes(NOW, NOW)
                .with_active(n + 1 == timestamps.len() as i64)
        });
        Partition::new(topic, 0).with_segments(segments)
    }

    fn deleted_below(partition: Partition) -> Option<i64> {
        let answer = KafkaRetention.retention(&LogFacts::new(NOW).with_partitions([partition]));
        answer.deletions.first().map(|deletion| deletion.below)
    }

    const ONE_SECOND: (&str, &str) = ("retention.ms", "1000");

    #[test]
    fn without_limits_nothing_goes() {
        assert_eq!(deleted_below(log(&[], &[0, 0, 0])), None);
    }

    #[test]
    fn the_log_never_falls_below_its_size_limit() {
        for (limit, expected) in
            [("201", None), ("200", Some(10)), ("101", Some(10)), ("1", Some(20)), ("0", Some(30))]
        {
            assert_eq!(deleted_below(log(&[("retention.bytes", limit)], &[0, 0, 0])), expected);
        }
    }

    #[test]
    fn a_local_segment_expires_after_the_limit_and_a_remote_one_at_it() {
        let mut partition = log(&[ONE_SECOND], &[8999, 9000, 9001]);
        assert_eq!(deleted_below(partition.clone()), Some(10));
        partition.segments[0].tier = TierState::Remote;
        partition.segments[1].tier = TierState::Both;
        assert_eq!(deleted_below(partition), Some(20));
    }

    #[test]
    fn a_future_timestamp_pins_later_segments_until_size_removes_it() {
        let timestamps = [99_000, 0, 9500];
        assert_eq!(deleted_below(log(&[ONE_SECOND], &timestamps)), None);
        let both = [ONE_SECOND, ("retention.bytes", "200")];
        assert_eq!(deleted_below(log(&both, &timestamps)), Some(20));
    }

    #[test]
    fn the_write_time_stands_in_for_a_missing_timestamp() {
        let mut partition = log(&[ONE_SECOND], &[0, 0]);
        partition.segments.iter_mut().for_each(|segment| segment.largest_timestamp = None);
        partition.segments[0].last_write = Timestamp::from_millis(500);
        assert_eq!(deleted_below(partition), Some(10));
    }

    #[test]
    fn the_active_segment_goes_too_unless_it_is_empty() {
        assert_eq!(deleted_below(log(&[ONE_SECOND], &[0, 0])), Some(20));
        let empty = Segment::new(20..20, ByteSize::ZERO).with_active(true);
        assert_eq!(deleted_below(log(&[ONE_SECOND], &[]).with_segments([empty])), None);
    }

    #[test]
    fn a_segment_with_unstable_records_stays() {
        let partition = log(&[ONE_SECOND], &[0, 0, 0]).with_last_stable_offset(19);
        assert_eq!(deleted_below(partition), Some(10));
    }

    #[test]
    fn a_segment_below_the_log_start_pins_nothing() {
        let partition = log(&[ONE_SECOND], &[99_000, 0, 9500]).with_log_start_offset(10);
        assert_eq!(deleted_below(partition), Some(20));
    }

    #[test]
    fn only_a_cleanup_policy_with_delete_expires_records() {
        for (policy, expected) in [("", None), ("compact", None), ("compact,delete", Some(10))] {
            let partition = log(&[ONE_SECOND, ("cleanup.policy", policy)], &[0]);
            assert_eq!(deleted_below(partition), expected, "{policy}");
        }
    }
}
