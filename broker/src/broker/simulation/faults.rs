//! What goes wrong, and when.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::chance::{any, millis, one_in, wait};
use super::notes::{Event, count, total, trace};
use super::outside::{Ailment, Effect, Trap, Weather};
use super::process::Running;
use super::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    FailingDisk,
    FullDisk,
    UnpluggedDisk,
    FlippedBitAtRest,
    FlippedBitInUse,
    StalledThread,
    BadStore(Weather),
    ClockJump,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    PowerCut,
    Kill,
    Stop,
}

impl Fault {
    pub const ALL: &[Self] = &[
        Self::FailingDisk,
        Self::FullDisk,
        Self::UnpluggedDisk,
        Self::FlippedBitAtRest,
        Self::FlippedBitInUse,
        Self::StalledThread,
        Self::BadStore(Weather::Slow),
        Self::BadStore(Weather::Down),
        Self::BadStore(Weather::Flaky),
        Self::BadStore(Weather::Rotten),
        Self::ClockJump,
    ];
}

thread_local! {
    /// How many more delays pass before one is long.
    static STALL: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Of blocking work. A long one stands for a thread that is starved, or a disk that is busy.
pub fn delay() -> Duration {
    let countdown = STALL.get();
    STALL.set(countdown.and_then(|left| left.checked_sub(1)));
    if countdown == Some(0) {
        count(Event::Stall);
        return millis(100..=2500);
    }
    Duration::from_millis(any(&[0, 0, 0, 0, 1, 1, 2, 6]))
}

/// Starts the broker and ends it, over and over. Returns the one that runs at the `deadline`.
pub async fn run_broker(world: &World, deadline: Instant) -> Option<Running> {
    while Instant::now() < deadline {
        if one_in(5) {
            set_crash_trap(world, 150);
        }
        let Ok(running) = world.start(world.settings(&[])).await else {
            wait(1..=600).await;
            world.machine.volumes().for_each(|volume| mend(world, volume));
            continue;
        };
        let end = Instant::now() + millis(1..=world.plan.life_ms);
        let life = &running.process.life;
        if timeout_at(end.min(deadline), life.cancelled()).await.is_err() && end >= deadline {
            return Some(running);
        }
        // Ending between two steps of blocking work would miss all that can go wrong within one.
        let ending = world.any_ending();
        if ending != Ending::Stop || one_in(4) {
            set_crash_trap(world, 12);
        }
        if ending != Ending::Stop {
            _ = timeout_at(end + millis(0..=700), life.cancelled()).await;
        }
        let power_cuts = total(&[Event::PowerCut]);
        world.end(running, ending).await;
        world.machine.clear_traps();
        world.machine.volumes().filter(|_| !one_in(3)).for_each(|volume| mend(world, volume));
        if world.plan.faults.contains(&Fault::FlippedBitAtRest)
            && power_cuts == total(&[Event::PowerCut])
        {
            flip_at_rest(world);
        }
        wait(1..=200).await;
    }
    None
}

/// Never ends.
pub async fn strike(world: Rc<World>) {
    loop {
        wait(1..=world.plan.fault_pause_ms).await;
        if one_in(2) {
            world.bucket.set_weather(Weather::Fair);
        }
        let Some(&fault) = fastrand::choice(&world.plan.faults) else { continue };
        let volume = world.any_volume();
        if world.machine.device(volume).ailment.is_none() {
            trace!("fault: {fault:?}, on volume {volume} if on any");
            inflict(&world, fault, volume);
        }
    }
}

/// Undoes what has been done to a volume's disk, which no process may have open if it is unplugged.
pub fn mend(world: &World, volume: i32) {
    trace!("volume {volume} is mended");
    let mut device = world.machine.device(volume);
    device.ailment = None;
    device.undo_flip();
}

pub fn calm(world: &World) {
    trace!("the faults are over");
    world.is_calm.set(true);
    world.machine.clear_traps();
    world.bucket.hold_fair(true);
    STALL.set(None);
}

fn inflict(world: &World, fault: Fault, volume: i32) {
    let device = || world.machine.device(volume);
    match fault {
        Fault::FailingDisk => {
            let effect = any(&[Effect::FailsOnce, Effect::FailsForGood]);
            set_trap(world, &format!("volume-{volume}/"), 12, effect);
        }
        Fault::FullDisk => {
            // Just above the broker's reserve, or with next to nothing left.
            device().ailment = Some(Ailment::Crowded(any(&[10 << 20, 0]) + fastrand::u64(..8000)));
        }
        Fault::UnpluggedDisk => {
            count(Event::Unplugging);
            let mut device = device();
            device.cut_power();
            (device.ailment, device.has_erred) = (Some(Ailment::Unplugged), true);
        }
        Fault::FlippedBitInUse => {
            let mut device = device();
            if !device.has_flip() && !device.has_erred && device.flip_in_use().is_some() {
                count(Event::BitFlippedInUse);
            }
        }
        Fault::FlippedBitAtRest => {}
        Fault::StalledThread => STALL.set(Some(fastrand::u32(..40))),
        Fault::BadStore(weather) => world.bucket.set_weather(weather),
        Fault::ClockJump => {
            let (millis, is_back) = (fastrand::i64(1..any(&[3000, 7_200_000])), fastrand::bool());
            count(if is_back { Event::ClockJumpedBack } else { Event::ClockJumpedAhead });
            world.clock.jump(if is_back { -millis } else { millis });
        }
    }
}

/// Damage to the very last write before a power cut or a failed sync looks just like a torn write,
/// so the disk must have been spared both since the broker last started.
fn flip_at_rest(world: &World) {
    let mut device = world.machine.device(world.any_volume());
    let is_sound = device.ailment.is_none() && !device.has_flip() && !device.has_erred;
    if is_sound && device.flip_at_rest().is_some() {
        count(Event::BitFlippedAtRest);
    }
}

pub fn set_crash_trap(world: &World, changes_max: u32) {
    set_trap(world, "", changes_max, Effect::Crash);
}

/// Most changes are appends, so half of the traps wait for a rarer file.
fn set_trap(world: &World, dir: &str, changes_max: u32, effect: Effect) {
    let rare = ["catalog", "checkpoint", "transactions", "groups", "logs", "journal"];
    let (file, changes_max) = if fastrand::bool() { ("", changes_max) } else { (any(&rare), 6) };
    let changes_before = fastrand::u32(..changes_max);
    world.machine.set(Trap { pattern: format!("{dir}{file}"), changes_before, effect });
}
