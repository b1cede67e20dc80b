//! One run from beginning to end: faults, perhaps the loss of the machine and more faults, then calm.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::chance::millis;
use super::disaster::{self, Disaster};
use super::faults::{self, Ending};
use super::notes::trace;
use super::plan::Plan;
use super::process::Running;
use super::world::World;
use super::{clients, operator, settling};
use crate::backup::WriterState;
use crate::restore::Role;

const FAULTY_MS: u64 = 11_000;
/// For which a successor, or the broker that it has fenced, meets faults.
const AFTERMATH: Duration = Duration::from_secs(4);
/// By then every request that is on its way to the bucket has arrived.
const STRAGGLING: Duration = Duration::from_secs(2);

pub async fn tell(data_dir: &Path) -> Option<()> {
    let first = Rc::new(World::new(Plan::draw(), data_dir));
    trace!("{:#?}", first.plan);
    let Some(disaster) = first.plan.disaster else {
        let running = endure(&first, Instant::now() + Duration::from_millis(FAULTY_MS)).await;
        return settling::settle(&first, running).await;
    };
    let when = Instant::now() + millis(3000..=FAULTY_MS - 2000);
    let successor = match disaster {
        Disaster::Lost => lose(&first, when, Ending::PowerCut).await,
        Disaster::Retired => lose(&first, when, Ending::Stop).await,
        Disaster::PresumedLost => return usurp(&first, when).await,
    };
    let last = successor.unwrap_or(first);
    let running = endure(&last, Instant::now() + AFTERMATH).await;
    settling::settle(&last, running).await
}

async fn lose(world: &Rc<World>, when: Instant, ending: Ending) -> Option<Rc<World>> {
    let mut last_epoch = None;
    if let Some(running) = endure(world, when).await {
        last_epoch = Some(running.process.node.catalog.read().writer_epoch);
        world.end(running, ending).await;
    }
    sleep(STRAGGLING).await;
    let writer = world.bucket.manifest()?.writer;
    let is_complete = writer.state == WriterState::Stopped && Some(writer.epoch) == last_epoch;
    let role = if writer.state == WriterState::Stopped { Role::Successor } else { Role::TakeOver };
    disaster::succeed(world, role, is_complete).await
}

async fn usurp(old: &Rc<World>, when: Instant) -> Option<()> {
    let succeeding = async {
        sleep_until(when).await;
        let new = disaster::succeed(old, Role::TakeOver, false).await?;
        Some((endure(&new, Instant::now() + AFTERMATH).await, new))
    };
    let (fenced, successor) =
        tokio::join!(biased; endure_without_drill(old, when + AFTERMATH), succeeding);
    let Some((running, new)) = successor else { return settling::settle(old, fenced).await };
    if let Some(fenced) = fenced {
        settling::await_fence(old, fenced).await?;
    }
    settling::settle(&new, running).await
}

async fn endure(world: &Rc<World>, deadline: Instant) -> Option<Running> {
    let drill = async {
        if world.plan.has_drills {
            sleep_until(deadline - millis(1000..=3000)).await;
            disaster::drill(world).await;
        }
    };
    tokio::join!(biased; endure_without_drill(world, deadline), drill).0
}

/// Clients, an operator and faults, until the `deadline`. Returns the broker if it runs then.
async fn endure_without_drill(world: &Rc<World>, deadline: Instant) -> Option<Running> {
    let mut actors = JoinSet::new();
    for &client in &world.plan.clients {
        actors.spawn_local(clients::run(world.clone(), client));
    }
    actors.spawn_local(operator::look_after(world.clone()));
    actors.spawn_local(operator::meddle(world.clone()));
    actors.spawn_local(faults::strike(world.clone()));
    let running = faults::run_broker(world, deadline).await;
    actors.shutdown().await;
    running
}
