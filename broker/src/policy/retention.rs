//! The retention decision. Every doubt is settled in favour of keeping data.

use std::collections::HashMap;

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{LogFacts, Partition, Topic};

use super::Policies;
use super::bindings::{Decision, retention};
use super::module::{Module, refuse_extensions};
use super::roster::{Asked, key};
use super::sandbox::Failure;

/// One module's checked deletions, by topic and partition.
type Verdicts<'a> = HashMap<(&'a str, i32), Cut>;

/// A deletion that has passed the checks.
#[derive(Clone, Debug)]
pub(crate) struct Cut {
    pub topic: String,
    pub partition: i32,
    pub below: i64,
    pub reason: String,
    /// Whether a module other than the default had a say in it.
    pub is_custom: bool,
}

impl Policies {
    /// What may be deleted for good. Blocks.
    ///
    /// Each `below` is the end offset of a segment in `facts`, above the log start offset and at
    /// most the last stable offset. If that segment is the active one, roll it first.
    pub fn retention(&self, facts: &LogFacts) -> Vec<Cut> {
        let roster = self.roster.load_full();
        let default = self.default_for(Decision::Retention);
        let modules = Vec::from_iter(roster.modules.iter().map(|m| &**m).chain([default]));

        // Which partitions each module is shown, and which modules each topic has to convince.
        let mut shown = vec![Vec::new(); modules.len()];
        let mut topics = Vec::new();
        for partitions in facts.partitions.chunk_by(|a, b| a.topic.name == b.topic.name) {
            let topic = &partitions[0].topic;
            if is_compact_only(topic) || roster.is_on_hold(&topic.name) {
                continue;
            }
            let governs =
                |&custom: &usize| modules[custom].governs(Decision::Retention, &topic.name);
            let mut judges = Vec::from_iter((0..roster.modules.len()).filter(governs));
            if judges.is_empty() {
                judges.push(roster.modules.len());
            }
            judges.iter().for_each(|&judge| shown[judge].extend(partitions));
            topics.push((partitions, judges));
        }

        let verdicts = modules.iter().zip(&shown).map(|(module, partitions)| {
            ask(module, facts, partitions).unwrap_or_else(|failure| {
                module.report(Decision::Retention, &failure, "nothing is deleted from its topics");
                Verdicts::new()
            })
        });
        let verdicts = Vec::from_iter(verdicts);

        // The module that keeps the most wins, and one without a verdict keeps everything.
        let deletions = topics.iter().flat_map(|(partitions, judges)| {
            partitions.iter().filter_map(|partition| {
                let each = judges.iter().map(|&judge| verdicts[judge].get(&key(partition)));
                each.min_by_key(|verdict| verdict.map(|deletion| deletion.below))?.cloned()
            })
        });
        deletions.collect()
    }
}

fn is_compact_only(topic: &Topic) -> bool {
    let has = |wanted| topic.configs.list("cleanup.policy").any(|policy| policy == wanted);
    has("compact") && !has("delete")
}

fn ask<'a>(
    module: &Module,
    facts: &LogFacts,
    partitions: &[&'a Partition],
) -> Result<Verdicts<'a>, Failure> {
    let mut verdicts = Verdicts::new();
    if partitions.is_empty() {
        return Ok(verdicts);
    }
    let facts = encode::logs(
        &LogFacts::new(facts.now)
            .with_volumes(facts.volumes.clone())
            .with_partitions(partitions.iter().copied().cloned()),
    )
    .into();
    let answer = module
        .ask(&facts, |policy: &retention::Guest, store, facts| policy.call_decide(store, facts))?;
    refuse_extensions(&answer.extensions)?;

    let mut asked = Asked::new(partitions, key);
    for deletion in &answer.deletions {
        let partition = asked.take(&deletion.topic, deletion.partition)?;
        match check(partition, deletion.below) {
            Ok(None) => {}
            Ok(Some(below)) => {
                let ((topic, index), reason) = (key(partition), module.attribute(&deletion.reason));
                verdicts.insert(
                    (topic, index),
                    Cut {
                        topic: topic.into(),
                        partition: index,
                        below,
                        reason,
                        is_custom: module.name() != "default",
                    },
                );
            }
            Err(failure) => {
                module.report(Decision::Retention, &failure, "that partition keeps everything");
            }
        }
    }
    Ok(verdicts)
}

/// The end of the last segment that lies wholly below an offset, if that frees anything.
fn check(partition: &Partition, below: i64) -> Result<Option<i64>, Failure> {
    let ((topic, index), stable) = (key(partition), partition.last_stable_offset);
    if below > stable {
        return Err(Failure::Answer(format!(
            "it would delete {topic}-{index} below {below}, past the last stable offset {stable}"
        )));
    }
    let ends = partition.live_segments().iter().map(|segment| segment.end_offset);
    Ok(ends.take_while(|&end| end <= below).last())
}
