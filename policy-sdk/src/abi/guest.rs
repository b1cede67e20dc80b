//! What `export!` exports: each WIT interface, implemented by way of the trait of the same name.

use std::any::Any;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use super::host::{self, Level};
use super::{Column, decode};
use crate::parameters::names;
use crate::{CompressionAnswer, Encoding, GoalStatus, Topic, from_parameters};

/// The bindings of one world. They are named like the trait, by which `export!` finds them.
macro_rules! bindings {
    ($decision:ident, $interface:ident, $world:tt) => {
        #[expect(non_snake_case, reason = "named like the trait")]
        pub mod $decision {
            wit_bindgen::generate!({
                world: $world,
                pub_export_macro: true,
                with: {
                    "ottla:policy/host@1.0.0": crate::abi::host,
                    "ottla:policy/types@1.0.0": crate::abi::types,
                },
            });
            pub use exports::ottla::policy::$interface::*;
        }
    };
}

bindings!(Hotset, hotset, "hotset-policy");
bindings!(Retention, retention, "retention-policy");
bindings!(Compression, compression, "compression-policy");
bindings!(Placement, placement, "placement-policy");

pub struct Exported<P>(PhantomData<P>);

type Parameters = Vec<(String, String)>;
type Configured = Result<Vec<String>, String>;

thread_local! {
    static POLICY: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
    /// The topics that have been introduced, by slot, each with the policy that its parameters make.
    static TOPICS: RefCell<Vec<(Topic, Rc<dyn Any>)>> = const { RefCell::new(Vec::new()) };
    static LATEST: RefCell<Option<CompressionAnswer>> = const { RefCell::new(None) };
}

impl<P: DeserializeOwned + 'static> Exported<P> {
    fn set_up(parameters: &Parameters) -> Configured {
        std::panic::set_hook(Box::new(|panic| host::log(Level::Panic, &panic.to_string())));
        POLICY.set(Some(Self::make(parameters)?));
        Ok(names::<P>().iter().map(|&name| name.into()).collect())
    }

    fn make(parameters: &Parameters) -> Result<Rc<dyn Any>, String> {
        let parameters = Vec::from_iter(parameters.iter().map(|(name, text)| (&**name, &**text)));
        let policy: P = from_parameters(&parameters).map_err(|error| error.to_string())?;
        Ok(Rc::new(policy))
    }

    fn configured() -> Rc<dyn Any> {
        POLICY.with_borrow(Clone::clone).expect("the broker calls `configure` first")
    }

    #[inline]
    fn typed(policy: &Rc<dyn Any>) -> &P {
        policy.downcast_ref().expect("an instance answers for one interface")
    }

    fn ask<A>(question: impl FnOnce(&P) -> A) -> A {
        question(Self::typed(&Self::configured()))
    }
}

/// Facts are not worth freeing in an instance that is thrown away after one answer.
fn leak<T>(facts: T) -> &'static T {
    Box::leak(Box::new(facts))
}

impl<P: crate::Hotset + DeserializeOwned + 'static> Hotset::Guest for Exported<P> {
    fn configure(parameters: Parameters) -> Configured {
        Self::set_up(&parameters)
    }

    fn decide(facts: Vec<Column>) -> Hotset::Answer {
        let answer = Self::ask(|policy| policy.hotset(leak(decode::logs(facts))));
        let actions = answer.actions.into_iter().map(|action| Hotset::Action {
            topic: action.topic,
            partition: action.partition,
            upload_below: action.upload_below,
            evict_below: action.evict_below,
            roll: action.roll,
            reason: action.reason,
        });
        Hotset::Answer { actions: actions.collect(), extensions: Vec::new() }
    }
}

