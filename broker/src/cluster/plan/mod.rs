//! Turns what an operator wants into moves: picks the partitions, asks the placement policy, and
//! checks what comes back. Nothing here changes the broker.

mod goals;
mod room;
mod selection;

use std::collections::{BTreeSet, HashMap};

use ottla_policy_sdk::{GoalStatus, PlacementAnswer, PlacementFacts, Proposal};

pub(crate) use goals::{GoalReport, balancedness};
pub(crate) use selection::{Obstacle, Skipped};

use self::selection::Selection;
use super::{Cluster, PartitionView, Snapshot};
use crate::lifecycle::Ongoing;
use crate::log::LogId;
use crate::policy::{PlacementError, Scope};

pub(crate) struct Intent {
    pub occasion: Occasion,
    /// The most important first. If empty, the policy chooses.
    pub goals: Vec<String>,
    /// The only volumes that may gain a replica. If empty, any may.
    pub destinations: BTreeSet<i32>,
    /// Volumes that gain none, because they were emptied on purpose.
    pub retired: BTreeSet<i32>,
    /// Topics that move only where the occasion forces them to.
    pub excluded_topics: Option<Scope>,
    pub waivers: Waivers,
}

pub(crate) enum Occasion {
    /// The replication factor for the topics that each pattern matches.
    Factors(Vec<(Scope, u16)>),
    Rebalance,
    /// A rebalance in which only the destinations gain replicas.
    Fill,
    Drain(BTreeSet<i32>),
    /// Replaces the replicas that are on offline volumes.
    Heal,
}

/// The checks that the operator has asked to skip.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waivers {
    pub racks: bool,
    pub hard_goals: bool,
    pub min_in_sync: bool,
}

pub(crate) struct Plan {
    /// Moves that are under way count as finished, or as undone.
    pub before: Snapshot,
    pub after: Snapshot,
    pub changes: Vec<PlannedMove>,
    pub skipped: Vec<Skipped>,
    pub goals: Vec<GoalReport>,
    /// The policy's, if it was asked.
    pub reason: String,
}

