//! Once the faults are over, the broker must come to rest, and then have all that it has promised.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::clients::{self, Producer};
use super::faults::{self, Ending};
use super::notes::{Breach, Event, fail, total, trace};
use super::operator;
use super::outside::Ailment;
use super::process::{Process, Running};
use super::world::World;
use crate::clock::Clock;

const PATIENCE: Duration = Duration::from_secs(300);

/// `None` once it has failed.
pub async fn settle(world: &World, mut running: Option<Running>) -> Option<()> {
    faults::calm(world);
    // Or transactions would time out only when it has caught up.
    world.clock.jump(world.clock.latest() - world.clock.now());
    let is_unplugged = |volume| world.machine.device(volume).ailment == Some(Ailment::Unplugged);
    let has_flips = total(&[Event::BitFlippedAtRest, Event::BitFlippedInUse]) > 0;
    let needs_restart = has_flips || world.machine.volumes().any(is_unplugged);
    if let Some(running) = running.take_if(|it| needs_restart || it.process.life.is_cancelled()) {
        world.end(running, world.any_ending()).await;
    }
    world.machine.volumes().for_each(|volume| faults::mend(world, volume));
    let running = match running {
        Some(running) => running,
        None => start(world, &[]).await?,
    };
    let process = &running.process;
    until(async || {
        for volume in world.machine.volumes() {
            operator::bring_back(world, process, volume).await;
        }
        check_replicas(world, process)
    })
    .await?;
    let logs = world.model().live_logs();
    for &log in &logs {
        until(async || {
            let is_taken = Producer::plain(world).deliver(log, None).await;
            is_taken.then_some(()).ok_or(format!("{:?} takes no writes", world.name_of(log)))
        })
        .await?;
    }
    until(async || match world.machine.unequal_segment().filter(|_| !has_flips) {
        Some(path) => Err(format!("{} differs from another replica's", path.display())),
        None if check_bucket(world, process).is_ok() => Ok(()),
        None => {
            // For writes that came late. The broker would look a quarter of an hour after its start.
            _ = running.broker.backup.as_ref().unwrap().0.find_strays().await;
            check_bucket(world, process)
        }
    })
    .await?;

    // What follows is read from the disks and the bucket, and nothing changes meanwhile.
    world.end(running, world.any_ending()).await;
    let running =
        start(world, &["log.cleaner.enable=false", "log.retention.check.interval.ms=30000"])
            .await?;
    let mut wholes = Vec::new();
    for &log in &logs {
        let unreadable = || format!("{:?} cannot be read to its end", world.name_of(log));
        wholes.push(
            until(async || clients::read_whole(world, log).await.ok_or_else(unreadable)).await?,
        );
    }
    let groups = world.model().group_count();
    for group in 0..groups {
        let unstable = || format!("group {group} has no stable offset");
        until(async || {
            clients::check_offset(world, group).await.then_some(()).ok_or_else(unstable)
        })
        .await?;
    }
    for (log, (start, records)) in logs.into_iter().zip(wholes) {
        world.model().audit(log, start, &records);
    }
    world.end(running, Ending::Kill).await;
    Some(())
}

async fn start(world: &World, more: &[&str]) -> Option<Running> {
    world.start(more).await.inspect_err(|refusal| fail(Breach::Unsettled, refusal)).ok()
}

/// Tries until it succeeds, and fails the run if that takes too long.
async fn until<T>(mut attempt: impl AsyncFnMut() -> Result<T, String>) -> Option<T> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(50));
    loop {
        match attempt().await {
            Ok(found) => return Some(found),
            Err(obstacle) if Instant::now() < deadline => trace!("not settled: {obstacle}"),
            Err(obstacle) => {
                fail(Breach::Unsettled, obstacle);
                return None;
            }
        }
        sleep(pause).await;
        pause += pause / 3;
    }
}

/// Every replica is in sync, no move is left, and no transaction is open.
fn check_replicas(world: &World, process: &Process) -> Result<(), String> {
    let partitions = &process.node.partitions;
    if let Some(volume) = world.machine.volumes().find(|&it| !partitions.volumes.is_working(it)) {
        return Err(format!("volume {volume} is not online"));
    }
    for topic in partitions.topics() {
        for (assignment, served) in topic.entry.partitions.iter().zip(&topic.partitions) {
            let name = &topic.entry.name;
            let partition =
                served.as_ref().map_err(|why| format!("{name}: {why}: {assignment:?}"))?;
            if !assignment.out_of_sync().is_empty() || assignment.moving.is_some() {
                return Err(format!("{name} has {assignment:?}"));
            }
            if partition.last_stable_offset() < partition.leader().log.written() {
                return Err(format!("{name} is not stable to its end: {:?}", partition.ends()));
            }
        }
    }
    Ok(())
}

/// What is due has been uploaded, and the bucket has nothing else.
fn check_bucket(world: &World, process: &Process) -> Result<(), String> {
    let (catalog, logs) = (process.node.catalog.read(), world.model().live_logs());
    for log in logs {
        let topic = world.model().logs[log].topic.clone();
        let is_due =
            topic.overrides["remote.storage.enable"] == "true" && !topic.puppet.contains(&"hotset");
        if let Some(partition) = process.partition(world, log).filter(|_| is_due) {
            let extent = catalog.extent(partition.id);
            if extent.floor().max(extent.log_start) < partition.leader().log.active().base_offset {
                return Err(format!("{} is uploaded only up to {}", topic.name, extent.floor()));
            }
        }
    }
    let manifest = world.bucket.manifest().ok_or("there is no manifest")?;
    let folder = format!("prefix/{}/", catalog.cluster_id);
    let listed = BTreeSet::from_iter(manifest.objects().map(|object| format!("{folder}{object}")));
    let is_object = |key: &String| key.starts_with(&folder) && !key.ends_with("cluster.json");
    let stored = world.bucket.keys().into_iter().filter(is_object).collect();
    if let Some(key) = listed.symmetric_difference(&stored).next() {
        return Err(format!(
            "{key} is {}",
            if listed.contains(key) { "missing" } else { "a stray" }
        ));
    }
    let unfinished = world.bucket.unfinished_uploads();
    unfinished.first().map_or(Ok(()), |id| Err(format!("upload {id} is unfinished")))
}
