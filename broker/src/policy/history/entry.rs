//! What the decision log holds of a call, and how entries are looked up.

use ottla_policy_sdk::Timestamp;
use serde::{Deserialize, Serialize};

use crate::policy::ask::{Action, QuestionKind, Span, Verdict};
use crate::policy::module::{Call, Role};
use crate::policy::{Decision, Digest, Mode, Parameters};

const FAILED_TOPICS_SHOWN_MAX: usize = 20;

/// A stored format. A field that is added needs a default; none may change meaning.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: u64,
    pub time: Timestamp,
    pub question: QuestionKind,
    pub policy: String,
    pub module: Digest,
    pub mode: Mode,
    pub parameters: Parameters,
    pub fuel: u64,
    pub verdicts: Vec<Verdict>,
    /// How many more verdicts there are than a reply shows.
    pub verdicts_omitted: usize,
    pub failure: Option<String>,
    /// Those that a failed call was about.
    pub failed_topics: Vec<String>,
}

impl Entry {
    /// It has no id yet.
    pub(super) fn of(call: &mut Call, time: Timestamp) -> Self {
        let is_shadow = call.module.role == Role::Loaded(Mode::Shadow);
        Self {
            id: 0,
            time,
            question: call.question.kind(),
            policy: call.module.name.clone(),
            module: call.module.digest().clone(),
            mode: if is_shadow { Mode::Shadow } else { Mode::Active },
            parameters: std::mem::take(&mut call.parameters),
            fuel: call.fuel,
            verdicts: std::mem::take(&mut call.answer.verdicts),
            verdicts_omitted: 0,
            failure: call.answer.failure.as_ref().map(ToString::to_string),
            failed_topics: match call.answer.failure {
                Some(_) => call.question.topics().map(|topic| topic.name.clone()).collect(),
                None => Vec::new(),
            },
        }
    }

    pub(super) fn deletes(&self) -> bool {
        self.verdicts.iter().any(|it| it.applied && matches!(it.action, Action::Delete(_)))
    }
}

/// Which entries are wanted. Everything that is given must match.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Search {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    /// In a segment that was to be deleted, uploaded or evicted.
    pub offset: Option<i64>,
    pub policy: Option<String>,
    pub decision: Option<Decision>,
    pub limit: Option<usize>,
    /// The most that are shown of each entry.
    pub verdicts: Option<usize>,
}

impl Search {
    /// Cuts an entry down to the verdicts that are wanted, and says whether it is wanted at all.
    pub(super) fn sifts(&self, entry: &mut Entry) -> bool {
        entry.verdicts.retain(|verdict| self.wants(verdict));
        entry.failed_topics.retain(|topic| self.topic.as_ref().is_none_or(|it| it == topic));
        entry.failed_topics.truncate(FAILED_TOPICS_SHOWN_MAX);
        let has_failed_on_it = self.offset.is_none() && !entry.failed_topics.is_empty();
        let is_about_data =
            self.topic.is_some() || self.partition.is_some() || self.offset.is_some();
        self.policy.as_ref().is_none_or(|policy| *policy == entry.policy)
            && self.decision.is_none_or(|decision| decision == entry.question.decision())
            && !(is_about_data && entry.verdicts.is_empty() && !has_failed_on_it)
    }

    fn wants(&self, verdict: &Verdict) -> bool {
        let covers = |offset| {
            verdict.action.spans().any(|it: Span| (it.base_offset..it.end_offset).contains(&offset))
        };
        self.topic.as_ref().is_none_or(|topic| *topic == verdict.topic)
            && self.partition.is_none_or(|index| verdict.partition == Some(index))
            && self.offset.is_none_or(covers)
    }
}
