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
    let (current, mut proposed) = (HashMap::<_, _>::from_iter(current), HashMap::new());
    let mut asked = Asked::new(&facts.requests, key);
    for proposal in &answer.proposals {
        let request = asked.take(&proposal.topic, proposal.partition)?;
        proposed.insert(key(request), &proposal.replicas[..]);
    }

    let usable = facts.volumes.iter().filter(|volume| volume.accepts_replicas());
    let (usable, mut verdicts) = (usable.map(|volume| volume.id).collect(), Vec::new());
    for request in &facts.requests {
        let before = current.get(&key(request)).copied().unwrap_or_default();
        let replicas = proposed.get(&key(request)).copied().unwrap_or(before);
        let fault = fault_in_replicas(request, replicas, &usable)
            .or_else(|| fault_in_move(facts, before, replicas, &usable));
        if let Some(fault) = fault {
            let (topic, partition) = key(request);
            return Err(Failure::Answer(format!("{topic}-{partition} {fault}")));
        }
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

fn fault_in_replicas(
    request: &PlacementRequest,
    replicas: &[i32],
    usable: &HashSet<i32>,
) -> Option<String> {
    let mut seen = HashSet::new();
    if replicas.len() != usize::from(request.replication_factor) {
        Some(format!("has {} replicas instead of {}", replicas.len(), request.replication_factor))
    } else if let Some(id) = replicas.iter().find(|id| !usable.contains(id)) {
        Some(format!("is on volume {id}, which is unknown, offline or draining"))
    } else {
        replicas.iter().find(|id| !seen.insert(**id)).map(|id| format!("is on volume {id} twice"))
    }
}

/// A module may be older than these limits, and know nothing of them.
fn fault_in_move(
    facts: &PlacementFacts,
    before: &[i32],
    after: &[i32],
    usable: &HashSet<i32>,
) -> Option<String> {
    let mut gained = after.iter().filter(|id| !before.contains(id)).peekable();
    let needless = before.iter().find(|id| usable.contains(id) && !after.contains(id));
    if let Some(id) = needless.filter(|_| facts.keep_replicas && gained.peek().is_some()) {
        return Some(format!("leaves volume {id}, though replicas are to be kept"));
    }
    let stray = gained.find(|&&id| !facts.is_destination(id));
    stray.map(|id| format!("moves to volume {id}, which is not a destination"))
}
