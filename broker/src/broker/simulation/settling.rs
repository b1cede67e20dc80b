//! Once the faults are over, the broker must come to rest, and then have all that it has promised.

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

/// With these, nothing changes while an audit reads.
pub const FROZEN: &[&str] = &["log.cleaner.enable=false", "log.retention.check.interval.ms=30000"];
const PATIENCE: Duration = Duration::from_secs(120);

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
    for log in logs {
        until(async || {
            let is_taken = Producer::plain(world).deliver(log, None).await;
            is_taken.then_some(()).ok_or(format!("{:?} takes no writes", world.name_of(log)))
        })
        .await?;
    }
    until(async || check_backup(world, process)).await?;
    until(async || {
        if world.bucket.stray().is_some() {
            // For writes that came late. The broker would look a quarter of an hour after its start.
            _ = running.broker.writer.as_ref().unwrap().backup.find_strays().await;
        }
        let unequal = world.machine.unequal_segment().filter(|_| !has_flips);
        let obstacle = (unequal.map(|path| format!("replicas differ in {}", path.display())))
            .or(world.bucket.stray().map(|key| format!("{key} is a stray")))
            .or(world
                .bucket
                .unfinished_upload(world.role)
                .map(|id| format!("upload {id} is unfinished")));
        obstacle.map_or(Ok(()), Err)
    })
    .await?;

    // So that the audit reads from the disks and the bucket.
    world.end(running, world.any_ending()).await;
    let running = start(world, FROZEN).await?;
    until(async || try_to_audit(world).await).await?;
    world.end(running, Ending::Kill).await;
    Some(())
}

/// A broker that has a successor must come to refuse writes.
pub async fn await_fence(world: &World, running: Running) -> Option<()> {
    faults::calm(world);
    let deadline = Instant::now() + Duration::from_secs(20);
    while let Some(log) = world.any_log()
        && Producer::plain(world).deliver(log, None).await
    {
        if Instant::now() > deadline {
            fail(Breach::Trespass, "the old broker goes on acknowledging writes");
            return None;
        }
        sleep(Duration::from_millis(500)).await;
    }
    world.end(running, Ending::Stop).await;
    Some(())
}

/// Reads everything, and has the model check it. An error only means that not all could be read.
pub async fn try_to_audit(world: &World) -> Result<(), String> {
    let (logs, mut wholes) = (world.model().live_logs(), Vec::new());
    for &log in &logs {
        let unreadable = || format!("{:?} cannot be read to its end", world.name_of(log));
        wholes.push(clients::read_whole(world, log).await.ok_or_else(unreadable)?);
    }
    let groups = world.model().group_count();
    for group in 0..groups {
        let is_stable = clients::check_offset(world, group).await;
        is_stable.then_some(()).ok_or(format!("group {group} has no stable offset"))?;
    }
    for (log, (start, records)) in logs.into_iter().zip(wholes) {
        world.model().audit(log, start, &records);
    }
    Ok(())
}

async fn start(world: &World, more: &[&str]) -> Option<Running> {
    let mut settings = world.settings(more);
    let mut outcome = world.start(settings.clone()).await;
    if outcome.as_ref().is_err_and(|refusal| operator::tells_of_a_fork(refusal)) {
        settings.accepts_data_loss = true;
        outcome = world.start(settings).await;
    }
    outcome.inspect_err(|refusal| fail(Breach::Unsettled, refusal)).ok()
}

/// Tries until it succeeds, and fails the run if that takes too long.
async fn until(mut attempt: impl AsyncFnMut() -> Result<(), String>) -> Option<()> {
    let (deadline, mut pause) = (Instant::now() + PATIENCE, Duration::from_millis(50));
    while let Err(obstacle) = attempt().await {
        if Instant::now() > deadline {
            fail(Breach::Unsettled, obstacle);
            return None;
        }
        trace!("not settled: {obstacle}");
        sleep(pause).await;
        pause += pause / 3;
    }
    Some(())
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

/// Every log that has not opted out could be restored to its end.
fn check_backup(world: &World, process: &Process) -> Result<(), String> {
    let (manifest, logs) =
        (world.bucket.manifest().ok_or("no manifest")?, world.model().live_logs());
    for log in logs.into_iter().filter(|&log| world.model().logs[log].topic.is_backed_up) {
        let partition = process.partition(world, log).ok_or("a partition is offline")?;
        let saved = manifest.logs().find(|it| it.0 == partition.id).map(|(_, saved)| {
            saved.point.as_ref().map_or(0, |it| it.end_offset).max(saved.extent.log_start)
        });
        if saved < Some(partition.high_watermark()) {
            return Err(format!("{:?} is backed up only to {saved:?}", world.name_of(log)));
        }
    }
    Ok(())
}
