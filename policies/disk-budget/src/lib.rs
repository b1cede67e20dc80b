//! Keeps many topics within one budget of disk space: the lowest priority goes first, and within a
//! priority what was written longest ago.
//!
//! Wherever it cannot delete what is next in line, it goes over the budget rather than take
//! something more valuable in its place.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ottla_policy_sdk::{
    ByteSize, LogFacts, ParameterError, Partition, Retention, RetentionAnswer, Segment, Timestamp,
    Topic, export, log,
};

/// The policy and its parameters.
#[derive(Clone, Debug, serde::Deserialize)]
pub struct DiskBudget {
    /// How much the topics may hold on the local disks, every replica counted. It has no default.
    pub budget: ByteSize,
    /// For topics without the config `policy.param.priority`. The first that matches counts, and
    /// without one the priority is 0.
    #[serde(default)]
    pub priorities: Vec<Priority>,
    /// Whether tiered topics take part. By default they do not: eviction frees their disk space at
    /// no loss, whereas deleting a local segment takes all older ones in the tier with it.
    #[serde(default)]
    pub include_tiered: bool,
}

/// `NAME:NUMBER` for one topic, or `PREFIX*:NUMBER` for many. A higher number is kept longer.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Priority {
    pattern: String,
    value: i32,
}

impl TryFrom<String> for Priority {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A pattern that no topic can match would leave those it meant with the wrong priority.
        let is_pattern = |pattern: &str| {
            let name = pattern.strip_suffix('*').unwrap_or(pattern);
            !pattern.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        let parts = text.split_once(':').filter(|(pattern, _)| is_pattern(pattern));
        parts
            .and_then(|(pattern, value)| {
                Some(Self { pattern: pattern.into(), value: value.parse().ok()? })
            })
            .ok_or_else(|| format!("`{text}` is not a priority such as orders:10 or logs-*:-1"))
    }
}

impl Priority {
    fn matches(&self, topic: &str) -> bool {
        self.pattern
            .strip_suffix('*')
            .map_or(topic == self.pattern, |start| topic.starts_with(start))
    }
}

export!(DiskBudget: Retention);

impl Retention for DiskBudget {
    fn retention(&self, facts: &LogFacts) -> RetentionAnswer {
        let mut tenants = self.tenants(facts);
        let used: ByteSize = tenants.iter().map(|tenant| tenant.cost(tenant.local)).sum();

        // Only a partition's oldest segment can go, so each partition has one place in the line.
        let place = |index, tenant: &Tenant| Some(Reverse((tenant.rank()?, index)));
        let places = tenants.iter().enumerate().filter_map(|(index, tenant)| place(index, tenant));
        let mut line = BinaryHeap::from_iter(places);
        let mut excess = used - self.budget;
        while excess > ByteSize::ZERO
            && let Some(Reverse((_, index))) = line.pop()
        {
            excess = excess - tenants[index].give_up_oldest();
            line.extend(place(index, &tenants[index]));
        }

        let mut answer = RetentionAnswer::default();
        let over = format!("{used} on disk is over the budget of {}", self.budget);
        for tenant in &tenants {
            if let Some(offset) = tenant.cut() {
                let reason = format!("{over}; the oldest of priority {}", tenant.priority);
                answer.delete_below(tenant.partition, offset, reason);
            }
        }
        answer
    }
}

impl DiskBudget {
    /// The partitions that share the budget. The others neither count nor lose anything.
    fn tenants<'a>(&self, facts: &'a LogFacts) -> Vec<Tenant<'a>> {
        let (mut tenants, mut tiered) = (Vec::new(), 0);
        for partitions in facts.partitions.chunk_by(|a, b| a.topic.name == b.topic.name) {
            let topic = &partitions[0].topic;
            match self.priority(topic) {
                Ok(_) if !self.include_tiered && is_tiered(partitions) => tiered += 1,
                Ok(priority) => {
                    tenants.extend(partitions.iter().map(|it| Tenant::new(it, priority)))
                }
                Err(error) => log::warn(format!("{} is outside the budget: {error}", topic.name)),
            }
        }
        if tiered > 0 {
            log::info(format!("tiered topics outside the budget: {tiered}; see include_tiered"));
        }
        tenants
    }

    fn priority(&self, topic: &Topic) -> Result<i32, ParameterError> {
        let listed = || self.priorities.iter().find(|priority| priority.matches(&topic.name));
        Ok(topic.parameter("priority")?.or_else(|| Some(listed()?.value)).unwrap_or(0))
    }
}

