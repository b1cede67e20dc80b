//! Policies that are values in the program that embeds the broker. They have no sandbox, and their
//! answers pass the same checks as a module's.
//!
//! A value cannot be stored, so the ledger keeps a stand-in where a module's bytes would be. A
//! broker that finds one without its value has a policy that does not load, and so deletes nothing
//! from the topics of a retention policy.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use ottla_policy_sdk::{self as sdk, Batch, CompressionAnswer, Topic};
use parking_lot::Mutex;

use super::ask::compression::Brief;
use super::ask::{self, Answer, AppendFacts, Question};
use super::report::printable;
use super::wasm::Failure;
use super::wasm::bindings::{compression, hotset, placement, retention};
use super::{Decision, Digest};

/// How a stand-in begins. This is a stored format.
const STAND_IN: &str = "ottla native policy\n";

/// Clones share the value.
#[derive(Clone)]
pub(crate) struct Native {
    value: Value,
    pub(super) decision: Decision,
    pub(super) stand_in: Arc<str>,
    pub(super) digest: Digest,
}

#[derive(Clone)]
pub(crate) enum Value {
    Hotset(Arc<dyn sdk::Hotset + Send + Sync>),
    Retention(Arc<dyn sdk::Retention + Send + Sync>),
    Compression(Arc<dyn sdk::Compression + Send + Sync>),
    Placement(Arc<dyn sdk::Placement + Send + Sync>),
}

/// The values that the ledger's stand-ins stand for. Clones share them, and so they outlive a broker.
#[derive(Clone, Default)]
pub(crate) struct Natives(Arc<Mutex<BTreeMap<Digest, Native>>>);

impl Natives {
    pub fn add(&self, native: Native) {
        self.0.lock().insert(native.digest.clone(), native);
    }

    /// `None` if what is stored is a module.
    pub(super) fn find(&self, stored: &[u8]) -> Option<Result<Native, Failure>> {
        let absent = "it is native code of a program that embedded the broker, and is not here";
        stored.starts_with(STAND_IN.as_bytes()).then(|| {
            let native = self.0.lock().get(&Digest::of(stored)).cloned();
            native.ok_or_else(|| Failure::Unusable(absent.into()))
        })
    }

    pub(super) fn retain(&self, is_used: impl Fn(&Digest) -> bool) {
        self.0.lock().retain(|digest, _| is_used(digest));
    }
}

impl Native {
    /// Values of one type under one name count as one version.
    pub fn new(policy: &str, type_name: &str, value: Value) -> Self {
        let decision = match value {
            Value::Hotset(_) => Decision::Hotset,
            Value::Retention(_) => Decision::Retention,
            Value::Compression(_) => Decision::Compression,
            Value::Placement(_) => Decision::Placement,
        };
        let stand_in = format!("{STAND_IN}{policy}\n{}\n{type_name}\n", decision.name());
        let digest = Digest::of(stand_in.as_bytes());
        Self { value, decision, stand_in: stand_in.into(), digest }
    }

    pub(super) fn answer(&self, question: &Question) -> Result<Answer, Failure> {
        match (&self.value, question) {
            (Value::Hotset(policy), Question::Hotset(facts)) => {
                ask::hotset::check(facts, &call(|| policy.hotset(facts))?.into())
            }
            (Value::Retention(policy), Question::Retention(facts)) => {
                ask::retention::check(facts, &call(|| policy.retention(facts))?.into())
            }
            (Value::Compression(policy), Question::Upload(facts)) => {
                ask::compression::check_upload(facts, call(|| policy.on_upload(facts))?.into())
            }
            (Value::Placement(policy), Question::Placement(facts)) => {
                ask::placement::check(facts, &call(|| policy.placement(facts))?.into())
            }
            (_, Question::Append(AppendFacts { topic, batch })) => {
                let (brief, reason) = self.on_append(topic, batch)?;
                Ok(vec![ask::compression::verdict(topic, brief.encoding, &reason)].into())
            }
            _ => Err(self.wrong_question()),
        }
    }

    /// With its reason.
    pub(super) fn on_append(
        &self,
        topic: &Topic,
        batch: &Batch,
    ) -> Result<(Brief, std::borrow::Cow<'static, str>), Failure> {
        let Value::Compression(policy) = &self.value else { return Err(self.wrong_question()) };
        let CompressionAnswer { encoding, reason, standing, .. } =
            call(|| policy.on_append(topic, batch))?;
        match ask::compression::check_for_batch(batch, encoding.map(Into::into)) {
            Ok(encoding) => Ok((Brief { encoding, standing }, reason)),
            Err(fault) => Err(ask::compression::invalid(&fault, &reason)),
        }
    }

    fn wrong_question(&self) -> Failure {
        Failure::Unusable(format!("it decides only {}", self.decision.name()))
    }
}

fn call<A>(policy: impl FnOnce() -> A) -> Result<A, Failure> {
    catch_unwind(AssertUnwindSafe(policy)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let message = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Failure::Panic(printable(&format!("panicked: {message}")))
    })
}

// The checks take an answer in the shape in which it leaves a sandbox.

impl From<sdk::HotsetAnswer> for hotset::Answer {
    fn from(answer: sdk::HotsetAnswer) -> Self {
        let actions = answer.actions.into_iter().map(|action| {
            let sdk::HotsetAction {
                topic, partition, upload_below, evict_below, roll, reason, ..
            } = action;
            hotset::Action { topic, partition, upload_below, evict_below, roll, reason }
        });
        Self { actions: actions.collect(), extensions: Vec::new() }
    }
}

impl From<sdk::RetentionAnswer> for retention::Answer {
    fn from(answer: sdk::RetentionAnswer) -> Self {
        let deletions = answer.deletions.into_iter().map(|deletion| {
            let sdk::Deletion { topic, partition, below, reason, .. } = deletion;
            retention::Deletion { topic, partition, below, reason }
        });
        Self { deletions: deletions.collect(), extensions: Vec::new() }
    }
}

impl From<sdk::Encoding> for compression::Encoding {
    fn from(encoding: sdk::Encoding) -> Self {
        Self { codec: encoding.codec.id(), level: encoding.level }
    }
}

impl From<CompressionAnswer> for compression::Answer {
    fn from(answer: CompressionAnswer) -> Self {
        let encoding = answer.encoding.map(Into::into);
        Self { encoding, reason: answer.reason.into(), extensions: Vec::new() }
    }
}

impl From<sdk::PlacementAnswer> for placement::Answer {
    fn from(answer: sdk::PlacementAnswer) -> Self {
        let proposals = answer.proposals.into_iter().map(|proposal| {
            let sdk::Proposal { topic, partition, replicas, .. } = proposal;
            placement::Proposal { topic, partition, replicas }
        });
        let goals = answer.goals.into_iter().map(|goal| placement::Goal {
            name: goal.name,
            status: match goal.status {
                sdk::GoalStatus::AlreadyMet => placement::GoalStatus::AlreadyMet,
                sdk::GoalStatus::Fixed => placement::GoalStatus::Fixed,
                sdk::GoalStatus::Violated => placement::GoalStatus::Violated,
                sdk::GoalStatus::NotApplicable => placement::GoalStatus::NotApplicable,
                _ => placement::GoalStatus::Unknown,
            },
        });
        Self {
            proposals: proposals.collect(),
            goals: goals.collect(),
            refused: answer.refused,
            reason: answer.reason,
            extensions: Vec::new(),
        }
    }
}
