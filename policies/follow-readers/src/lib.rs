//! Keeps on the disk what is in use or about to be read, and uploads everything at once, so that
//! any of it can leave when a volume fills up.
//!
//! The disk holds an unbroken range of offsets, so a segment that stays keeps all newer ones too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::time::Duration;

use ottla_policy_sdk::{
    ByteSize, Hotset, HotsetAnswer, LogFacts, Partition, Segment, Share, Timestamp, export,
};

/// A full volume closes no smaller segment. It may stay full, and would close one at every pass.
const ROLL_BYTES_MIN: ByteSize = ByteSize::mib(16);

/// The policy and its parameters.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default)]
pub struct FollowReaders {
    /// A segment that no reader needs leaves this long after its last write or read. An hour by
    /// default.
    pub idle: Duration,
    /// A reader that is still in the tier needs the local segments once they are no further ahead
    /// than this. 1 GiB by default.
    pub lookahead: ByteSize,
    /// A volume that is fuller than this loses its coldest segments. 80% by default.
    pub max_usage: Share,
}

impl Default for FollowReaders {
    fn default() -> Self {
        let (idle, lookahead) = (Duration::from_hours(1), ByteSize::gib(1));
        Self { idle, lookahead, max_usage: Share::percent(80) }
    }
}

export!(FollowReaders: Hotset);

impl Hotset for FollowReaders {
    fn hotset(&self, facts: &LogFacts) -> HotsetAnswer {
        let mut plans = Vec::from_iter(facts.partitions.iter().map(|it| self.plan(it, facts.now)));
        self.relieve_volumes(facts, &mut plans);
        let mut answer = HotsetAnswer::default();
        plans.iter().for_each(|plan| plan.add_to(&mut answer));
        answer
    }
}

impl FollowReaders {
    /// What becomes of a partition while there is room.
    fn plan<'a>(&self, partition: &'a Partition, now: Timestamp) -> Plan<'a> {
        let live = partition.live_segments();
        let (remote, local) = live.split_at(live.partition_point(|it| !it.tier.is_local()));
        let needed_from = self.needed_from(partition, remote);
        let mut plan = Plan { partition, local, needed_from, leaving: 0, full_volume: None };

        let cutoff = now - self.idle;
        while plan.next().is_some_and(|next| !plan.is_needed(next) && last_use(next) <= cutoff) {
            plan.leaving += 1;
        }
        plan
    }

    /// The lowest offset that a reader or a live group is at, of those in reach of the disk.
    fn needed_from(&self, partition: &Partition, remote: &[Segment]) -> Option<i64> {
        let mut distance = ByteSize::ZERO;
        let out_of_reach = remote.iter().rfind(|segment| {
            distance = distance + segment.bytes;
            distance > self.lookahead
        });
        let reach = out_of_reach.map_or(0, |segment| segment.end_offset);

        let groups = partition.commits.iter().filter(|it| it.alive).map(|it| it.offset);
        let readers = partition.readers.iter().map(|reader| reader.offset);
        readers.chain(groups).filter(|&offset| offset >= reach).min()
    }

    /// Lets more segments leave, the coldest of all partitions first, until no volume is too full.
    fn relieve_volumes(&self, facts: &LogFacts, plans: &mut [Plan]) {
        let mut excess = Excess::over(self.max_usage, facts);
        for plan in &*plans {
            excess.free(plan.partition, &plan.local[..plan.leaving]);
        }

        let place = |index, plan: &Plan| Some(Reverse((plan.warmth()?, index)));
        let places = plans.iter().enumerate().filter_map(|(index, plan)| place(index, plan));
        let mut line = BinaryHeap::from_iter(places);
        while let Some(Reverse((_, index))) = line.pop() {
            let plan = &mut plans[index];
            let Some(volume) = excess.full_volume(plan.partition) else { continue };
            if plan.next().is_some_and(|next| next.active && next.bytes < ROLL_BYTES_MIN) {
                continue;
            }
            excess.free(plan.partition, &plan.local[plan.leaving..=plan.leaving]);
            (plan.leaving, plan.full_volume) = (plan.leaving + 1, Some(volume));
            line.extend(place(index, plan));
        }
    }
}

fn last_use(segment: &Segment) -> Timestamp {
    segment.last_read.map_or(segment.last_write, |read| read.max(segment.last_write))
}

/// What becomes of one partition.
struct Plan<'a> {
    partition: &'a Partition,
    /// Its segments on the disk, oldest first.
    local: &'a [Segment],
    needed_from: Option<i64>,
    /// How many of those are to leave. All are in the tier, but for an active one at the end.
    leaving: usize,
    /// The volume for whose sake some leave early.
    full_volume: Option<i32>,
}

