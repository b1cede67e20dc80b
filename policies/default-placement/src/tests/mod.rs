//! Every plan that a test asks for goes through [`audit`], which shares no code with the policy.

mod audit;
mod goals;
mod occasions;
mod random;

use ottla_policy_sdk::{
    Assignment, ByteSize, GoalStatus, Placement, PlacementAnswer, PlacementFacts, Timestamp, Topic,
    Volume,
};

use super::Spread;

const RACKS: &str = "RackAwareGoal";
const EVEN_RACKS: &str = "RackAwareDistributionGoal";
const REPLICA_CAPACITY: &str = "ReplicaCapacityGoal";
const DISK_CAPACITY: &str = "DiskCapacityGoal";
const REPLICAS: &str = "ReplicaDistributionGoal";
const DISK_USE: &str = "DiskUsageDistributionGoal";
const TOPICS: &str = "TopicReplicaDistributionGoal";
const LEADERS: &str = "LeaderReplicaDistributionGoal";
const PREFERRED: &str = "PreferredLeaderElectionGoal";
const TRAFFIC: &str = "LeaderBytesInDistributionGoal";

/// Volume `n` is in the rack that the `n`th letter names, counting from 1. Each holds 1,000 MiB.
fn broker(racks: &str) -> PlacementFacts {
    let volumes = (1..).zip(racks.chars()).map(|(id, rack)| Volume::new(id, rack));
    let volumes = volumes.map(|volume| volume.with_usage(ByteSize::ZERO, ByteSize::mib(1000)));
    PlacementFacts::new(Timestamp::EPOCH, volumes)
}

/// Adds partitions of so many MiB to a topic, and requests them with the factor that they have.
fn add(facts: &mut PlacementFacts, topic: &str, replicas: &[i32], sizes: &[u64]) {
    let first = facts.assignments.iter().filter(|it| it.topic == topic).count() as i32;
    for (index, &size) in (first..).zip(sizes) {
        let size = ByteSize::mib(size);
        facts.assignments.push(Assignment::new(topic, index, replicas).with_local_bytes(size));
        let holders = facts.volumes.iter_mut().filter(|volume| replicas.contains(&volume.id));
        holders.for_each(|volume| volume.used = volume.used + size);
    }
    let indexes = first..first + sizes.len() as i32;
    *facts = facts.clone().with_requests(Topic::new(topic), indexes, replicas.len() as u16);
}

struct Plan {
    answer: PlacementAnswer,
    /// The same question, once the plan is carried out.
    after: PlacementFacts,
    copies: usize,
    mib_copied: u64,
}

impl Plan {
    fn status(&self, goal: &str) -> GoalStatus {
        self.answer.goals.iter().find(|it| it.name == goal).unwrap().status
    }

    fn replicas(&self) -> Vec<Vec<i32>> {
        self.after.assignments.iter().map(|it| it.replicas.clone()).collect()
    }

    /// In MiB.
    fn used(&self) -> Vec<u64> {
        self.after.volumes.iter().map(|volume| volume.used.as_u64() >> 20).collect()
    }
}

fn plan(facts: &PlacementFacts) -> Plan {
    let answer = Spread.placement(facts);
    assert!(!answer.refused, "{}", answer.reason);
    assert_eq!(answer, Spread.placement(facts), "it is not deterministic");
    let plan = audit::carry_out(facts, answer);
    audit::check_statuses(facts, &plan);
    assert_eq!(Spread.placement(&plan.after).proposals, [], "a second plan finds more to do");
    plan
}
