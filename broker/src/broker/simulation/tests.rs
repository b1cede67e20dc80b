//! The seeds that CI runs, the proof that they can fail, and the way in for `scripts/simulate`.

use std::env;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::notes::{Breach, Counts, Event, Notes, Tracing};
use super::simulate;
use crate::simulated::Mutation;

const QUICK_SEEDS: u64 = 100;
/// Any change to the code deals the cards anew, so a few more may be needed to reach something.
const SPARE_SEEDS: RangeInclusive<u64> = 1..=400;

fn failure(seed: u64, notes: &Notes) -> Option<String> {
    let (breach, detail) = notes.failure.as_ref()?;
    Some(format!("seed {seed}: {breach:?}: {detail}\n    replay it with: scripts/simulate {seed}"))
}

/// The first line in which two runs of a seed differ.
fn divergence(seed: u64) -> Option<String> {
    let [first, second] = [(); 2].map(|()| simulate(seed, None, Tracing::Kept).trace);
    assert!(first.len() > 100);
    let same = first.iter().zip(&second).take_while(|(a, b)| a == b).count();
    let lines = [&first, &second].map(|trace| trace.get(same));
    (first != second).then(|| format!("seed {seed} does not repeat, from line {same}: {lines:#?}"))
}

#[test]
fn quick_seeds_break_no_promise_and_reach_every_kind_of_event() {
    let mut counts = Counts::default();
    let missed =
        |counts: &Counts| Vec::from_iter(Event::ALL.iter().filter(|&&it| counts.of(it) == 0));
    for seed in SPARE_SEEDS {
        let notes = simulate(seed, None, Tracing::Off);
        if let Some(failure) = failure(seed, &notes) {
            panic!("{failure}");
        }
        counts.include(&notes.counts);
        if seed >= QUICK_SEEDS && missed(&counts).is_empty() {
            return println!("{seed} seeds have reached:\n{counts}");
        }
    }
    panic!("no seed has reached {:?}:\n{counts}", missed(&counts));
}

#[test]
fn a_seed_repeats_its_run_exactly() {
    assert_eq!((1..=4).find_map(divergence), None);
}

#[test]
fn each_planted_bug_is_found_by_the_model() {
    use Breach::*;
    for (mutation, expected) in [
        (Mutation::SkipSync, &[Lost, OffsetReused][..]),
        (Mutation::EvictBeforeRecording, &[Deleted]),
        (Mutation::SkipDeduplication, &[Duplicated]),
    ] {
        let mut failures =
            SPARE_SEEDS.filter_map(|seed| simulate(seed, Some(mutation), Tracing::Off).failure);
        assert!(
            failures.any(|(breach, _)| expected.contains(&breach)),
            "{mutation:?} goes unnoticed"
        );
    }
}

/// One seed is traced. Of many, each failure is listed, and then what they have reached.
#[test]
#[ignore = "`scripts/simulate` runs it"]
fn on_demand() {
    let number = |name| env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    let first = number("OTTLA_FIRST_SEED").unwrap();
    let (last, tracing) =
        number("OTTLA_LAST_SEED").map_or((first, Tracing::Printed), |it| (it, Tracing::Off));
    let (next, counts, failed) =
        (AtomicU64::new(first), Mutex::<Counts>::default(), AtomicU64::new(0));
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|&seed| seed <= last) {
            let notes = simulate(seed, None, tracing);
            counts.lock().include(&notes.counts);
            let repeated = || env::var_os("OTTLA_TWICE").and_then(|_| divergence(seed));
            if let Some(failure) = failure(seed, &notes).or_else(repeated) {
                println!("{failure}");
                failed.fetch_add(1, Relaxed);
            }
            if (seed + 1 - first) % 1000 == 0 {
                println!("up to seed {seed}, {} have failed", failed.load(Relaxed));
            }
        }
    };
    let threads = number("OTTLA_JOBS").unwrap_or(crate::disk::cores() as u64);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner();
    println!("{}{failed} of {} seeds failed", counts.lock(), last + 1 - first);
    assert_eq!(failed, 0);
}
