//! The placement decision. Replicas only ever go to different volumes that accept them.

use std::collections::{HashMap, HashSet};

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{GoalStatus, PlacementAnswer, PlacementFacts, PlacementRequest};

use super::{Action, Answer, Asked, Verdict, refuse_extensions};
use crate::policy::report::printable;
use crate::policy::wasm::bindings::{Facts, placement};
use crate::policy::wasm::{Failure, Sandbox};

/// There is a verdict for every request, in their order, or else a refusal for every topic.
pub fn ask(
    sandbox: &mut Sandbox<placement::Guest>,
    facts: &PlacementFacts,
) -> Result<Answer, Failure> {
    let sent = Facts::from(encode::placement(facts));
    check(facts, &sandbox.call(&sent, |policy, store| policy.call_decide(store, &sent.columns))?)
}

pub fn check(facts: &PlacementFacts, answer: &placement::Answer) -> Result<Answer, Failure> {
    refuse_extensions(&answer.extensions)?;
    let verdict = |request: &PlacementRequest, partition, action| {
        Verdict::new(&request.topic.name, partition, action, &answer.reason)
    };
    if answer.refused {
        let topics = facts.requests.chunk_by(|a, b| a.topic.name == b.topic.name);
        return Ok(Vec::from_iter(topics.map(|it| verdict(&it[0], None, Action::Refuse))).into());
    }

    // A partition without a proposal stays where it is, which has to pass the same check.
    let current = facts.assignments.iter().map(|a| ((&*a.topic, a.partition), &a.replicas[..]));
    let mut placed: HashMap<_, _> = current.collect();
    let mut asked = Asked::new(&facts.requests, key);
    for proposal in &answer.proposals {
        placed.insert(key(asked.take(&proposal.topic, proposal.partition)?), &proposal.replicas);
    }

    let usable = facts.volumes.iter().filter(|volume| volume.accepts_replicas());
    let (usable, mut verdicts) = (usable.map(|volume| volume.id).collect(), Vec::new());
    for request in &facts.requests {
        let replicas = placed.get(&key(request)).copied().unwrap_or_default();
        check_replicas(request, replicas, &usable)?;
        let action = Action::Place { replicas: replicas.into() };
        verdicts.push(verdict(request, Some(request.partition), action));
    }
    let mut checked = PlacementAnswer::new("");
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
    Ok(Answer { verdicts, goals: checked.goals, failure: None })
}

fn key(request: &PlacementRequest) -> (&str, i32) {
    (&request.topic.name, request.partition)
}

fn check_replicas(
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
