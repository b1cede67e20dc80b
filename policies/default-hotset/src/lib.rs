//! Kafka's tiering: `local.retention.*`, `remote.copy.lag.*` and `remote.log.copy.disable`.
//!
//! Unlike Kafka, it goes by the broker's clock alone. A timestamp in the future cannot pin a segment
//! to the disk, and one in the past cannot drive out what consumers are about to read.

use std::time::Duration;

use ottla_policy_sdk::{
    ByteSize, Configs, Hotset, HotsetAnswer, LogFacts, Partition, Segment, Timestamp, export,
};

/// It has no parameters.
#[derive(serde::Deserialize)]
pub struct KafkaHotset;

export!(KafkaHotset: Hotset);

impl Hotset for KafkaHotset {
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
        let mut answer = HotsetAnswer::default();
        for partitions in facts.partitions.chunk_by(|a, b| a.topic.name == b.topic.name) {
            let rules = Rules::of(&partitions[0].topic.configs, facts.now);
            for partition in partitions {
                rules.apply(partition, &mut answer);
            }
        }
        answer
    }
}

/// A point that a segment passes by getting old enough, or by having enough newer data behind it.
#[derive(Clone, Copy)]
struct Limit {
    millis: Option<u64>,
    bytes: Option<u64>,
}

impl Limit {
    /// Reads `names`, in which the value `inherit` refers to `parent`. Other negative values mean
    /// no limit.
    fn read(configs: &Configs, names: [&str; 2], inherit: i64, parent: Self) -> Self {
        let read = |name, parent| match configs.parse::<i64>(name) {
            Some(value) if value != inherit => value.try_into().ok(),
            _ => parent,
        };
        Self { millis: read(names[0], parent.millis), bytes: read(names[1], parent.bytes) }
    }

    fn cutoff(self, now: Timestamp) -> Option<Timestamp> {
        self.millis.map(|millis| now - Duration::from_millis(millis))
    }

    /// How many of the oldest segments have the limit's worth of newer data behind them.
    fn passed_by_size(self, segments: &[Segment]) -> usize {
        let Some(limit) = self.bytes.map(ByteSize::new) else { return 0 };
        let mut newer: ByteSize = segments.iter().map(|segment| segment.bytes).sum();
        let has_passed = |segment: &&Segment| {
            newer = newer - segment.bytes;
            newer >= limit
        };
        segments.iter().take_while(has_passed).count()
    }
}

struct Rules {
    now: Timestamp,
    local: Limit,
    /// `None` when uploads are disabled.
    copy_lag: Option<Limit>,
}

impl Rules {
    fn of(configs: &Configs, now: Timestamp) -> Self {
        let total = Limit {
            millis: configs.parse("retention.ms"),
            bytes: configs.parse("retention.bytes"),
        };
        if configs.parse("remote.log.copy.disable") == Some(true) {
            return Self { now, local: total, copy_lag: None };
        }
        let local =
            Limit::read(configs, ["local.retention.ms", "local.retention.bytes"], -2, total);
        let lag = Limit::read(configs, ["remote.copy.lag.ms", "remote.copy.lag.bytes"], -1, local);
        Self { now, local, copy_lag: Some(lag) }
    }

    fn apply(&self, partition: &Partition, answer: &mut HotsetAnswer) {
        let live = partition.live_segments();
        let local = &live[live.iter().take_while(|segment| !segment.tier.is_local()).count()..];
        let uploaded = local.iter().take_while(|segment| segment.tier.is_remote()).count();
        let is_stable = |segment: &Segment| segment.end_offset <= partition.last_stable_offset;

        let due = self.due_for_upload(&local[uploaded..]).iter();
        let upload = due.take_while(|segment| !segment.active && is_stable(segment)).last();

        let over = self.over_local_limit(local);
        let evict = over[..uploaded.min(over.len())].last();
        // Only when all before it is uploaded, or a store that is down would cause tiny segments.
        let roll = self.copy_lag.is_some()
            && local.get(uploaded).is_some_and(|next| {
                // A trickle of writes must not keep its first records on the disk for ever.
                let is_over =
                    uploaded < over.len() || Some(next.first_write) < self.local.cutoff(self.now);
                is_over && next.active && next.base_offset < next.end_offset && is_stable(next)
            });

        let reason = match (upload.is_some(), evict.is_some() || roll) {
            (false, false) => return,
            (true, false) => "closed and due for upload",
            (false, true) => "over local retention",
            (true, true) => "due for upload, and older segments are over local retention",
        };
        let action = answer.act_on(partition, reason);
        action.upload_below = upload.map(|segment| segment.end_offset);
        action.evict_below = evict.map(|segment| segment.end_offset);
        action.roll = roll;
    }

