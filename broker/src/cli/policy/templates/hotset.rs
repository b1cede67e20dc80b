//! Uploads every closed segment, and keeps it on the disk until nobody has used it for a while.

use std::time::Duration;

use ottla_policy_sdk::{Hotset, HotsetAnswer, LogFacts, Segment, export};

/// The fields are the policy's parameters: `--param idle=30m`.
#[derive(serde::Deserialize)]
struct EvictIdle {
    /// An hour by default.
    idle: Option<Duration>,
}

export!(EvictIdle: Hotset);

impl Hotset for EvictIdle {
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
        let cutoff = facts.now - self.idle.unwrap_or(Duration::from_hours(1));
        let is_busy = |s: &&Segment| s.last_write > cutoff || s.last_read > Some(cutoff);
        let mut answer = HotsetAnswer::default();
        for partition in &facts.partitions {
            let local = partition.segments.iter().filter(|segment| segment.tier.is_local());
            let busy_from = local.filter(is_busy).map(|segment| segment.base_offset).min();
            let action = answer.act_on(partition, "closed segments go up, idle ones go out");
            action.upload_below = Some(partition.last_stable_offset);
            // Only what is in the tier may leave the disk.
            action.evict_below =
                Some(partition.uploaded_below().min(busy_from.unwrap_or(i64::MAX)));
        }
        answer
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Partition, TierState, Timestamp, Topic};

    use super::*;

    #[test]
    fn a_segment_that_was_just_read_stays() {
        let now = Timestamp::EPOCH + Duration::from_hours(2);
        let uploaded = |offsets| Segment::new(offsets, ByteSize::mib(1)).with_tier(TierState::Both);
        let segments = [uploaded(0..100), uploaded(100..200).with_last_read(now)];
        let partition = Partition::new(Topic::new("clicks"), 0).with_segments(segments);
        let facts = LogFacts::new(now).with_partitions([partition]);

        assert_eq!(EvictIdle { idle: None }.hotset(&facts).actions[0].evict_below, Some(100));
    }
}
