//! The goals, under Cruise Control's names.

use ottla_policy_sdk::{GoalStatus, PlacementFacts};

use super::bands::Bands;
use super::layout::{Layout, Racks, has_stand_in};
use super::load::Measure;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// Every partition is spread at least this well.
    Racks(Racks),
    Capacity(Measure),
    Even(Measure),
    EvenTopics,
}

/// In the order that applies unless the request gives one.
const DEFAULTS: [(&str, Goal); 8] = [
    ("RackAwareGoal", Goal::Racks(Racks::Apart)),
    ("ReplicaCapacityGoal", Goal::Capacity(Measure::Replicas)),
    ("DiskCapacityGoal", Goal::Capacity(Measure::Bytes)),
    ("ReplicaDistributionGoal", Goal::Even(Measure::Replicas)),
    ("DiskUsageDistributionGoal", Goal::Even(Measure::Bytes)),
    ("TopicReplicaDistributionGoal", Goal::EvenTopics),
    ("LeaderReplicaDistributionGoal", Goal::Even(Measure::Leaders)),
    ("LeaderBytesInDistributionGoal", Goal::Even(Measure::Traffic)),
];

/// Worth sparing even before their turn, and whether or not they are wanted.
pub const EVEN: [Goal; 5] = [
    Goal::Even(Measure::Replicas),
    Goal::Even(Measure::Bytes),
    Goal::EvenTopics,
    Goal::Even(Measure::Leaders),
    Goal::Even(Measure::Traffic),
];

const OPTIONAL: (&str, Goal) = ("RackAwareDistributionGoal", Goal::Racks(Racks::Even));

/// It takes no search: the layout starts out with the first replicas leading.
const PREFERRED_LEADERS: &str = "PreferredLeaderElectionGoal";

/// Volumes share their cores and network, and each is one disk. The last two goals are about
/// topics and sets of brokers that Cruise Control's own configuration picks.
const NOT_APPLICABLE: [&str; 11] = [
    "CpuCapacityGoal",
    "CpuUsageDistributionGoal",
    "NetworkInboundCapacityGoal",
    "NetworkInboundUsageDistributionGoal",
    "NetworkOutboundCapacityGoal",
    "NetworkOutboundUsageDistributionGoal",
    "PotentialNwOutGoal",
    "IntraBrokerDiskCapacityGoal",
    "IntraBrokerDiskUsageDistributionGoal",
    "MinTopicLeadersPerBrokerGoal",
    "BrokerSetAwareGoal",
];

impl Goal {
    /// Each name with its goal, or with its status if there is nothing to search for.
    pub fn wanted<'a>(
        facts: &'a PlacementFacts,
        layout: &Layout,
    ) -> Vec<(&'a str, Result<Self, GoalStatus>)> {
        let mut names = Vec::from_iter(facts.goals.iter().map(String::as_str));
        if names.is_empty() {
            names.extend(DEFAULTS.map(|(name, _)| name));
        }
        names.into_iter().map(|name| Self::look_up(name, facts, layout)).collect()
    }

    /// A name that is known comes back in its proper case.
    fn look_up<'a>(
        name: &'a str,
        facts: &PlacementFacts,
        layout: &Layout,
    ) -> (&'a str, Result<Self, GoalStatus>) {
        let is_it = |known: &str| known.eq_ignore_ascii_case(name);
        if let Some(&(name, goal)) = DEFAULTS.iter().chain([&OPTIONAL]).find(|it| is_it(it.0)) {
            let can_be_judged = goal.can_be_judged(facts, layout);
            (name, if can_be_judged { Ok(goal) } else { Err(GoalStatus::NotApplicable) })
        } else if let Some(name) = NOT_APPLICABLE.into_iter().find(|it| is_it(it)) {
            (name, Err(GoalStatus::NotApplicable))
        } else if is_it(PREFERRED_LEADERS) {
            (PREFERRED_LEADERS, Err(status_of_preferred_leaders(facts, layout)))
        } else {
            (name, Err(GoalStatus::Unknown))
        }
    }

    fn can_be_judged(self, facts: &PlacementFacts, layout: &Layout) -> bool {
        match self {
            Self::Capacity(Measure::Bytes) | Self::Even(Measure::Bytes) => layout.has_capacities(),
            Self::Even(Measure::Traffic) => {
                facts.assignments.iter().any(|it| it.written_per_second.is_some())
            }
            _ => true,
        }
    }

    /// On the whole broker, and not only for the requested partitions.
    pub fn is_met(self, layout: &Layout, bands: &Bands) -> bool {
        let holds = |topic| {
            layout
                .usable
                .iter()
                .all(|&volume| bands.gauge(self, layout, topic, volume).excess() == 0.0)
        };
        match self {
            Self::Racks(wanted) => layout.worst_spread() <= wanted,
            Self::EvenTopics => (0..layout.topic_count).all(holds),
            Self::Capacity(_) | Self::Even(_) => holds(0),
        }
    }

    pub fn is_about_all_replicas(self) -> bool {
        matches!(self, Self::Capacity(Measure::Replicas) | Self::Even(Measure::Replicas))
    }

    /// What a step must shift to be of use.
    pub fn measure(self) -> Measure {
        match self {
            Self::Capacity(measure) | Self::Even(measure) => measure,
            Self::Racks(_) | Self::EvenTopics => Measure::Replicas,
        }
    }
}

pub fn restores_leaders(facts: &PlacementFacts) -> bool {
    facts.goals.iter().any(|name| name.eq_ignore_ascii_case(PREFERRED_LEADERS))
}

/// Any plan leaves the partitions that it was asked about with their first replicas leading.
fn status_of_preferred_leaders(facts: &PlacementFacts, layout: &Layout) -> GoalStatus {
    let requested = layout.partitions.iter().filter(|it| it.before.is_some_and(has_stand_in));
    match facts.assignments.iter().filter(|it| has_stand_in(it)).count() {
        0 => GoalStatus::AlreadyMet,
        all if all == requested.count() => GoalStatus::Fixed,
        _ => GoalStatus::Violated,
    }
}