impl<P: crate::Retention + DeserializeOwned + 'static> Retention::Guest for Exported<P> {
    fn configure(parameters: Parameters) -> Configured {
        Self::set_up(&parameters)
    }

    fn decide(facts: Vec<Column>) -> Retention::Answer {
        let answer = Self::ask(|policy| policy.retention(leak(decode::logs(facts))));
        let deletions = answer.deletions.into_iter().map(|deletion| Retention::Deletion {
            topic: deletion.topic,
            partition: deletion.partition,
            below: deletion.below,
            reason: deletion.reason,
        });
        Retention::Answer { deletions: deletions.collect(), extensions: Vec::new() }
    }
}

impl<P: crate::Compression + DeserializeOwned + 'static> Compression::Guest for Exported<P> {
    fn configure(parameters: Parameters) -> Configured {
        Self::set_up(&parameters)
    }

    fn introduce(slot: u32, own: Option<Parameters>, facts: Vec<Column>) -> Result<(), String> {
        let policy = own.as_ref().map_or_else(|| Ok(Self::configured()), Self::make)?;
        let mut topic = decode::topic(facts);
        TOPICS.with_borrow_mut(|topics| {
            // Most topics have the same configs, and thousands of copies would add up.
            let mut recent = topics.iter().rev().take(4);
            if let Some((twin, _)) = recent.find(|(other, _)| other.configs == topic.configs) {
                topic.configs = twin.configs.clone();
            }
            match topics.get_mut(slot as usize) {
                Some(used) => *used = (topic, policy),
                None => topics.push((topic, policy)),
            }
        });
        Ok(())
    }

    fn on_append(slot: u32, batch: Compression::Batch) -> Compression::BriefAnswer {
        let answer = match decode::batch(batch) {
            Some(batch) => TOPICS.with_borrow(|topics| {
                let (topic, policy) = &topics[slot as usize];
                Self::typed(policy).on_append(topic, &batch)
            }),
            None => CompressionAnswer::keep("the codec is newer than the policy"),
        };
        let (encoding, standing) = (answer.encoding.map(Into::into), answer.standing);
        LATEST.set(Some(answer));
        Compression::BriefAnswer { encoding, standing }
    }

    fn explain() -> Compression::Answer {
        LATEST.take().expect("the broker calls `on-append` first").into()
    }

    fn on_upload(facts: Vec<Column>) -> Compression::Answer {
        Self::ask(|policy| policy.on_upload(leak(decode::upload(facts)))).into()
    }
}

impl From<Encoding> for Compression::Encoding {
    fn from(encoding: Encoding) -> Self {
        Self { codec: encoding.codec.id(), level: encoding.level }
    }
}

impl From<CompressionAnswer> for Compression::Answer {
    fn from(answer: CompressionAnswer) -> Self {
        let encoding = answer.encoding.map(Into::into);
        Self { encoding, reason: answer.reason.into(), extensions: Vec::new() }
    }
}

impl<P: crate::Placement + DeserializeOwned + 'static> Placement::Guest for Exported<P> {
    fn configure(parameters: Parameters) -> Configured {
        Self::set_up(&parameters)
    }

    fn decide(facts: Vec<Column>) -> Placement::Answer {
        let answer = Self::ask(|policy| policy.placement(leak(decode::placement(facts))));
        let proposals = answer.proposals.into_iter().map(|proposal| Placement::Proposal {
            topic: proposal.topic,
            partition: proposal.partition,
            replicas: proposal.replicas,
        });
        let goals = answer.goals.into_iter().map(|goal| Placement::Goal {
            name: goal.name,
            status: match goal.status {
                GoalStatus::AlreadyMet => Placement::GoalStatus::AlreadyMet,
                GoalStatus::Fixed => Placement::GoalStatus::Fixed,
                GoalStatus::Violated => Placement::GoalStatus::Violated,
                GoalStatus::NotApplicable => Placement::GoalStatus::NotApplicable,
                GoalStatus::Unknown => Placement::GoalStatus::Unknown,
            },
        });
        Placement::Answer {
            proposals: proposals.collect(),
            goals: goals.collect(),
            refused: answer.refused,
            reason: answer.reason,
            extensions: Vec::new(),
        }
    }
}
