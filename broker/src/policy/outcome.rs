//! Asks the modules in force, and settles which of their verdicts apply.
//!
//! When a module fails, the default decides in its place. Retention is different: there every doubt
//! is settled in favour of keeping data.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ottla_policy_sdk::Topic;

use super::Decision;
use super::ask::{Action, Question, Verdict};
use super::comparison::{Difference, differences};
use super::module::{Call, Module, Role};
use super::roster::Roster;

/// Every call that a question took.
pub(super) struct Outcome {
    pub calls: Vec<Call>,
}

/// What a version that is not active would do.
pub(super) struct Challenge<'a> {
    pub calls: Vec<Call>,
    /// The topics that its policy has now and it would not have, and what others would do to them.
    pub given_up: HashSet<&'a str>,
    pub successors: Vec<Verdict>,
    pub differences: Vec<Difference>,
}

impl Outcome {
    /// Blocks.
    pub fn of(question: &Arc<Question>, roster: &Roster) -> Self {
        let (decision, mut calls) = (question.decision(), Vec::new());
        for (position, part) in question.divide(|topic| roster.deciders(decision, topic)) {
            for call in roster.modules[position].consult(&part) {
                let falls_back = call.answer.failure.is_some()
                    && call.module.role != Role::Default
                    && decision != Decision::Retention;
                let again =
                    falls_back.then(|| roster.default_for(decision).consult(&call.question));
                calls.push(call);
                calls.extend(again.into_iter().flatten());
            }
        }
        match decision {
            Decision::Retention => apply_the_least(&mut calls),
            _ => verdicts_mut(&mut calls).for_each(|verdict| verdict.applied = true),
        }
        Self { calls }
    }

    /// Asks the shadows too, and counts where they would have acted otherwise. Blocks.
    pub fn with_shadows(mut self, question: &Arc<Question>, roster: &Roster) -> Self {
        for shadow in &roster.shadows {
            let Challenge { calls, mut differences, .. } = self.challenge(shadow, question, roster);
            shadow.meters(question.decision()).disagreements.inc_by(differences.len() as u64);
            if let Some(difference) = differences.pop() {
                *shadow.latest_disagreement.lock() = Some(difference);
            }
            self.calls.extend(calls);
        }
        self
    }

    /// Sets this outcome against what a new version of a policy would bring about. Blocks.
    pub fn challenge<'a>(
        &self,
        version: &Arc<Module>,
        question: &'a Arc<Question>,
        roster: &Roster,
    ) -> Challenge<'a> {
        let decision = question.decision();
        let own = question.narrow(|topic| version.applies_to(decision, topic));
        let calls = own.map(|part| version.consult(&part)).unwrap_or_default();
        let active = || self.applied().map(|(_, verdict)| verdict);
        let mut found = compare(active(), &calls);

        let is_given_up = |topic: &&Topic| {
            roster.involves(&version.name, decision, topic) && !version.applies_to(decision, topic)
        };
        let given_up =
            HashSet::from_iter(question.topics().filter(is_given_up).map(|it| &*it.name));
        let mut successors = Vec::new();
        if !given_up.is_empty() {
            let rest = Self::of(question, &roster.without(&version.name));
            let verdicts = rest.applied().map(|(_, verdict)| verdict);
            successors.extend(verdicts.filter(|it| given_up.contains(&*it.topic)).cloned());
            found.extend(differences(&given_up, active(), successors.iter()));
        }
        Challenge { calls, given_up, successors, differences: found }
    }

    pub fn applied(&self) -> impl Iterator<Item = (&Call, &Verdict)> {
        let all = self
            .calls
            .iter()
            .flat_map(|call| call.answer.verdicts.iter().map(move |it| (call, it)));
        all.filter(|(_, verdict)| verdict.applied)
    }

    /// Takes back the verdicts about some topics.
    pub fn withdraw(&mut self, is_withdrawn: impl Fn(&str) -> bool) {
        verdicts_mut(&mut self.calls).for_each(|it| it.applied &= !is_withdrawn(&it.topic));
    }
}

/// Where the `calls` of a candidate would act otherwise. One that failed is not compared.
pub(super) fn compare<'a>(
    active: impl Iterator<Item = &'a Verdict>,
    calls: &'a [Call],
) -> Vec<Difference> {
    let answered = || calls.iter().filter(|call| call.answer.failure.is_none());
    let topics = answered().flat_map(|call| call.question.topics()).map(|topic| &*topic.name);
    differences(&topics.collect(), active, answered().flat_map(|call| &call.answer.verdicts))
}

fn verdicts_mut(calls: &mut [Call]) -> impl Iterator<Item = &mut Verdict> {
    calls.iter_mut().flat_map(|call| &mut call.answer.verdicts)
}

/// The module that keeps the most wins, and one without a verdict keeps everything.
fn apply_the_least(calls: &mut [Call]) {
    if let [only] = calls {
        return only.answer.verdicts.iter_mut().for_each(|verdict| verdict.applied = true);
    }
    let mut judges = HashMap::<_, usize>::new();
    for topic in calls.iter().flat_map(|call| call.question.topics()) {
        *judges.entry(&*topic.name).or_default() += 1;
    }
    // For each partition: how far each verdict goes, and where that verdict is.
    let mut votes = HashMap::<_, Vec<_>>::new();
    for (call, Call { answer, .. }) in calls.iter().enumerate() {
        for (position, verdict) in answer.verdicts.iter().enumerate() {
            if let Action::Delete(span) = verdict.action {
                votes.entry(verdict.key()).or_default().push((span.end_offset, call, position));
            }
        }
    }
    votes.retain(|(topic, _), votes| judges.get(topic) == Some(&votes.len()));
    let winners = Vec::from_iter(votes.into_values().filter_map(|votes| votes.into_iter().min()));
    for (_, call, position) in winners {
        calls[call].answer.verdicts[position].applied = true;
    }
}
