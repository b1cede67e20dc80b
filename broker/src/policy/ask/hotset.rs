//! The hotset decision. No local copy goes before its upload is recorded.

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{LogFacts, Partition, Segment};

use super::{Action, Answer, Asked, Span, Verdict, key, refuse_extensions};
use crate::policy::wasm::bindings::{Facts, hotset};
use crate::policy::wasm::{Failure, Sandbox};

pub fn ask(sandbox: &mut Sandbox<hotset::Guest>, facts: &LogFacts) -> Result<Answer, Failure> {
    let sent = Facts::from(encode::logs(facts));
    check(facts, &sandbox.call(&sent, |policy, store| policy.call_decide(store, &sent.columns))?)
}

pub fn check(facts: &LogFacts, answer: &hotset::Answer) -> Result<Answer, Failure> {
    refuse_extensions(&answer.extensions)?;

    let (mut asked, mut verdicts) = (Asked::new(&facts.partitions, key), Vec::new());
    for wanted in &answer.actions {
        let partition = asked.take(&wanted.topic, wanted.partition)?;
        let upload = wanted.upload_below.and_then(|below| upload(partition, below));
        let evict = wanted.evict_below.map_or(Ok(None), |below| evict(partition, below))?;
        let has_records = |last: &Segment| last.active && last.base_offset < last.end_offset;
        let roll = wanted.roll && partition.segments.last().is_some_and(has_records);
        if upload.is_some() || evict.is_some() || roll {
            let action = Action::Tier { upload, evict, roll };
            verdicts.push(Verdict::new(
                &wanted.topic,
                Some(partition.index),
                action,
                &wanted.reason,
            ));
        }
    }
    Ok(verdicts.into())
}

/// Closed, stable segments that are only local.
fn upload(partition: &Partition, below: i64) -> Option<Span> {
    let below = below.min(partition.last_stable_offset);
    let waiting = after(partition, |segment| segment.tier.is_remote());
    Span::leading(waiting, |segment| !segment.active && segment.end_offset <= below)
}

/// Segments that are in both places, and before which all are uploaded.
fn evict(partition: &Partition, below: i64) -> Result<Option<Span>, Failure> {
    let ((topic, index), uploaded) = (key(partition), partition.uploaded_below());
    if below > uploaded {
        return Err(Failure::Answer(format!(
            "it would evict {topic}-{index} below {below}, but the tier ends at {uploaded}"
        )));
    }
    let local = after(partition, |segment| !segment.tier.is_local());
    Ok(Span::leading(local, |segment| segment.end_offset <= below))
}

fn after(partition: &Partition, skipped: impl Fn(&Segment) -> bool) -> &[Segment] {
    let live = partition.live_segments();
    &live[live.iter().take_while(|segment| skipped(segment)).count()..]
}
