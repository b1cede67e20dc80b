//! The hotset decision. No local copy goes before its upload is recorded.

use ottla_policy_sdk::abi::encode;
use ottla_policy_sdk::{HotsetAction, LogFacts, Partition, Segment};

use super::Policies;
use super::bindings::{Decision, hotset};
use super::module::{Module, refuse_extensions};
use super::roster::{Asked, key};
use super::sandbox::Failure;

impl Policies {
    /// What to upload, evict and roll in the topics with `remote.storage.enable=true`. Blocks.
    ///
    /// Every part of an action has something to do. `upload_below` is the end offset of a closed,
    /// stable segment that is only local. `evict_below` is that of a segment in both places, before
    /// which all are uploaded. `roll` is for an active segment that is not empty.
    pub fn hotset(&self, facts: &LogFacts) -> Vec<HotsetAction> {
        let roster = self.roster.load_full();
        let topics = facts.partitions.chunk_by(|a, b| a.topic.name == b.topic.name);
        let tiered = topics.filter(|partitions| {
            partitions[0].topic.configs.parse("remote.storage.enable") == Some(true)
        });
        let shares = roster.divide(Decision::Hotset, tiered, |partition| &partition.topic);
        let answers = shares.filter_map(|(custom, partitions)| {
            self.ask_with_fallback(Decision::Hotset, custom, |module| {
                ask(module, facts, &partitions)
            })
        });
        answers.flatten().collect()
    }
}

fn ask(
    module: &Module,
    facts: &LogFacts,
    partitions: &[&Partition],
) -> Result<Vec<HotsetAction>, Failure> {
    let facts = encode::logs(
        &LogFacts::new(facts.now)
            .with_volumes(facts.volumes.clone())
            .with_partitions(partitions.iter().copied().cloned()),
    )
    .into();
    let answer = module
        .ask(&facts, |policy: &hotset::Guest, store, facts| policy.call_decide(store, facts))?;
    refuse_extensions(&answer.extensions)?;

    let mut asked = Asked::new(partitions, key);
    let mut actions = Vec::new();
    for wanted in &answer.actions {
        let partition = asked.take(&wanted.topic, wanted.partition)?;
        let (upload_below, evict_below) = (upload(partition, wanted), evict(partition, wanted)?);
        let has_records = |last: &Segment| last.active && last.base_offset < last.end_offset;
        let roll = wanted.roll && partition.segments.last().is_some_and(has_records);
        if upload_below.is_some() || evict_below.is_some() || roll {
            let reason = module.attribute(&wanted.reason);
            let action =
                actions.push_mut(HotsetAction::new(&wanted.topic, partition.index, reason));
            (action.upload_below, action.evict_below, action.roll) =
                (upload_below, evict_below, roll);
        }
    }
    Ok(actions)
}

fn upload(partition: &Partition, wanted: &hotset::Action) -> Option<i64> {
    let below = wanted.upload_below?.min(partition.last_stable_offset);
    let ready = partition.live_segments().iter().take_while(|s| !s.active && s.end_offset <= below);
    ready.last().filter(|last| !last.tier.is_remote()).map(|last| last.end_offset)
}

fn evict(partition: &Partition, wanted: &hotset::Action) -> Result<Option<i64>, Failure> {
    let Some(below) = wanted.evict_below else { return Ok(None) };
    let ((topic, index), uploaded) = (key(partition), partition.uploaded_below());
    if below > uploaded {
        return Err(Failure::Answer(format!(
            "it would evict {topic}-{index} below {below}, but the tier ends at {uploaded}"
        )));
    }
    let covered = partition.live_segments().iter().take_while(|s| s.end_offset <= below);
    Ok(covered.last().filter(|last| last.tier.is_local()).map(|last| last.end_offset))
}
