//! The questions that the broker asks, all but the one about a batch. Each of them blocks.

use std::sync::Arc;

use ottla_policy_sdk::{
    Codec, Encoding, Goal, HotsetAction, LogFacts, PlacementAnswer, PlacementFacts, Proposal,
    Topic, UploadFacts,
};

use super::ask::{self, Action, Question, Verdict};
use super::module::{Call, Role};
use super::outcome::Outcome;
use super::roster::FormerScopes;
use super::{Decision, Parameters, Policies};

/// What retention wants deleted. It is in the decision log only after [`Policies::record`].
pub(crate) struct Ruling {
    outcome: Outcome,
    generation: u32,
}

/// A deletion that has passed the checks.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub topic: String,
    pub partition: i32,
    /// The end of a segment, above the log start offset and at most the last stable offset. If that
    /// segment is the active one, roll it first.
    pub below: i64,
    pub reason: String,
    /// Whether it is the verdict of a module other than the default.
    pub is_custom: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum PlacementError {
    #[error(
        "replication factor {factor} is not between 1 and the {volumes} available volume(s); each \
         replica needs one of its own: start with --volumes N, or run `ottla volume add PATH`"
    )]
    ReplicationFactor { factor: u16, volumes: usize },
    #[error("the placement was refused: {0}")]
    Refused(String),
    #[error("the default placement policy failed; the broker's log says why")]
    Failed,
}

impl Policies {
    /// What to upload, evict and roll in the topics with `remote.storage.enable=true`.
    ///
    /// Every part of an action has something to do. `upload_below` is the end offset of a closed,
    /// stable segment that is only local. `evict_below` is that of a segment in both places, before
    /// which all are uploaded. `roll` is for an active segment that is not empty.
    pub fn hotset(&self, facts: LogFacts) -> Vec<HotsetAction> {
        self.decide(Question::Hotset(facts), |outcome| {
            let actions = outcome.applied().filter_map(|(call, verdict)| {
                let Action::Tier { upload, evict, roll } = verdict.action else { return None };
                let mut action =
                    HotsetAction::new(&verdict.topic, verdict.partition?, attribute(call, verdict));
                action.upload_below = upload.map(|span| span.end_offset);
                action.evict_below = evict.map(|span| span.end_offset);
                action.roll = roll;
                Some(action)
            });
            actions.collect()
        })
    }

    /// What may be deleted for good.
    pub fn retention(&self, facts: LogFacts) -> Ruling {
        let (roster, question) = (self.roster.load_full(), Arc::new(Question::Retention(facts)));
        let outcome = Outcome::of(&question, &roster).with_shadows(&question, &roster);
        Ruling { outcome, generation: roster.generation }
    }

    /// Whether a topic's retention is out of the default's hands. This does not block.
    pub fn has_custom_retention(&self, topic: &Topic) -> bool {
        let roster = self.roster.load();
        roster.pauses_for(topic).is_some()
            || roster.custom_retention().any(|it| it.applies_to(Decision::Retention, topic))
    }

    /// Those of the rosters that have been replaced since the last call.
    pub fn take_former_scopes(&self) -> FormerScopes {
        std::mem::take(&mut self.former_scopes.lock())
    }

    /// Whether the modules that gave a ruling are still those in force.
    pub fn stands_by(&self, ruling: &Ruling) -> bool {
        self.roster.load().generation == ruling.generation
    }

    /// Syncs a ruling's deletions to the decision log. Call it just before they are carried out.
    pub fn record(&self, ruling: Ruling) {
        self.history.record(ruling.outcome.calls);
    }

    /// How to compress a segment's chunks in the tier. A level is one that the codec has.
    pub fn upload_codec(&self, facts: UploadFacts) -> Encoding {
        self.decide(Question::Upload(facts), |outcome| {
            match outcome.applied().next().map(|(_, verdict)| &verdict.action) {
                Some(&Action::Encode(encoding)) => encoding,
                _ => Codec::None.into(),
            }
        })
    }

    /// Where the requested partitions go.
    ///
    /// The answer has a proposal for every request. Those of one topic are in the order asked.
    pub fn placement(&self, facts: PlacementFacts) -> Result<PlacementAnswer, PlacementError> {
        let volumes = facts.volumes.iter().filter(|volume| volume.accepts_replicas()).count();
        let mut factors = facts.requests.iter().map(|request| request.replication_factor);
        if let Some(factor) = factors.find(|&factor| !(1..=volumes).contains(&factor.into())) {
            return Err(PlacementError::ReplicationFactor { factor, volumes });
        }
        let requests = facts.requests.len();
        self.decide(Question::Placement(facts), |outcome| {
            let mut whole = PlacementAnswer::new("");
            for (call, verdict) in outcome.applied() {
                let (Action::Place { replicas }, Some(index)) =
                    (&verdict.action, verdict.partition)
                else {
                    return Err(PlacementError::Refused(attribute(call, verdict)));
                };
                whole.proposals.push(Proposal::new(&verdict.topic, index, &replicas[..]));
                if std::ptr::eq(verdict, &call.answer.verdicts[0]) {
                    whole.goals.extend_from_slice(&call.answer.goals);
                    whole.reason += if whole.reason.is_empty() { "" } else { "; " };
                    whole.reason += &attribute(call, verdict);
                }
            }
            if whole.proposals.len() == requests { Ok(whole) } else { Err(PlacementError::Failed) }
        })
    }

    /// How the default policy's goals fare with nothing to place. This decides nothing, so it is
    /// not in the decision log.
    pub fn judge_placement(&self, facts: &PlacementFacts) -> Result<Vec<Goal>, PlacementError> {
        let default = self.roster.load().default_for(Decision::Placement).clone();
        let (answer, _) = default.once(&Parameters::new(), |it| ask::placement::ask(it, facts));
        if answer.failure.is_none() { Ok(answer.goals) } else { Err(PlacementError::Failed) }
    }

    fn decide<T>(&self, question: Question, read: impl FnOnce(&Outcome) -> T) -> T {
        let (roster, question) = (self.roster.load_full(), Arc::new(question));
        let outcome = Outcome::of(&question, &roster).with_shadows(&question, &roster);
        let result = read(&outcome);
        self.history.record(outcome.calls);
        result
    }
}

impl Ruling {
    pub fn cuts(&self) -> impl Iterator<Item = Cut> {
        self.outcome.applied().filter_map(|(call, verdict)| {
            let Action::Delete(span) = verdict.action else { return None };
            Some(Cut {
                topic: verdict.topic.clone(),
                partition: verdict.partition?,
                below: span.end_offset,
                reason: attribute(call, verdict),
                is_custom: call.module.role != Role::Default,
            })
        })
    }

    /// Takes back what it says about some topics.
    pub fn withdraw(&mut self, is_withdrawn: impl Fn(&str) -> bool) {
        self.outcome.withdraw(is_withdrawn);
    }
}

fn attribute(call: &Call, verdict: &Verdict) -> String {
    format!("{} (policy `{}`)", verdict.reason, call.module.name)
}
