//! Restores a broker from the bucket: as a drill beside the live one, or in place of one that is gone.

use std::rc::Rc;
use std::sync::Arc;

use super::chance::{one_in, wait};
use super::faults::{self, Ending};
use super::model::Restored;
use super::notes::{Breach, Event, count, fail, trace};
use super::outside::Life;
use super::settling;
use super::world::World;
use crate::restore::{self, Options, Report, Role};

/// On one machine, amid faults. The next attempt is on another, and must succeed.
const ATTEMPTS: usize = 3;

/// What becomes of the first machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disaster {
    /// With all of its disks.
    Lost,
    /// After a clean stop.
    Retired,
    /// It goes on beside its successor.
    PresumedLost,
}

/// The broker that comes after `old`. `None` if the bucket has no backup yet, or the run has failed.
pub async fn succeed(old: &World, role: Role, is_complete: bool) -> Option<Rc<World>> {
    old.bucket.manifest()?;
    let new = old.on_new_machine(role);
    for _ in 0..ATTEMPTS {
        if one_in(3) {
            faults::set_crash_trap(&new, 100);
        }
        if let Ok(report) = attempt(&new, role).await {
            return Some(adopt(old, new, &report, is_complete));
        }
        wait(1..=300).await;
    }
    let new = old.on_new_machine(role);
    old.bucket.hold_fair(true);
    let outcome = attempt(&new, role).await;
    old.bucket.hold_fair(false);
    let report = outcome.inspect_err(|refusal| fail(Breach::Unsettled, refusal)).ok()?;
    Some(adopt(old, new, &report, is_complete))
}

/// Whatever can be read must be as the report says. The live broker goes on deleting meanwhile, so
/// not all can be.
pub async fn drill(live: &World) -> Option<()> {
    let drill = live.on_new_machine(Role::Drill);
    let report = attempt(&drill, Role::Drill).await.ok()?;
    let drill = adopt(live, drill, &report, false);
    let running = drill.start(drill.settings(settling::FROZEN)).await.ok()?;
    if settling::try_to_audit(&drill).await.is_ok() {
        count(Event::Drill);
    }
    drill.end(running, Ending::Stop).await;
    Some(())
}

async fn attempt(new: &World, role: Role) -> Result<Report, String> {
    trace!("a restore begins, for {role:?}");
    let (life, settings) = (Life::new(), Arc::new(new.settings(&[])));
    // Without a flag, it tells a successor by how the last broker has ended.
    let role = Some(role).filter(|&role| role != Role::Successor);
    let restoring =
        restore::run(&settings, new.surroundings(&life), Options { role, names_volumes: true });
    let outcome = life.run_until_cancelled(restoring).await.filter(|_| !life.is_cancelled());
    life.cancel();
    new.machine.clear_traps();
    trace!("the restore ends: {outcome:?}");
    // What it has reported must outlast this too.
    if outcome.is_none() || one_in(3) {
        new.machine.cut_power();
    }
    outcome.ok_or("it crashed")?.map_err(|error| error.to_string())
}

fn adopt(old: &World, new: World, report: &Report, is_complete: bool) -> Rc<World> {
    let mut model = old.model().clone();
    let logs = Vec::from_iter(model.logs.iter().map(|log| {
        let topic = report.topics.iter().find(|topic| topic.name == log.topic.name)?;
        let it = &topic.partitions[log.partition as usize];
        let (start, end) = (it.start_offset, it.end_offset);
        Some(Restored { start, end, as_of: it.as_of, aborted: it.aborted.clone() })
    }));
    model.restored(&logs, report.offsets_as_of, is_complete);
    *new.model() = model;
    if report.role != Role::Drill {
        new.bucket.hand_over(report.role);
    }
    count(match report.role {
        Role::Drill => Event::RestoreForDrill,
        Role::Successor => Event::RestoreAfterStop,
        Role::TakeOver => Event::TakeOver,
    });
    new.into()
}
