//! Runs the whole broker on one thread, among simulated disks, a bucket, a clock and clients.
//!
//! A seed decides everything: the [`plan`], the [`faults`], what the [`clients`] and the
//! [`operator`] do, and the order in which the broker's tasks and blocking work get their turns. So a
//! seed that fails does so again. The [`model`] checks each reply, and after [`settling`] all that
//! is left. The [`story`] joins these. `docs/testing.md` says how to use it.

mod chance;
mod clients;
mod disaster;
mod faults;
mod model;
mod notes;
mod operator;
mod outside;
mod plan;
mod process;
mod puppet;
mod settling;
mod story;
mod tests;
mod world;

use std::path::PathBuf;
use std::sync::{Once, mpsc};
use std::time::Duration;
use std::{fmt, panic, thread};

use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};
use tracing_subscriber::fmt::format::Writer;

use self::notes::{Breach, Notes, Tracing};
use crate::simulated::{self, Mutation, RUN, Run};

/// In simulated time.
const STORY_TIME_MAX: Duration = Duration::from_secs(1800);
/// In real time. Only a loop that never waits takes this long.
const RUN_TIME_MAX: Duration = Duration::from_secs(600);
const STACK_BYTES: usize = 16 << 20;

fn simulate(seed: u64, mutation: Option<Mutation>, tracing: Tracing) -> Notes {
    note_panics();
    let (done, notes) = mpsc::channel();
    let run = move || {
        fastrand::seed(seed);
        RUN.set(Some(Run { mutation, delay: faults::delay }));
        let _log = (tracing == Tracing::Printed).then(print_log);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().start_paused(true).build().unwrap();
        let notes = LocalSet::new().block_on(&runtime, watch(tracing));
        _ = done.send(notes);
    };
    thread::Builder::new().stack_size(STACK_BYTES).spawn(run).unwrap();
    notes.recv_timeout(RUN_TIME_MAX).unwrap_or_else(|error| panic!("seed {seed}: {error}"))
}

/// Lets the story run until its end, or its first failure.
async fn watch(tracing: Tracing) -> Notes {
    notes::begin(tracing);
    let story = tokio::task::spawn_local(async { story::tell(&data_dir()).await });
    let begun = Instant::now();
    while !story.is_finished() && !notes::has_failed() {
        sleep(Duration::from_millis(250)).await;
        if begun.elapsed() > STORY_TIME_MAX {
            notes::fail(Breach::Unsettled, "something waits for ever");
        }
    }
    notes::finish()
}

/// Only the policy directory, which stays empty, and compiled code are on the real disk. Here that
/// code is kept for the next process.
fn data_dir() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("simulation")
}

/// The broker outlives many of its own panics, and the run must not.
fn note_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            usual(panic);
            if simulated::is_on() {
                notes::fail(Breach::Panic, panic);
            }
        }));
    });
}

/// Puts the broker's own log among the lines of the trace.
fn print_log() -> tracing::subscriber::DefaultGuard {
    let time: fn(&mut Writer) -> fmt::Result =
        |line| write!(line, "{:8.3}", notes::trace_time().unwrap_or_default());
    let log = tracing_subscriber::fmt().with_timer(time).with_ansi(false).with_target(false);
    tracing::subscriber::set_default(log.with_test_writer().finish())
}