    fn due_for_upload<'a>(&self, waiting: &'a [Segment]) -> &'a [Segment] {
        match self.copy_lag {
            None => &[],
            // No lag at all, or one that follows local limits which do not exist.
            Some(Limit { millis: Some(0), .. } | Limit { millis: None, bytes: None }) => waiting,
            Some(lag) => {
                let (by_size, cutoff) = (lag.passed_by_size(waiting), lag.cutoff(self.now));
                let old = waiting[by_size..].iter().take_while(|s| Some(s.last_write) <= cutoff);
                &waiting[..by_size + old.count()]
            }
        }
    }

    fn over_local_limit<'a>(&self, local: &'a [Segment]) -> &'a [Segment] {
        let (by_size, cutoff) = (self.local.passed_by_size(local), self.local.cutoff(self.now));
        let old = local[by_size..].iter().take_while(|s| Some(s.last_write) < cutoff);
        &local[..by_size + old.count()]
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::TierState::{self, Both, Local, Remote};
    use ottla_policy_sdk::Topic;

    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(10_000);
    const ONE_SECOND: (&str, &str) = ("local.retention.ms", "1000");

    /// Segments of 10 records and 100 bytes, written at these times. The last is active.
    fn log(configs: &[(&str, &str)], segments: &[(TierState, i64)]) -> Partition {
        let defaults = [
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("local.retention.ms", "-2"),
            ("local.retention.bytes", "-2"),
            ("remote.copy.lag.ms", "0"),
            ("remote.copy.lag.bytes", "-1"),
        ];
        let topic = Topic::new("t").with_configs(defaults).with_configs(configs.iter().copied());
        Partition::new(topic, 0).with_segments((0..).zip(segments).map(|(n, &(tier, time))| {
            let time = Timestamp::from_millis(time);
            Segment::new(n * 10..n * 10 + 10, ByteSize::new(100))
                .with_largest_timestamp(time)
                .with_writes(time, time)
                .with_tier(tier)
                .with_active(n + 1 == segments.len() as i64)
        }))
    }

    /// Upload below, evict below, roll.
    fn decide(partition: Partition) -> (Option<i64>, Option<i64>, bool) {
        let answer = KafkaHotset.hotset(&LogFacts::new(NOW).with_partitions([partition]));
        let action = answer.actions.first();
        action.map(|a| (a.upload_below, a.evict_below, a.roll)).unwrap_or_default()
    }

    #[test]
    fn closed_stable_segments_are_uploaded_at_once() {
        let partition = log(&[], &[(Both, 0), (Local, 99_000), (Local, 99_000), (Local, 0)]);
        assert_eq!(decide(partition.clone()), (Some(30), None, false));
        assert_eq!(decide(partition.with_last_stable_offset(29)), (Some(20), None, false));
    }

    #[test]
    fn only_uploaded_segments_are_evicted() {
        let partition = log(&[ONE_SECOND], &[(Remote, 0), (Both, 0), (Local, 0), (Local, 0)]);
        assert_eq!(decide(partition), (Some(30), Some(20), false));
    }

    #[test]
    fn eviction_by_age_starts_after_the_limit() {
        let partition = log(&[ONE_SECOND], &[(Both, 8999), (Both, 9000), (Local, 9500)]);
        assert_eq!(decide(partition), (None, Some(10), false));
    }

    #[test]
    fn age_goes_by_the_brokers_clock_whatever_the_timestamps_say() {
        for timestamp in [None, Some(0), Some(i64::MAX)] {
            for (written, expected) in
                [(0, (None, Some(20), true)), (9500, (None, Some(10), false))]
            {
                let mut partition =
                    log(&[ONE_SECOND], &[(Both, 0), (Both, written), (Local, written)]);
                for segment in &mut partition.segments {
                    segment.largest_timestamp = timestamp.map(Timestamp::from_millis);
                }
                assert_eq!(decide(partition), expected, "{timestamp:?}");
            }
        }
    }

    #[test]
    fn an_active_segment_is_rolled_once_its_first_write_is_over_the_limit() {
        for (first_write, roll) in [(8999, true), (9000, false)] {
            let mut partition = log(&[ONE_SECOND], &[(Local, 9999)]);
            partition.segments[0].first_write = Timestamp::from_millis(first_write);
            assert_eq!(decide(partition), (None, None, roll));
        }
    }

    #[test]
    fn eviction_by_size_counts_only_local_bytes() {
        let segments = [(Remote, 0), (Both, 0), (Both, 0), (Local, 0)];
        for (limit, evict) in [("201", None), ("200", Some(20)), ("100", Some(30))] {
            let partition = log(&[("local.retention.bytes", limit)], &segments);
            assert_eq!(decide(partition), (None, evict, false), "{limit}");
        }
    }

    #[test]
    fn minus_two_follows_total_retention_and_minus_one_keeps_all() {
        let (total, segments) = (("retention.ms", "1000"), [(Both, 0), (Local, 9500)]);
        assert_eq!(decide(log(&[total], &segments)).1, Some(10));
        assert_eq!(decide(log(&[total, ("local.retention.ms", "-1")], &segments)).1, None);
    }

    #[test]
    fn an_active_segment_over_the_limit_is_rolled_unless_it_is_empty() {
        let mut partition = log(&[ONE_SECOND], &[(Both, 0), (Local, 0)]);
        assert_eq!(decide(partition.clone()), (None, Some(10), true));
        partition.segments[1].end_offset = 10;
        assert_eq!(decide(partition), (None, Some(10), false));
    }

    #[test]
    fn a_copy_lag_holds_uploads_until_either_of_its_limits_is_reached() {
        let segments = [(Local, 5000), (Local, 8000), (Local, 9000), (Local, 9900)];
        for (millis, bytes, upload) in [
            ("6000", "-1", None),
            ("2000", "-1", Some(20)),
            ("6000", "300", Some(10)),
            ("6000", "0", Some(30)),
            ("-1", "-1", Some(30)),
        ] {
            let lag = [("remote.copy.lag.ms", millis), ("remote.copy.lag.bytes", bytes)];
            assert_eq!(decide(log(&lag, &segments)).0, upload, "{lag:?}");
        }
        let follows_local = [("remote.copy.lag.ms", "-1"), ("local.retention.ms", "3000")];
        assert_eq!(decide(log(&follows_local, &segments)).0, Some(10));
    }

    #[test]
    fn disabled_copying_stops_uploads_and_goes_by_total_retention() {
        let configs = [("remote.log.copy.disable", "true"), ("retention.ms", "5000"), ONE_SECOND];
        let partition = log(&configs, &[(Both, 0), (Both, 8000), (Local, 8000), (Local, 8000)]);
        assert_eq!(decide(partition), (None, Some(10), false));
    }
}
