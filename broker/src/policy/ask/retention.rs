//! The retention decision. Only whole segments go, oldest first, and only stable ones.

use ottla_policy_sdk::LogFacts;
use ottla_policy_sdk::abi::encode;

use super::{Action, Answer, Asked, Span, Verdict, key, refuse_extensions};
use crate::policy::wasm::bindings::{Facts, retention};
use crate::policy::wasm::{Failure, Sandbox};

pub fn ask(sandbox: &mut Sandbox<retention::Guest>, facts: &LogFacts) -> Result<Answer, Failure> {
    let sent = Facts::from(encode::logs(facts));
    check(facts, &sandbox.call(&sent, |policy, store| policy.call_decide(store, &sent.columns))?)
}

pub fn check(facts: &LogFacts, answer: &retention::Answer) -> Result<Answer, Failure> {
    refuse_extensions(&answer.extensions)?;

    let (mut asked, mut checked) = (Asked::new(&facts.partitions, key), Answer::default());
    for retention::Deletion { topic, partition: index, below, reason } in &answer.deletions {
        let partition = asked.take(topic, *index)?;
        let stable = partition.last_stable_offset;
        if *below > stable {
            checked.failure.get_or_insert_with(|| {
                Failure::Answer(format!(
                    "it would delete {topic}-{index} below {below}, past the last stable offset \
                     {stable}"
                ))
            });
        } else if let Some(span) =
            Span::leading(partition.live_segments(), |segment| segment.end_offset <= *below)
        {
            checked.verdicts.push(Verdict::new(topic, Some(*index), Action::Delete(span), reason));
        }
    }
    Ok(checked)
}