impl<'a> Plan<'a> {
    /// The oldest segment that stays, if it could be evicted or rolled. An active one has to wait
    /// for all others to be uploaded, or a store that is down would cause tiny segments.
    fn next(&self) -> Option<&'a Segment> {
        self.local.get(self.leaving).filter(|next| {
            next.tier.is_remote() || next.active && next.base_offset < next.end_offset
        })
    }

    fn is_needed(&self, segment: &Segment) -> bool {
        self.needed_from.is_some_and(|offset| offset < segment.end_offset)
    }

    /// What a reader needs is warmer than anything that none does.
    fn warmth(&self) -> Option<(bool, Timestamp)> {
        self.next().map(|next| (self.is_needed(next), last_use(next)))
    }

    fn add_to(&self, answer: &mut HotsetAnswer) {
        let Partition { topic, last_stable_offset, .. } = self.partition;
        let copies = topic.configs.parse("remote.log.copy.disable") != Some(true);
        let closed =
            self.local.iter().rfind(|it| !it.active && it.end_offset <= *last_stable_offset);
        let upload = closed.filter(|last| copies && !last.tier.is_remote());
        let leaving = &self.local[..self.leaving];
        let evict = leaving.iter().rfind(|segment| segment.tier.is_remote());
        let roll = copies && leaving.last().is_some_and(|last| last.active);

        let mut reason = match (self.full_volume, evict.is_some() || roll) {
            (Some(id), true) => format!("the coldest on volume {id}, which is over max_usage"),
            (None, true) => "idle, and no reader needs it next".into(),
            (_, false) if upload.is_some() => "closed and due for upload".into(),
            (_, false) => return,
        };
        if let Some(offset) = self.needed_from {
            reason += &format!("; the last reader in reach is at {offset}");
        }
        let action = answer.act_on(self.partition, reason);
        action.upload_below = upload.map(|segment| segment.end_offset);
        action.evict_below = evict.map(|segment| segment.end_offset);
        action.roll = roll;
    }
}

/// How much each volume, by id, has yet to lose.
struct Excess(BTreeMap<i32, ByteSize>);

impl Excess {
    fn over(limit: Share, facts: &LogFacts) -> Self {
        let measured = facts.volumes.iter().filter(|it| it.online && it.capacity > ByteSize::ZERO);
        let mut excess = BTreeMap::new();
        excess.extend(measured.map(|it| (it.id, it.used - limit.of(it.capacity))));
        Self(excess)
    }

    fn full_volume(&self, partition: &Partition) -> Option<i32> {
        partition.replicas.iter().copied().find(|id| self.0.get(id) > Some(&ByteSize::ZERO))
    }

