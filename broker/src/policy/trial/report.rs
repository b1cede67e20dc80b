//! What a plan or a replay has found.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::policy::ask::QuestionKind;
use crate::policy::comparison::{Difference, Totals};
use crate::policy::module::{Call, Module};
use crate::policy::{Decision, Digest, Settings};

const DIFFERENCES_SHOWN_MAX: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub name: String,
    pub module: Digest,
    pub decisions: Vec<Decision>,
    #[serde(flatten)]
    pub settings: Settings,
    /// One for each kind of question that the candidate was asked.
    pub comparisons: Vec<Comparison>,
    /// Whether a replay ran out of time before it reached the oldest call.
    pub cut_short: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Comparison {
    pub question: QuestionKind,
    /// The policies that gave the other side's answers.
    pub against: BTreeSet<String>,
    pub calls: usize,
    pub fuel: u64,
    pub failures: usize,
    pub first_failure: Option<String>,
    // These four are for a plan. Recorded calls overlap, so their sums would mean nothing.
    pub topics: usize,
    /// Of those, the ones that the loaded version has, and the candidate would leave to others.
    pub topics_given_up: usize,
    pub active: Totals,
    pub candidate: Totals,
    pub disagreements: usize,
    /// The first of them.
    pub differences: Vec<Finding>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// In the decision log, for a replay.
    pub entry: Option<u64>,
    #[serde(flatten)]
    pub difference: Difference,
}

impl Report {
    pub(super) fn about(module: &Module) -> Self {
        Self {
            name: module.name.clone(),
            module: module.digest().clone(),
            decisions: module.decisions().into(),
            settings: module.settings.clone(),
            comparisons: Vec::new(),
            cut_short: false,
        }
    }

    pub(super) fn comparison(&mut self, question: QuestionKind) -> &mut Comparison {
        match self.comparisons.binary_search_by_key(&question, |it| it.question) {
            Ok(found) => &mut self.comparisons[found],
            Err(gap) => self.comparisons.insert_mut(gap, Comparison::new(question)),
        }
    }
}

impl Comparison {
    fn new(question: QuestionKind) -> Self {
        Self {
            question,
            against: BTreeSet::new(),
            calls: 0,
            fuel: 0,
            failures: 0,
            first_failure: None,
            topics: 0,
            topics_given_up: 0,
            active: Totals::default(),
            candidate: Totals::default(),
            disagreements: 0,
            differences: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, calls: &[Call], differences: Vec<Difference>, entry: Option<u64>) {
        for call in calls {
            (self.calls, self.fuel) = (self.calls + 1, self.fuel + call.fuel);
            if let Some(failure) = &call.answer.failure {
                self.failures += 1;
                self.first_failure.get_or_insert_with(|| failure.to_string());
            }
        }
        self.disagreements += differences.len();
        let room = DIFFERENCES_SHOWN_MAX - self.differences.len();
        let findings = differences.into_iter().map(|difference| Finding { entry, difference });
        self.differences.extend(findings.take(room));
    }
}