pub(crate) struct PlannedMove {
    pub log: LogId,
    pub topic: String,
    pub old_leader: Option<i32>,
    pub from: Vec<i32>,
    /// The leader first.
    pub to: Vec<i32>,
    /// The size of one replica.
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PlanError {
    #[error("there is no broker {id}; the ids are {known:?}")]
    UnknownVolume { id: i32, known: Vec<i32> },
    #[error("broker {0} cannot take replicas: it is offline, or is being or has been removed")]
    ClosedDestination(i32),
    #[error("no topic's whole name matches {0:?}")]
    NoTopic(String),
    #[error("topic {topic} is selected for two replication factors, {factor} and {other}")]
    TwoFactors { topic: String, factor: u16, other: u16 },
    #[error("replication factor {factor} is below the min.insync.replicas of {topic}, {minimum}")]
    UnderMinInSync { topic: String, factor: u16, minimum: usize },
    #[error("replication factor {factor} is above the {racks} rack(s) that can take replicas")]
    TooFewRacks { factor: u16, racks: usize },
    #[error("{0}")]
    Stuck(Skipped),
    #[error("the placement policy knows no goal {goal:?}; the default goals are {}", defaults.join(", "))]
    UnknownGoal { goal: String, defaults: Vec<String> },
    #[error("the hard goal {goal} cannot be met: {cause}")]
    HardGoal { goal: String, cause: String },
    #[error("the copies do not fit: {0}")]
    NoRoom(String),
    #[error(transparent)]
    Policy(#[from] PlacementError),
}

impl Cluster {
    /// Blocks.
    pub fn plan(&self, intent: &Intent, ongoing: Ongoing) -> Result<Plan, PlanError> {
        let mut before = self.snapshot();
        for partition in &mut before.partitions {
            let Some(moving) = partition.moving.take() else { continue };
            match ongoing {
                Ongoing::Finished => {
                    partition.settle_on(&moving.to.replicas, moving.to.leads_first)
                }
                Ongoing::Undone => partition.settle_on(&moving.from, false),
            }
        }
        let mut facts = self.core.placement_facts(ongoing).with_goals(&intent.goals);
        intent.close_volumes(&mut facts, &before)?;
        let Selection { requests, skipped } = Selection::of(intent, &before, &facts)?;

        let standing = self.core.policies.judge_placement(&facts)?;
        let facts = requests.iter().fold(facts, |facts, (partition, factor)| {
            facts.with_requests(partition.topic.facts.clone(), [partition.log.partition], *factor)
        });
        let answer = self.ask(facts, intent.lifted_goals(&before))?;
        let goals = goals::reports(&standing, (!requests.is_empty()).then_some(&answer.goals));
        if let Some(unknown) = goals.iter().find(|it| it.status == GoalStatus::Unknown) {
            let defaults = self.judge()?.into_iter().map(|it| it.goal).collect();
            return Err(PlanError::UnknownGoal { goal: unknown.goal.clone(), defaults });
        }

        let (after, changes) = carry_out(&before, &answer.proposals);
        let plan = Plan { before, after, changes, skipped, goals, reason: answer.reason };
        goals::check_hard_ones(&plan, intent.waivers)?;
        Ok(plan)
    }

    /// How the default policy's goals fare as things are. Blocks.
    pub fn judge(&self) -> Result<Vec<GoalReport>, PlanError> {
        let facts = self.core.placement_facts(Ongoing::Finished);
        Ok(goals::reports(&self.core.policies.judge_placement(&facts)?, None))
    }

    /// A goal that comes last holds no other back, so that is where the `lifted` ones go. It takes
    /// a first answer to learn which goals the policy chooses.
    fn ask(&self, facts: PlacementFacts, lifted: &[&str]) -> Result<PlacementAnswer, PlanError> {
        let policies = &self.core.policies;
        if lifted.is_empty() {
            return Ok(policies.placement(facts)?);
        }
        let first = policies.placement(facts.clone())?;
        let Some(order) = goals::order_without_regard_to(lifted, &first.goals) else {
            return Ok(first);
        };
        let mut second = policies.placement(facts.with_goals(order))?;
        // Topics can have different policies, which need not know each other's goals.
        if second.goals.iter().any(|it| it.status == GoalStatus::Unknown) {
            return Ok(first);
        }
        second.goals.sort_by_key(|goal| first.goals.iter().position(|it| it.name == goal.name));
        Ok(second)
    }
}

impl Intent {
    /// The capacity goals that must not keep a replica off a volume.
    fn lifted_goals(&self, snapshot: &Snapshot) -> &'static [&'static str] {
        // Replicas that have to move go ahead anyway, and are better off where there is room.
        if self.waivers.hard_goals && self.occasion.moves_freely() {
            &[goals::REPLICA_CAPACITY, goals::DISK_CAPACITY]
        } else if room::is_all_one_disk(snapshot) {
            &[goals::DISK_CAPACITY]
        } else {
            &[]
        }
    }

    /// Tells the policy which volumes must lose their replicas, and which may gain some.
    fn close_volumes(
        &self,
        facts: &mut PlacementFacts,
        snapshot: &Snapshot,
    ) -> Result<(), PlanError> {
        let drained = match &self.occasion {
            Occasion::Drain(volumes) => volumes,
            _ => &BTreeSet::new(),
        };
        if let Some(&id) =
            drained.union(&self.destinations).find(|id| !snapshot.volumes.contains_key(id))
        {
            return Err(PlanError::UnknownVolume {
                id,
                known: snapshot.volumes.keys().copied().collect(),
            });
        }
        let loads = snapshot.loads();
        for volume in &mut facts.volumes {
            let id = volume.id;
            let is_named = self.destinations.contains(&id);
            let is_retired = self.retired.contains(&id) && !is_named;
            // A retired volume keeps what it has. With nothing, it must not count towards a mean.
            let is_empty = loads.get(&id).is_none_or(|load| load.replicas == 0);
            volume.draining |= drained.contains(&id) || is_retired && is_empty;
            if volume.accepts_replicas()
                && !is_retired
                && (is_named || self.destinations.is_empty())
            {
                facts.destinations.push(id);
            } else if is_named {
                return Err(PlanError::ClosedDestination(id));
            }
        }
        if facts.destinations.is_empty() {
            // To a policy, an empty list means any volume.
            facts.destinations.push(NO_VOLUME);
        }
        facts.keep_replicas = !self.occasion.moves_freely();
        Ok(())
    }

    /// Whether nothing but its retirement keeps replicas off a volume.
    fn only_spares(&self, id: i32) -> bool {
        let is_drained = matches!(&self.occasion, Occasion::Drain(it) if it.contains(&id));
        self.retired.contains(&id) && self.destinations.is_empty() && !is_drained
    }

    pub fn excludes(&self, topic: &str) -> bool {
        self.occasion.moves_freely()
            && self.excluded_topics.as_ref().is_some_and(|it| it.contains(topic))
    }
}

const NO_VOLUME: i32 = -1;

impl Occasion {
    /// Whether a replica may move for no better reason than balance.
    fn moves_freely(&self) -> bool {
        matches!(self, Self::Rebalance | Self::Fill)
    }
}

fn carry_out(before: &Snapshot, proposals: &[Proposal]) -> (Snapshot, Vec<PlannedMove>) {
    let proposals = proposals.iter().map(|it| ((&*it.topic, it.partition), &it.replicas));
    let (proposals, mut after) = (HashMap::<_, _>::from_iter(proposals), before.clone());
    let changes = after.partitions.iter_mut().filter_map(|partition| {
        let to = *proposals.get(&(partition.topic_name(), partition.log.partition))?;
        let change = PlannedMove::of(partition, to.clone())?;
        partition.settle_on(to, true);
        Some(change)
    });
    let changes = changes.collect();
    (after, changes)
}

impl PlannedMove {
    fn of(partition: &PartitionView, to: Vec<i32>) -> Option<Self> {
        let &PartitionView { log, leader: old_leader, bytes, .. } = partition;
        let (topic, from) = (partition.topic_name().into(), Vec::from_iter(partition.volumes()));
        let differs = from != to || old_leader != to.first().copied();
        differs.then_some(Self { log, topic, old_leader, from, to, bytes })
    }

    pub fn added(&self) -> impl Iterator<Item = i32> {
        self.to.iter().copied().filter(|volume| !self.from.contains(volume))
    }

    /// If not, only the order or the leader changes.
    pub fn changes_replicas(&self) -> bool {
        self.from.len() != self.to.len() || self.added().next().is_some()
    }
}

impl Plan {
    pub fn replica_moves(&self) -> usize {
        self.changes.iter().filter(|change| change.changes_replicas()).count()
    }

    pub fn bytes_to_copy(&self) -> u64 {
        self.changes.iter().map(|change| change.bytes * change.added().count() as u64).sum()
    }
}