/// A topic that has stopped tiering may still have its history in the tier.
fn is_tiered(partitions: &[Partition]) -> bool {
    partitions[0].topic.configs.parse("remote.storage.enable") == Some(true)
        || partitions.iter().any(|it| it.uploaded_below() > it.log_start_offset)
}

/// A partition that shares the budget.
struct Tenant<'a> {
    partition: &'a Partition,
    priority: i32,
    /// Its segments on the disk, oldest first.
    local: &'a [Segment],
    /// How many of those are over the budget.
    given_up: usize,
}

impl<'a> Tenant<'a> {
    fn new(partition: &'a Partition, priority: i32) -> Self {
        let live = partition.live_segments();
        let local = &live[live.partition_point(|segment| !segment.tier.is_local())..];
        Self { partition, priority, local, given_up: 0 }
    }

    fn cost(&self, segments: &[Segment]) -> ByteSize {
        let bytes: ByteSize = segments.iter().map(|segment| segment.bytes).sum();
        let copies = self.partition.replicas.len().max(1) as u64;
        ByteSize::new(bytes.as_u64().saturating_mul(copies))
    }

    /// The lowest rank gives up a segment next. `None` when there is nothing more to gain.
    fn rank(&self) -> Option<(i32, Timestamp)> {
        let oldest = self.local.get(self.given_up).filter(|it| it.base_offset < it.end_offset)?;
        Some((self.priority, oldest.last_write))
    }

    /// Returns the space that this frees.
    fn give_up_oldest(&mut self) -> ByteSize {
        self.given_up += 1;
        self.cost(&self.local[self.given_up - 1..self.given_up])
    }

