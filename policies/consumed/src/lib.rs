//! Deletes what every listed consumer group has read, and nothing else short of a ceiling.
//!
//! Ages go by the broker's clock, not by record timestamps: a producer that backfills old events
//! must not make unread records expire on arrival.

use std::time::Duration;

use ottla_policy_sdk::{
    ByteSize, LogFacts, Partition, Retention, RetentionAnswer, Segment, Timestamp, export,
};

/// The policy and its parameters.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default)]
pub struct Consumed {
    /// The groups that must all have committed past a segment. With none, nothing counts as read.
    pub groups: Vec<String>,
    /// A segment goes unread once its last write is this old. No limit by default.
    pub max_age: Option<Duration>,
    /// A segment goes unread once its partition holds this much newer data. No limit by default.
    pub max_bytes: Option<ByteSize>,
    /// An active segment that has been read stays until its first write is this old, or a group
    /// that keeps up would cause a new segment at every pass. 10 minutes by default.
    pub roll_after: Duration,
}

impl Default for Consumed {
    fn default() -> Self {
        let roll_after = Duration::from_mins(10);
        Self { groups: Vec::new(), max_age: None, max_bytes: None, roll_after }
    }
}

export!(Consumed: Retention);

impl Retention for Consumed {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut answer = RetentionAnswer::default();
        for partition in &facts.partitions {
            if let Some((offset, reason)) = self.cut(partition, facts.now) {
                answer.delete_below(partition, offset, reason);
            }
        }
        answer
    }
}

impl Consumed {
    /// The offset below which the partition can go, and why.
    fn cut(&self, partition: &Partition, now: Timestamp) -> Option<(i64, String)> {
        let progress = self.groups.iter().map(|group| (group, read_below(partition, group)));
        let slowest = progress.min_by_key(|&(_, offset)| offset);
        let read_below = slowest.and_then(|(_, offset)| offset);
        let is_read = |segment: &Segment| Some(segment.end_offset) <= read_below;

        let (expiry, rolls_from) = (self.max_age.map(|age| now - age), now - self.roll_after);
        let segments = partition.live_segments();
        let mut newer: ByteSize = segments.iter().map(|segment| segment.bytes).sum();
        let mut cut = None;
        for segment in segments.iter().take_while(|segment| is_deletable(partition, segment)) {
            newer = newer - segment.bytes;
            let cause =
                if is_read(segment) && (!segment.active || segment.first_write <= rolls_from) {
                    "read by every group"
                } else if self.max_bytes.is_some_and(|max| newer >= max) {
                    "over max_bytes"
                } else if Some(segment.last_write) <= expiry {
                    "older than max_age"
                } else {
                    break;
                };
            cut = Some((segment.end_offset, cause));
        }

        let (offset, cause) = cut?;
        let reason = match slowest {
            Some((group, Some(at))) => format!("{cause}; the slowest group, {group}, is at {at}"),
            Some((group, None)) => format!("{cause}; group {group} has no commit within the log"),
            None => format!("{cause}; no groups are listed"),
        };
        Some((offset, reason))
    }
}

/// How far a group has read. A commit beyond the log's end is a mistake, or is about records that
/// were lost: the group's next fetch fails, and it may well start again from the beginning.
fn read_below(partition: &Partition, group: &str) -> Option<i64> {
    let offset = partition.commit_of(group)?.offset;
    (0..=partition.end_offset).contains(&offset).then_some(offset)
}

