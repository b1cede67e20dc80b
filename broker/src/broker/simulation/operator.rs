//! Somebody who makes topics, brings volumes back and meddles.

use std::rc::Rc;

use super::chance::{self, any, one_in, wait};
use super::notes::{Event, add, count, trace};
use super::outside::Ailment;
use super::plan::TopicPlan;
use super::process::Process;
use super::world::World;
use super::{clients, puppet};
use crate::catalog::Target;
use crate::cluster::{Election, Reassignment};
use crate::lifecycle::NewTopic;
use crate::wire::ErrorCode;

#[derive(Clone, Copy, Debug)]
pub enum Act {
    TakeVolumeOffline,
    ReplaceDisk,
    MoveReplicas,
    ElectLeader,
    DeleteRecords,
    DeleteTopic,
    Undelete,
    InstructPuppet,
    Scrub,
}

impl Act {
    /// Those that are listed more than once are drawn more often.
    pub const ALL: &[Self] = &[
        Self::TakeVolumeOffline,
        Self::ReplaceDisk,
        Self::MoveReplicas,
        Self::MoveReplicas,
        Self::ElectLeader,
        Self::DeleteRecords,
        Self::DeleteTopic,
        Self::Undelete,
        Self::Undelete,
        Self::InstructPuppet,
        Self::InstructPuppet,
        Self::InstructPuppet,
        Self::Scrub,
    ];
}

/// Makes the plan's topics, and sees to the volumes. Never ends.
pub async fn look_after(world: Rc<World>) {
    loop {
        let missing = world.topics_to_create.borrow().first().cloned();
        wait(1..=if missing.is_some() { 50 } else { 1000 }).await;
        let Some(process) = world.process() else { continue };
        if let Some(topic) = &missing
            && process.while_serving(create(&world, &process, topic)).await == Some(true)
        {
            world.topics_to_create.borrow_mut().remove(0);
            set_live(&world, &topic.name, true);
        }
        let volume = world.any_volume();
        process.while_serving(bring_back(&world, &process, volume)).await;
    }
}

/// Never ends.
pub async fn meddle(world: Rc<World>) {
    loop {
        wait(1..=1200).await;
        if let Some((process, &act)) = world.process().zip(fastrand::choice(&world.plan.acts)) {
            process.while_serving(carry_out(&world, &process, act)).await;
        }
    }
}

/// Mends what can be mended while the broker runs, and has it use the volume again.
pub async fn bring_back(world: &World, process: &Process, volume: i32) {
    let volumes = &process.node.partitions.volumes;
    let is_open = volumes.get(volume).is_some_and(|seat| seat.open.is_some());
    let is_working = volumes.is_working(volume);
    {
        let mut device = world.machine.device(volume);
        if is_open && device.ailment == Some(Ailment::Unplugged) {
            return;
        }
        device.ailment = None;
        // Or it would be rebuilt, and what only it has would need `--accept-data-loss`.
        if device.has_flip_in_state() && !is_spare(process, volume) {
            device.undo_flip();
        }
    }
    if !is_working {
        let cluster = &process.node.cluster;
        let mut outcome = cluster.bring_online(volume, false).await.map(drop);
        if world.is_calm.get() && outcome.as_ref().is_err_and(|it| tells_of_a_fork(&it.to_string()))
        {
            outcome = cluster.bring_online(volume, true).await.map(drop);
        }
        trace!("operator: volume {volume} online: {outcome:?}");
        outcome.into_iter().for_each(|()| count(Event::VolumeReturned));
    }
}

/// A survivor of two that fails just as it goes on alone has a commit to that effect, which nobody
/// was told of. The broker cannot know that, and must be told to go on. The model forgives no loss.
pub fn tells_of_a_fork(refusal: &str) -> bool {
    refusal.contains("have each gone on alone")
}

/// Whether the volume is out of use, and in no in-sync set.
fn is_spare(process: &Process, volume: i32) -> bool {
    let node = &process.node;
    node.partitions.volumes.get(volume).is_some_and(|seat| seat.open.is_none())
        && node.catalog.failure().is_none()
        && node.catalog.read().assignments().all(|(_, it)| !it.in_sync.contains(&volume))
}

async fn create(world: &World, process: &Process, topic: &TopicPlan) -> bool {
    if !topic.puppet.is_empty() && !puppet::install(process).await {
        return false;
    }
    let assigned =
        (0..topic.partitions).map(|_| chance::replicas(topic.replicas, world.plan.volumes));
    let new = NewTopic {
        name: topic.name.clone(),
        partitions: Some(topic.partitions),
        replication_factor: Some(topic.replicas as i16),
        assignments: if one_in(3) { Vec::new() } else { assigned.collect() },
        overrides: topic.overrides.clone(),
        ..NewTopic::default()
    };
    let outcome = process.node.topics.create(new, false).await.map(|(it, _)| it.id);
    trace!("operator: create {}: {outcome:?}", topic.name);
    let code = outcome.err().map(|error| error.code);
    assert_ne!(code, Some(ErrorCode::INVALID_CONFIG), "{topic:?}");
    matches!(code, None | Some(ErrorCode::TOPIC_ALREADY_EXISTS))
}

fn set_live(world: &World, topic: &str, is_live: bool) {
    let mut model = world.model();
    model
        .logs
        .iter_mut()
        .filter(|log| log.topic.name == topic)
        .for_each(|log| log.is_live = is_live);
}

/// Any of these may be refused.
async fn carry_out(world: &World, process: &Process, act: Act) -> Option<()> {
    let (node, volume, log) = (&process.node, world.any_volume(), world.any_log()?);
    let ((name, partition), end) = (world.name_of(log), world.model().logs[log].end());
    let id = crate::log::LogId { topic: node.partitions.topic(&name).ok()?.entry.id, partition };
    trace!("operator: {act:?}, for volume {volume} or {name}-{partition}");
    match act {
        Act::TakeVolumeOffline => {
            node.cluster.take_offline(volume, false).await.ok()?;
            count(Event::VolumeTakenOffline);
        }
        Act::ReplaceDisk => {
            node.cluster.take_offline(volume, false).await.ok()?;
            is_spare(process, volume).then(|| world.machine.replace(volume))?;
            count(Event::DiskReplaced);
        }
        Act::MoveReplicas => {
            let replicas = chance::replicas(any(&[1, 2, 2, 3]), world.plan.volumes);
            let to = (!one_in(5)).then(|| Target::new(replicas));
            node.cluster.reassign(vec![Reassignment { log: id, to }]).await.remove(0).ok()?;
            count(Event::Move);
        }
        Act::ElectLeader => drop(node.cluster.elect(vec![id], Election::Preferred).await),
        Act::DeleteRecords => clients::delete_records(world, log, fastrand::i64(0..=end)).await?,
        Act::DeleteTopic if name != clients::OFFSETS_TOPIC && one_in(3) => {
            set_live(world, &name, false);
            node.topics.delete(id.topic).await.ok()?;
            count(Event::TopicDeleted);
        }
        Act::DeleteTopic => {}
        Act::Undelete => {
            for topic in &world.plan.topics {
                let restored = node.topics.lifecycle.undelete(&topic.name).await;
                add(Event::Undelete, restored.map_or(0, |partitions| partitions.len() as u64));
            }
        }
        Act::InstructPuppet => puppet::instruct(world, process, log).await,
        Act::Scrub => drop(node.cluster.scrub().await),
    }
    Some(())
}
