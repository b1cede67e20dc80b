//! The placement decision. Replicas only ever go to different volumes that accept them.

use std::collections::{HashMap, HashSet};

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{GoalStatus, PlacementAnswer, PlacementFacts, PlacementRequest};

use super::Policies;
use super::bindings::{Decision, placement};
use super::module::{Module, refuse_extensions};
use super::report::printable;
use super::roster::Asked;
use super::sandbox::Failure;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum PlacementError {
    #[error("replication factor {factor} is not between 1 and the {volumes} available volume(s)")]
    ReplicationFactor { factor: u16, volumes: usize },
    #[error("the placement was refused: {0}")]
    Refused(String),
    #[error("the default placement policy failed; the broker's log says why")]
    Failed,
}

impl Policies {
    /// Where the requested partitions go. Blocks.
    ///
    /// The answer has a proposal for every request. Those of one topic are in the order asked.
    pub fn placement(&self, facts: &PlacementFacts) -> Result<PlacementAnswer, PlacementError> {
        let volumes = facts.volumes.iter().filter(|volume| volume.accepts_replicas()).count();
        let mut factors = facts.requests.iter().map(|request| request.replication_factor);
        if let Some(factor) = factors.find(|&factor| !(1..=volumes).contains(&factor.into())) {
            return Err(PlacementError::ReplicationFactor { factor, volumes });
        }

        let roster = self.roster.load_full();
        let topics = facts.requests.chunk_by(|a, b| a.topic.name == b.topic.name);
        let mut whole = PlacementAnswer::new("");
        let mut reasons = Vec::new();
        for (custom, requests) in roster.divide(Decision::Placement, topics, |r| &r.topic) {
            let ask = |module: &Module| ask(module, facts, &requests);
            let part = self.ask_with_fallback(Decision::Placement, custom, ask);
            let part = part.ok_or(PlacementError::Failed)?;
            if part.refused {
                return Err(PlacementError::Refused(part.reason));
            }
            whole.proposals.extend(part.proposals);
            whole.goals.extend(part.goals);
            reasons.push(part.reason);
        }
        whole.reason = reasons.join("; ");
        Ok(whole)
    }
}

fn key(request: &PlacementRequest) -> (&str, i32) {
    (&request.topic.name, request.partition)
}

fn ask(
    module: &Module,
    facts: &PlacementFacts,
    requests: &[&PlacementRequest],
) -> Result<PlacementAnswer, Failure> {
    let mut part = facts.clone();
    part.requests = requests.iter().copied().cloned().collect();
    let answer = module
        .ask(&encode::placement(&part).into(), |policy: &placement::Guest, store, facts| {
            policy.call_decide(store, facts)
        })?;
    refuse_extensions(&answer.extensions)?;
    let reason = module.attribute(&answer.reason);
    if answer.refused {
        return Ok(PlacementAnswer::refuse(reason));
    }

    // A partition without a proposal stays where it is, which has to pass the same check.
    let current = facts.assignments.iter().map(|a| ((&*a.topic, a.partition), &a.replicas[..]));
    let mut placed: HashMap<_, _> = current.collect();
    let mut asked = Asked::new(requests, key);
    for proposal in &answer.proposals {
        placed.insert(key(asked.take(&proposal.topic, proposal.partition)?), &proposal.replicas);
    }

    let usable = facts.volumes.iter().filter(|volume| volume.accepts_replicas());
    let usable = usable.map(|volume| volume.id).collect();
    let mut checked = PlacementAnswer::new(reason);
    for request in requests {
        let replicas = placed.get(&key(request)).copied().unwrap_or_default();
        check(request, replicas, &usable)?;
        checked.place(request, replicas.iter().copied());
    }
    for goal in &answer.goals {
        let status = match goal.status {
            placement::GoalStatus::AlreadyMet => GoalStatus::AlreadyMet,
            placement::GoalStatus::Fixed => GoalStatus::Fixed,
            placement::GoalStatus::Violated => GoalStatus::Violated,
            placement::GoalStatus::NotApplicable => GoalStatus::NotApplicable,
            placement::GoalStatus::Unknown => GoalStatus::Unknown,
        };
        checked.report(printable(&goal.name), status);
    }
    Ok(checked)
}

fn check(
    request: &PlacementRequest,
    replicas: &[i32],
    usable: &HashSet<i32>,
) -> Result<(), Failure> {
    let mut seen = HashSet::new();
    let fault = if replicas.len() != usize::from(request.replication_factor) {
        format!("has {} replicas instead of {}", replicas.len(), request.replication_factor)
    } else if let Some(id) = replicas.iter().find(|id| !usable.contains(id)) {
        format!("is on volume {id}, which is unknown, offline or draining")
    } else if let Some(id) = replicas.iter().find(|id| !seen.insert(**id)) {
        format!("is on volume {id} twice")
    } else {
        return Ok(());
    };
    Err(Failure::Answer(format!("{}-{} {fault}", request.topic.name, request.partition)))
}