fn is_deletable(partition: &Partition, segment: &Segment) -> bool {
    segment.base_offset < segment.end_offset && segment.end_offset <= partition.last_stable_offset
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{Commit, Topic, from_parameters};

    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(1_000_000_000);
    const BOTH: (&str, &str) = ("groups", "audit, billing");
    const ONE: (&str, &str) = ("groups", "audit");

    /// Segments of 10 records and 100 bytes, written so many minutes ago. The last is active.
    fn log(ages: &[u64], commits: &[(&str, i64)]) -> Partition {
        let segments = (0..).zip(ages).map(|(n, &age)| {
            let written = NOW - Duration::from_mins(age);
            Segment::new(n * 10..n * 10 + 10, ByteSize::new(100))
                .with_writes(written, written)
                .with_active(n + 1 == ages.len() as i64)
        });
        let commits = commits.iter().map(|&(group, offset)| Commit::new(group, offset));
        Partition::new(Topic::new("t"), 0).with_segments(segments).with_commits(commits)
    }

    fn decide(parameters: &[(&str, &str)], partition: Partition) -> Option<(i64, String)> {
        let policy: Consumed = from_parameters(parameters).unwrap();
        let mut answer = policy.retention(&LogFacts::new(NOW).with_partitions([partition]));
        answer.deletions.pop().map(|deletion| (deletion.below, deletion.reason))
    }

    fn below(parameters: &[(&str, &str)], partition: Partition) -> Option<i64> {
        decide(parameters, partition).map(|(offset, _)| offset)
    }

    #[test]
    fn the_slowest_listed_group_decides_and_is_named() {
        let partition = log(&[0; 4], &[("audit", 40), ("billing", 29), ("unlisted", 0)]);
        let reason = "read by every group; the slowest group, billing, is at 29";
        assert_eq!(decide(&[BOTH], partition), Some((20, reason.into())));
    }

    #[test]
    fn a_group_without_a_commit_has_read_nothing() {
        assert_eq!(below(&[BOTH], log(&[999; 3], &[("audit", 30)])), None);
    }

    #[test]
    fn a_group_without_members_still_counts() {
        let commits = [Commit::new("audit", 30), Commit::new("billing", 10).with_alive(false)];
        assert_eq!(below(&[BOTH], log(&[0; 3], &[]).with_commits(commits)), Some(10));
    }

    #[test]
    fn a_commit_outside_the_log_proves_nothing() {
        for offset in [31, i64::MAX, -1, i64::MIN] {
            assert_eq!(below(&[ONE], log(&[999; 3], &[("audit", offset)])), None, "{offset}");
        }
    }

    #[test]
    fn without_groups_only_a_ceiling_deletes() {
        let partition = log(&[999, 0], &[("audit", 20)]);
        assert_eq!(below(&[], partition.clone()), None);
        assert_eq!(below(&[("groups", "")], partition.clone()), None);
        let reason = "older than max_age; no groups are listed";
        assert_eq!(decide(&[("max_age", "1h")], partition), Some((10, reason.into())));
    }

    #[test]
    fn a_segment_with_unstable_records_stays() {
        let partition = log(&[999; 3], &[("audit", 30)]).with_last_stable_offset(19);
        assert_eq!(below(&[ONE, ("max_age", "1s"), ("max_bytes", "0")], partition), Some(10));
    }

    #[test]
    fn an_active_segment_that_is_read_goes_once_it_is_old_enough() {
        assert_eq!(below(&[ONE], log(&[60, 9], &[("audit", 20)])), Some(10));
        let mut trickling = log(&[60, 10], &[("audit", 20)]);
        trickling.segments[1].last_write = NOW;
        assert_eq!(below(&[ONE], trickling.clone()), Some(20));
        assert_eq!(below(&[ONE, ("roll_after", "1h")], trickling), Some(10));
    }

    #[test]
    fn a_partition_that_is_empty_again_is_left_alone() {
        let empty = Segment::new(20..20, ByteSize::ZERO).with_active(true);
        let partition = log(&[], &[("audit", 20)]).with_segments([empty]);
        assert_eq!(below(&[ONE, ("max_bytes", "0")], partition), None);
    }

    #[test]
    fn max_bytes_deletes_unread_records_but_leaves_that_much() {
        let partition = log(&[0; 4], &[("audit", 10)]);
        assert_eq!(below(&[ONE, ("max_bytes", "201")], partition.clone()), Some(10));
        let reason = "over max_bytes; the slowest group, audit, is at 10";
        assert_eq!(decide(&[ONE, ("max_bytes", "200")], partition), Some((20, reason.into())));
    }

    #[test]
    fn max_age_goes_by_the_write_and_not_by_record_timestamps() {
        let mut partition = log(&[60, 59, 0], &[]);
        partition.segments[0].largest_timestamp = Some(Timestamp::from_millis(i64::MAX));
        partition.segments[1].largest_timestamp = Some(Timestamp::EPOCH);
        let reason = "older than max_age; group audit has no commit within the log";
        assert_eq!(decide(&[ONE, ("max_age", "1h")], partition), Some((10, reason.into())));
    }
}
