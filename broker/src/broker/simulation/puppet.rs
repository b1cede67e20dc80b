//! A real WebAssembly policy that is told, through a topic's configs, to answer at random or fail.

use super::chance::{any, one_in};
use super::model::LogId;
use super::notes::{Event, count, trace};
use super::process::Process;
use super::world::World;
use crate::config::Overrides;
use crate::disk;
use crate::policy::{Limits, Scope, Wishes};

const WASM: &[u8] = include_bytes!("../../../../tests/policies/puppet/puppet.wasm");
const FAULTS: &[&str] = &["panic", "deep-recursion", "endless-loop", "wrong-partition", "twice"];

/// It decides only for the topics that name it.
pub async fn install(process: &Process) -> bool {
    let node = process.node.clone();
    let wishes = Wishes {
        topics: Scope::new(String::new()).ok(),
        limits: Some(Limits { fuel: 2_000_000, ..Limits::default() }),
        ..Wishes::default()
    };
    disk::run(move || node.policies.install("puppet", WASM, wishes).is_ok()).await
}

pub async fn instruct(world: &World, process: &Process, log: LogId) {
    let (topic, end) = {
        let log = &world.model().logs[log];
        (log.topic.clone(), log.end())
    };
    if topic.puppet.is_empty() {
        return;
    }
    let (delete_below, fault) = (fastrand::i64(0..=end + 3), one_in(3).then(|| any(FAULTS)));
    let parameters = [
        ("delete_below", delete_below.to_string()),
        ("upload_below", fastrand::i64(0..=end + 3).to_string()),
        ("evict_below", fastrand::i64(0..=end + 3).to_string()),
        ("roll", fastrand::bool().to_string()),
        ("append_codec", fastrand::u8(..6).to_string()),
        ("upload_codec", fastrand::u8(..6).to_string()),
    ];
    let parameters = parameters.into_iter().chain(fault.map(|fault| ("fault", fault.into())));
    let parameters =
        Overrides::from_iter(parameters.map(|it| (format!("policy.param.{}", it.0), it.1)));
    trace!("operator: {} gets {parameters:?}", topic.name);
    // A retention policy that fails deletes nothing, and the default does not stand in for it.
    if fault.is_none() && topic.puppet.contains(&"retention") {
        let mut model = world.model();
        let logs = model.logs.iter_mut().filter(|log| log.topic.name == topic.name);
        logs.for_each(|log| log.doom(delete_below));
    }
    let overrides = topic.overrides.into_iter().chain(parameters).collect();
    if process.node.topics.reconfigure(&topic.name, false, |_| Ok(overrides)).await.is_ok() {
        count(if fault.is_some() { Event::FaultyPolicy } else { Event::RandomPolicy });
    }
}