    /// A segment that is only rolled frees nothing yet, and its upload may never succeed.
    fn free(&mut self, partition: &Partition, segments: &[Segment]) {
        let freed = segments.iter().filter(|it| it.tier.is_remote()).map(|it| it.bytes).sum();
        for &id in &partition.replicas {
            self.0.entry(id).and_modify(|excess| *excess = *excess - freed);
        }
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::TierState::{self, Both, Local, Remote};
    use ottla_policy_sdk::{Commit, Reader, Topic, Volume};

    use super::*;

    const NOW: Timestamp = Timestamp::from_millis(1_000_000_000);
    const OLD: [(TierState, u64); 4] = [(Both, 90), (Both, 90), (Both, 90), (Local, 0)];

    /// Segments of 10 records and 1 GiB on volume 1, written so many minutes ago. The last is
    /// active.
    fn log(name: &str, segments: &[(TierState, u64)]) -> Partition {
        let count = segments.len() as i64;
        let segments = (0..).zip(segments).map(|(n, &(tier, age))| {
            let written = NOW - Duration::from_mins(age);
            Segment::new(n * 10..n * 10 + 10, ByteSize::gib(1))
                .with_writes(written, written)
                .with_tier(tier)
                .with_active(n + 1 == count)
        });
        Partition::new(Topic::new(name), 0).with_segments(segments).with_replicas([1])
    }

    fn read_at(partition: Partition, offsets: &[i64]) -> Partition {
        partition.with_readers(offsets.iter().map(|&offset| Reader::new(offset, NOW)))
    }

    /// `used` is the GiB taken of each volume's 100.
    fn answer(used: &[u64], partitions: &[Partition]) -> HotsetAnswer {
        let volumes = (1..).zip(used).map(|(id, &used)| {
            Volume::new(id, "a").with_usage(ByteSize::gib(used), ByteSize::gib(100))
        });
        let facts = LogFacts::new(NOW).with_volumes(volumes).with_partitions(partitions.to_vec());
        FollowReaders::default().hotset(&facts)
    }

    /// Upload below, evict below, roll.
    fn decide(used: u64, partition: Partition) -> (Option<i64>, Option<i64>, bool) {
        let action = answer(&[used], &[partition]).actions.pop();
        action.map(|a| (a.upload_below, a.evict_below, a.roll)).unwrap_or_default()
    }

    /// Each eviction as `TOPIC<OFFSET`.
    fn evictions(used: &[u64], partitions: &[Partition]) -> String {
        let actions = answer(used, partitions).actions.into_iter();
        let each = actions.filter_map(|it| Some(format!("{}<{}", it.topic, it.evict_below?)));
        Vec::from_iter(each).join(" ")
    }

    #[test]
    fn closed_stable_segments_are_uploaded_at_once() {
        let partition = log("t", &[(Both, 0), (Local, 0), (Local, 0), (Local, 0)]);
        assert_eq!(decide(0, partition.clone()), (Some(30), None, false));
        assert_eq!(decide(0, partition.with_last_stable_offset(29)), (Some(20), None, false));
    }

    #[test]
    fn disabled_copying_stops_uploads_and_rolls() {
        let topic = Topic::new("t").with_configs([("remote.log.copy.disable", "true")]);
        for segments in [&[(Both, 90), (Local, 90), (Local, 90)][..], &[(Both, 90), (Local, 90)]] {
            let mut partition = log("t", segments);
            partition.topic = topic.clone().into();
            assert_eq!(decide(100, partition), (None, Some(10), false));
        }
    }

    #[test]
    fn a_segment_leaves_once_it_is_neither_written_nor_read() {
        let mut partition = log("t", &[(Both, 90), (Both, 60), (Both, 59), (Local, 0)]);
        assert_eq!(decide(0, partition.clone()), (None, Some(20), false));
        partition.segments[1].last_read = Some(NOW);
        assert_eq!(decide(0, partition), (None, Some(10), false));
    }

    #[test]
    fn what_is_not_uploaded_stays_however_full_the_volume_is() {
        let partition = log("t", &[(Remote, 90), (Both, 90), (Local, 90), (Local, 90)]);
        assert_eq!(decide(100, partition), (Some(30), Some(20), false));
    }

    #[test]
    fn a_lagging_reader_keeps_what_is_ahead_of_it() {
        assert_eq!(decide(0, read_at(log("t", &OLD), &[19, 40])).1, Some(10));
        assert_eq!(decide(0, read_at(log("t", &OLD), &[20])).1, Some(20));
        assert_eq!(decide(0, read_at(log("t", &OLD), &[40])).1, Some(30));
    }

    #[test]
    fn a_group_counts_while_it_is_alive() {
        let commits = [
            Commit::new("gone", 0).with_alive(false),
            Commit::new("reset", -1),
            Commit::new("on", 25),
        ];
        assert_eq!(decide(0, log("t", &OLD).with_commits(commits)).1, Some(20));
    }

    #[test]
    fn a_reader_in_the_tier_counts_once_it_is_near() {
        let partition = log("t", &[(Remote, 90), (Remote, 90), (Both, 90), (Local, 0)]);
        assert_eq!(decide(0, read_at(partition.clone(), &[9])).1, Some(30));
        assert_eq!(decide(0, read_at(partition, &[9, 10])).1, None);
    }

    #[test]
    fn an_idle_active_segment_is_rolled_unless_it_is_empty() {
        let mut partition = read_at(log("t", &[(Both, 90), (Local, 90)]), &[20]);
        assert_eq!(decide(0, partition.clone()), (None, Some(10), true));
        partition.segments[1].end_offset = 10;
        assert_eq!(decide(0, partition), (None, Some(10), false));
    }

    #[test]
    fn a_full_volume_loses_the_coldest_first_and_no_more_than_it_must() {
        let logs = [
            log("a", &[(Both, 90), (Both, 30), (Both, 10), (Local, 0)]),
            log("b", &[(Both, 40), (Both, 20), (Local, 0)]),
        ];
        for (used, expected) in [(81, "a<10"), (82, "a<10 b<10"), (83, "a<20 b<10")] {
            assert_eq!(evictions(&[used], &logs), expected);
        }
        let reason = "the coldest on volume 1, which is over max_usage";
        assert_eq!(answer(&[82], &logs).actions[1].reason, reason);
    }

    #[test]
    fn what_a_reader_needs_goes_last() {
        let logs = [read_at(log("needed", &OLD), &[0]), log("fresh", &[(Both, 1), (Local, 0)])];
        assert_eq!(evictions(&[81], &logs), "fresh<10");
        assert_eq!(evictions(&[82], &logs), "needed<10 fresh<10");
    }

    #[test]
    fn an_eviction_relieves_every_replica_and_spares_other_volumes() {
        let on = |name, age, replicas: &[i32]| {
            log(name, &[(Both, age), (Local, 0)]).with_replicas(replicas.to_vec())
        };
        let logs = [on("roomy", 50, &[3]), on("mirrored", 40, &[1, 2]), on("single", 30, &[2])];
        assert_eq!(evictions(&[81, 81, 0], &logs), "mirrored<10");
    }

    #[test]
    fn a_full_volume_rolls_only_a_segment_that_is_worth_it() {
        let mut partition = log("t", &[(Local, 0)]);
        assert_eq!(decide(81, partition.clone()), (None, None, true));
        partition.segments[0].bytes = ByteSize::mib(1);
        assert_eq!(decide(81, partition), (None, None, false));
    }

    #[test]
    fn a_volume_of_unknown_capacity_is_never_full() {
        let facts = LogFacts::new(NOW)
            .with_volumes([Volume::new(1, "a").with_usage(ByteSize::gib(9), ByteSize::ZERO)])
            .with_partitions([log("t", &[(Both, 1), (Local, 0)])]);
        assert_eq!(FollowReaders::default().hotset(&facts).actions, []);
    }
}
