//! Which partitions the policy is asked about, and at what replication factor.
//!
//! It is asked about no others, so no others can move.

use std::collections::HashSet;
use std::fmt;

use ottla_policy_sdk::{PlacementFacts, Volume};

use super::{Intent, Occasion, PlanError};
use crate::cluster::{PartitionView, Snapshot};
use crate::policy::Scope;

pub(super) struct Selection<'a> {
    pub requests: Vec<(&'a PartitionView, u16)>,
    pub skipped: Vec<Skipped>,
}

/// A partition that the occasion concerns, and that cannot be placed.
#[derive(Clone, Debug)]
pub(crate) struct Skipped {
    pub partition: String,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Obstacle {
    NoLeader,
    TooFewVolumes {
        factor: u16,
        volumes: usize,
        /// Whether there would be enough with the retired ones.
        is_for_retirement: bool,
    },
}

impl<'a> Selection<'a> {
    pub fn of(
        intent: &Intent,
        snapshot: &'a Snapshot,
        facts: &PlacementFacts,
    ) -> Result<Self, PlanError> {
        let those = |concerns: &dyn Fn(&PartitionView) -> bool| {
            let partitions = snapshot.partitions.iter().filter(|it| concerns(it));
            Vec::from_iter(partitions.map(|it| (it, it.replicas.len() as u16)))
        };
        let mut requests = match &intent.occasion {
            Occasion::Factors(factors) => with_new_factors(intent, factors, snapshot)?,
            Occasion::Rebalance | Occasion::Fill => those(&|it| !intent.excludes(it.topic_name())),
            Occasion::Drain(drained) => those(&|it| it.volumes().any(|id| drained.contains(&id))),
            Occasion::Heal => those(&|it| it.volumes().any(|id| !snapshot.is_online(id))),
        };
        let mut skipped = Vec::new();
        requests.retain(|&(partition, factor)| {
            let Some(obstacle) = obstacle(intent, partition, factor, facts) else { return true };
            skipped.push(Skipped { partition: partition.name(), obstacle });
            false
        });

        // What can be saved from a dead volume should be, but the rest is all or nothing.
        let fatal = skipped.iter().find(|it| match intent.occasion {
            Occasion::Factors(_) => true,
            Occasion::Drain(_) => requests.is_empty() || it.obstacle != Obstacle::NoLeader,
            Occasion::Heal => requests.is_empty(),
            Occasion::Rebalance | Occasion::Fill => false,
        });
        if let Some(fatal) = fatal {
            return Err(PlanError::Stuck(fatal.clone()));
        }
        if !intent.waivers.racks && !intent.waivers.hard_goals {
            check_racks(&requests, facts)?;
        }
        Ok(Self { requests, skipped })
    }
}

fn with_new_factors<'a>(
    intent: &Intent,
    factors: &[(Scope, u16)],
    snapshot: &'a Snapshot,
) -> Result<Vec<(&'a PartitionView, u16)>, PlanError> {
    let (mut requests, mut used) = (Vec::new(), HashSet::new());
    for partitions in snapshot.topics() {
        let (name, minimum) = (partitions[0].topic_name(), partitions[0].topic.config.min_in_sync);
        let matching = Vec::from_iter(factors.iter().filter(|(scope, _)| scope.contains(name)));
        let Some(&&(_, factor)) = matching.first() else { continue };
        used.extend(matching.iter().map(|(scope, _)| scope.pattern()));
        if let Some(&&(_, other)) = matching.iter().find(|it| it.1 != factor) {
            return Err(PlanError::TwoFactors { topic: name.into(), factor, other });
        }
        let wanted = usize::from(factor);
        let falls = partitions.iter().any(|it| it.replicas.len() > wanted);
        if falls && wanted < minimum && !intent.waivers.min_in_sync {
            return Err(PlanError::UnderMinInSync { topic: name.into(), factor, minimum });
        }
        let changing = partitions.iter().filter(|it| it.replicas.len() != wanted);
        requests.extend(changing.map(|partition| (partition, factor)));
    }
    match factors.iter().find(|(scope, _)| !used.contains(scope.pattern())) {
        Some((unused, _)) => Err(PlanError::NoTopic(unused.pattern().into())),
        None => Ok(requests),
    }
}

fn obstacle(
    intent: &Intent,
    partition: &PartitionView,
    factor: u16,
    facts: &PlacementFacts,
) -> Option<Obstacle> {
    let may_hold = |id| facts.is_destination(id) || partition.volumes().any(|own| own == id);
    let can_hold = |volume: &Volume| volume.accepts_replicas() && may_hold(volume.id);
    let volumes = facts.volumes.iter().filter(|it| can_hold(it)).count();
    if partition.leader.is_none() {
        return Some(Obstacle::NoLeader);
    }
    (volumes < factor.into()).then(|| {
        let could_hold = |it: &&Volume| can_hold(it) || it.online && intent.only_spares(it.id);
        let is_for_retirement = facts.volumes.iter().filter(could_hold).count() >= factor.into();
        Obstacle::TooFewVolumes { factor, volumes, is_for_retirement }
    })
}

/// This holds whatever the goals are, as in Cruise Control, but only for a factor that rises.
fn check_racks(
    requests: &[(&PartitionView, u16)],
    facts: &PlacementFacts,
) -> Result<(), PlanError> {
    let usable = facts.volumes.iter().filter(|volume| volume.accepts_replicas());
    let racks = HashSet::<_>::from_iter(usable.map(|volume| &volume.rack)).len();
    let crowded =
        requests.iter().find(|(it, factor)| usize::from(*factor) > racks.max(it.replicas.len()));
    crowded.map_or(Ok(()), |&(_, factor)| Err(PlanError::TooFewRacks { factor, racks }))
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let partition = &self.partition;
        match self.obstacle {
            Obstacle::NoLeader => {
                write!(f, "{partition} has no replica online and in sync to copy from")
            }
            Obstacle::TooFewVolumes { factor, volumes, .. } => write!(
                f,
                "{partition} needs {factor} replica(s), and only {volumes} broker(s) can hold one"
            ),
        }
    }
}
