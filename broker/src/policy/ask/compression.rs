//! The compression decision. Consumers never get a codec that neither producer nor topic allowed.
//!
//! A batch cannot wait for a fresh instance, so a [`Session`] is asked many times. A topic is
//! introduced to it once, and after that a question is a handful of integers.

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{Batch, Codec, Encoding, Topic, UploadFacts};

use super::{Action, Answer, Verdict, refuse_extensions};
use crate::policy::Parameters;
use crate::policy::report::printable;
use crate::policy::wasm::bindings::{self, Facts, compression};
use crate::policy::wasm::{Failure, Sandbox};

pub type Session = Sandbox<compression::Guest>;

/// The answer about a batch.
#[derive(Clone, Copy)]
pub struct Brief {
    /// `None` to store it as it is. The codec may be the batch's own.
    pub encoding: Option<Encoding>,
    pub standing: bool,
}

pub fn ask_on_upload(session: &mut Session, facts: &UploadFacts) -> Result<Answer, Failure> {
    let sent = Facts::from(encode::upload(facts));
    let answer =
        session.call(&sent, |policy, store| policy.call_on_upload(store, &sent.columns))?;
    check_upload(facts, answer)
}

pub fn check_upload(facts: &UploadFacts, answer: compression::Answer) -> Result<Answer, Failure> {
    refuse_extensions(&answer.extensions)?;
    let checked = answer.encoding.map(check).transpose();
    let encoding = checked.map_err(|fault| invalid(&fault, &answer.reason))?;
    let action = action(encoding.filter(|encoding| encoding.codec != Codec::None));
    Ok(vec![Verdict::new(&facts.topic.name, Some(facts.partition), action, &answer.reason)].into())
}

/// For an instance that is asked nothing else.
pub fn ask_on_append(
    session: &mut Session,
    topic: &Topic,
    batch: &Batch,
) -> Result<Answer, Failure> {
    introduce(session, 0, topic, None)?;
    let brief = ask_briefly(session, 0, batch)?;
    explain(session, topic, brief)
}

/// After [`Failure::Parameters`] the session is as it was.
pub fn introduce(
    session: &mut Session,
    slot: u32,
    topic: &Topic,
    parameters: Option<Parameters>,
) -> Result<(), Failure> {
    let sent = Facts::from(encode::topic(topic));
    let parameters = parameters.map(bindings::Parameters::from_iter);
    let taken = session.call_in_a_hurry(&sent, |policy, store| {
        policy.call_introduce(store, slot, parameters.as_ref(), &sent.columns)
    });
    taken?.map_err(|message| Failure::Parameters(printable(&message)))
}

#[inline]
pub fn ask_briefly(session: &mut Session, slot: u32, batch: &Batch) -> Result<Brief, Failure> {
    let sent = encode::batch(batch);
    let compression::BriefAnswer { encoding, standing } =
        session.call_briefly(|policy, store| policy.call_on_append(store, slot, sent))?;
    match check_for_batch(batch, encoding) {
        Ok(encoding) => Ok(Brief { encoding, standing }),
        Err(fault) => Err(invalid(&fault, &latest_reason(session)?)),
    }
}

#[inline]
pub fn check_for_batch(
    batch: &Batch,
    wanted: Option<compression::Encoding>,
) -> Result<Option<Encoding>, String> {
    match wanted.map(check).transpose()? {
        Some(Encoding { codec, .. }) if !batch.allowed.contains(codec) => {
            Err(format!("{codec:?} is neither the producer's codec nor one that the topic allows"))
        }
        encoding => Ok(encoding.filter(|it| (it.codec, batch.codec) != (Codec::None, Codec::None))),
    }
}

/// The latest brief answer, in full.
pub fn explain(session: &mut Session, topic: &Topic, brief: Brief) -> Result<Answer, Failure> {
    Ok(vec![verdict(topic, brief.encoding, &latest_reason(session)?)].into())
}

/// About a batch.
pub fn verdict(topic: &Topic, encoding: Option<Encoding>, reason: &str) -> Verdict {
    Verdict::new(&topic.name, None, action(encoding), reason)
}

fn latest_reason(session: &mut Session) -> Result<String, Failure> {
    Ok(session.call_briefly(|policy, store| policy.call_explain(store))?.reason)
}

fn action(encoding: Option<Encoding>) -> Action {
    encoding.map_or(Action::Keep, Action::Encode)
}

pub fn invalid(fault: &str, reason: &str) -> Failure {
    Failure::Answer(format!("{fault} (its reason: {})", printable(reason)))
}

fn check(
    compression::Encoding { codec, level }: compression::Encoding,
) -> Result<Encoding, String> {
    let codec = Codec::from_id(codec).ok_or_else(|| format!("there is no codec {codec}"))?;
    match (codec, level) {
        (_, None) | (Codec::Gzip, Some(-1)) => Ok(codec.into()),
        (Codec::Gzip, Some(1..=9))
        | (Codec::Lz4, Some(1..=17))
        | (Codec::Zstd, Some(-131_072..=22)) => Ok(codec.at_level(level)),
        (_, Some(level)) => Err(format!("{codec:?} has no level {level}")),
    }
}
