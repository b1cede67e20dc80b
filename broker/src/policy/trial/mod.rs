//! Tries a module out without loading it: on the broker's facts of now, on recorded ones, or on
//! made-up ones.

mod examples;
mod report;
mod workbench;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ottla_policy_sdk::Topic;
use tokio::time::Instant;

pub(crate) use report::{Comparison, Report};
pub use workbench::Workbench;
pub(crate) use workbench::{Cost, Inspection};

use super::ask::Question;
use super::ledger::ChangeError;
use super::module::{Module, Role};
use super::outcome::{Challenge, Outcome, compare};
use super::wasm::Code;
use super::{Decision, Mode, Policies, Wishes};
use crate::disk;

/// A replay stops after this long, and says so.
const REPLAY_TIME_MAX: Duration = Duration::from_secs(60);

/// A module that has started, and has no effect.
pub(crate) struct Candidate(Arc<Module>);

impl Candidate {
    fn its_part_of(&self, question: Question) -> Option<Arc<Question>> {
        let decision = question.decision();
        Arc::new(question).narrow(|topic| self.0.applies_to(decision, topic))
    }
}

impl Policies {
    /// The module as it would be loaded under `name`. Blocks.
    pub fn candidate(
        &self,
        name: &str,
        wasm: &[u8],
        wishes: Wishes,
    ) -> Result<Candidate, ChangeError> {
        let code = Code::compile(wasm, &self.cache)?;
        Ok(Candidate(
            self.ledger.lock().try_out(name, Role::Candidate, code.into(), wishes)?.into(),
        ))
    }

    /// Whether a candidate, or the version that it would replace, has a say in a decision.
    pub fn would_change(&self, Candidate(candidate): &Candidate, decision: Decision) -> bool {
        let roster = self.roster.load();
        let mut versions =
            roster.modules.iter().filter(|it| it.name == candidate.name).chain([candidate]);
        versions.any(|version| version.decisions().contains(&decision))
            || decision == Decision::Retention
                && roster.pauses.iter().any(|it| it.policy == candidate.name)
    }

    /// Sets a candidate's answers against those of the modules in force. Blocks.
    pub fn plan(
        &self,
        Candidate(candidate): &Candidate,
        questions: impl Iterator<Item = Question>,
    ) -> Report {
        let (roster, mut report) = (self.roster.load_full(), Report::about(candidate));
        for question in questions.map(Arc::new) {
            let decision = question.decision();
            let is_affected = |topic: &&Topic| {
                candidate.applies_to(decision, topic)
                    || roster.involves(&candidate.name, decision, topic)
            };
            let topics = HashSet::<&str>::from_iter(
                question.topics().filter(is_affected).map(|it| &*it.name),
            );
            if topics.is_empty() {
                continue;
            }
            // They are asked about all of their topics, since a budget depends on that.
            let active = Outcome::of(&question, &roster);
            let Challenge { calls, given_up, successors, differences } =
                active.challenge(candidate, &question, &roster);

            let comparison = report.comparison(question.kind());
            comparison.topics += topics.len();
            comparison.topics_given_up += given_up.len();
            comparison
                .active
                .add(active.applied().map(|it| it.1).filter(|it| topics.contains(&*it.topic)));
            comparison
                .candidate
                .add(calls.iter().flat_map(|it| &it.answer.verdicts).chain(&successors));
            for call in &active.calls {
                if call.question.topics().any(|topic| topics.contains(&*topic.name)) {
                    comparison.against.insert(call.module.name.clone());
                }
            }
            comparison.add(&calls, differences, None);
        }
        report
    }

    /// Puts the recorded questions to a candidate, and compares with the recorded answers. Blocks.
    pub fn replay(&self, candidate: &Candidate) -> disk::Result<Report> {
        let (started, mut report) = (Instant::now(), Report::about(&candidate.0));
        self.history.visit_facts(
            |_| true,
            |entry, question| {
                let part = (entry.mode == Mode::Active).then(|| candidate.its_part_of(question));
                if let Some(part) = part.flatten() {
                    let calls = candidate.0.consult(&part);
                    // A call that failed has no answer to differ from.
                    let found =
                        entry.failure.is_none().then(|| compare(entry.verdicts.iter(), &calls));
                    let comparison = report.comparison(part.kind());
                    comparison.against.insert(entry.policy);
                    comparison.add(&calls, found.unwrap_or_default(), Some(entry.id));
                }
                report.cut_short = started.elapsed() > REPLAY_TIME_MAX;
                !report.cut_short
            },
        )?;
        Ok(report)
    }

    /// The policies in force that would act on a topic now. Blocks.
    pub fn would_act_on(&self, topic: &str, question: Question) -> Vec<String> {
        let outcome = Outcome::of(&Arc::new(question), &self.roster.load_full());
        let about_it = outcome.applied().filter(|(_, verdict)| verdict.topic == topic);
        let names = BTreeSet::from_iter(about_it.map(|(call, _)| &call.module.name));
        names.into_iter().cloned().collect()
    }
}