    /// Segments with unstable records wait for a later pass.
    fn cut(&self) -> Option<i64> {
        let ends = self.local[..self.given_up].iter().map(|segment| segment.end_offset);
        ends.take_while(|&end| end <= self.partition.last_stable_offset).last()
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{TierState, from_parameters};

    use super::*;

    fn topic(name: &str, priority: &str) -> Topic {
        Topic::new(name).with_configs([("policy.param.priority", priority)])
    }

    /// Segments of 10 records and 100 bytes, written at these times. The last is active.
    fn log(topic: Topic, writes: &[i64]) -> Partition {
        Partition::new(topic, 0).with_segments((0..).zip(writes).map(|(n, &time)| {
            let time = Timestamp::from_millis(time);
            Segment::new(n * 10..n * 10 + 10, ByteSize::new(100))
                .with_writes(time, time)
                .with_active(n + 1 == writes.len() as i64)
        }))
    }

    fn answer(parameters: &[(&str, &str)], partitions: &[Partition]) -> RetentionAnswer {
        let facts = LogFacts::new(Timestamp::EPOCH).with_partitions(partitions.to_vec());
        from_parameters::<DiskBudget>(parameters).unwrap().retention(&facts)
    }

    /// Each deletion as `TOPIC<OFFSET`.
    fn cuts(parameters: &[(&str, &str)], partitions: &[Partition]) -> String {
        let deletions = answer(parameters, partitions).deletions;
        Vec::from_iter(deletions.iter().map(|it| format!("{}<{}", it.topic, it.below))).join(" ")
    }

    #[test]
    fn within_a_priority_the_oldest_go_until_the_rest_fits() {
        let logs = [log(Topic::new("a"), &[1, 4, 5]), log(Topic::new("b"), &[2, 3, 6])];
        for (budget, expected) in
            [("600", ""), ("599", "a<10"), ("300", "a<10 b<20"), ("0", "a<30 b<30")]
        {
            assert_eq!(cuts(&[("budget", budget)], &logs), expected);
        }
    }

    #[test]
    fn a_lower_priority_goes_whole_before_a_higher_one_is_touched() {
        let logs = [log(topic("high", "1"), &[1, 2]), log(topic("low", "-1"), &[8, 9])];
        assert_eq!(cuts(&[("budget", "200")], &logs), "low<20");
        assert_eq!(cuts(&[("budget", "199")], &logs), "high<10 low<20");
        let reason = "400 B on disk is over the budget of 300 B; the oldest of priority -1";
        assert_eq!(answer(&[("budget", "300")], &logs).deletions[0].reason, reason);
    }

    #[test]
    fn a_clock_that_went_back_frees_no_more_than_is_needed() {
        let logs = [log(Topic::new("a"), &[9, 1, 1]), log(Topic::new("b"), &[5])];
        assert_eq!(cuts(&[("budget", "200")], &logs), "a<10 b<10");
    }

    #[test]
    fn a_topics_own_priority_beats_the_first_that_is_listed() {
        let parameters = [("budget", "0"), ("priorities", "logs-audit:9, logs-*:-1, orders:5")];
        let policy: DiskBudget = from_parameters(&parameters).unwrap();
        for (name, priority) in [("logs-audit", 9), ("logs-web", -1), ("orders", 5), ("orders2", 0)]
        {
            assert_eq!(policy.priority(&Topic::new(name)), Ok(priority), "{name}");
        }
        assert_eq!(policy.priority(&topic("orders", "2")), Ok(2));
    }

    #[test]
    fn wrong_parameters_are_refused() {
        assert!(from_parameters::<DiskBudget>(&[]).is_err());
        for wrong in ["orders", "orders:high", ":1", "*-logs:1", "a|b:1"] {
            let parsed = from_parameters::<DiskBudget>(&[("budget", "1"), ("priorities", wrong)]);
            assert!(parsed.unwrap_err().to_string().contains("is not a priority"), "{wrong}");
        }
    }

    #[test]
    fn a_wrong_priority_costs_neither_its_topic_nor_another_anything() {
        let logs = [log(topic("typo", "hihg"), &[1, 2, 3]), log(Topic::new("b"), &[4, 5])];
        assert_eq!(cuts(&[("budget", "200")], &logs), "");
        assert_eq!(cuts(&[("budget", "100")], &logs), "b<10");
    }

    #[test]
    fn an_open_transaction_does_not_turn_the_deletion_on_others() {
        let low = log(topic("low", "0"), &[1, 2, 3]).with_last_stable_offset(15);
        assert_eq!(cuts(&[("budget", "200")], &[low, log(topic("high", "1"), &[1, 2])]), "low<10");
    }

    #[test]
    fn every_replica_counts_and_deleted_segments_do_not() {
        let partition = log(Topic::new("a"), &[1, 2, 3]).with_replicas([1, 2, 3]);
        let partitions = [partition.with_log_start_offset(10)];
        assert_eq!(cuts(&[("budget", "600")], &partitions), "");
        assert_eq!(cuts(&[("budget", "300")], &partitions), "a<20");
    }

    #[test]
    fn tiered_topics_take_part_only_when_asked() {
        let enabled = Topic::new("new").with_configs([("remote.storage.enable", "true")]);
        let mut logs = [log(enabled, &[5]), log(Topic::new("old"), &[1, 2, 3])];
        logs[1].segments[0].tier = TierState::Remote;
        assert_eq!(cuts(&[("budget", "0")], &logs), "");
        assert_eq!(cuts(&[("budget", "300"), ("include_tiered", "true")], &logs), "");
        assert_eq!(cuts(&[("budget", "200"), ("include_tiered", "true")], &logs), "old<20");
    }

    #[test]
    fn what_is_only_in_the_tier_never_goes_for_no_gain() {
        let evicted = Segment::new(0..10, ByteSize::gib(1)).with_tier(TierState::Remote);
        let idle = [evicted.clone(), Segment::new(10..10, ByteSize::ZERO).with_active(true)];
        let unstable = [evicted, Segment::new(10..20, ByteSize::gib(1)).with_active(true)];
        let logs = [
            log(Topic::new("idle"), &[]).with_segments(idle),
            log(Topic::new("unstable"), &[]).with_segments(unstable).with_last_stable_offset(10),
        ];
        assert_eq!(cuts(&[("budget", "0"), ("include_tiered", "true")], &logs), "");
    }

    #[test]
    fn a_hundred_thousand_segments_are_cut_evenly() {
        let writes = Vec::from_iter(0..100);
        let logs = Vec::from_iter((0..1000).map(|n| log(Topic::new(format!("t{n}")), &writes)));
        let deletions = answer(&[("budget", "4MB")], &logs).deletions;
        assert_eq!(Vec::from_iter(deletions.iter().map(|it| it.below)), [600; 1000]);
    }
}
