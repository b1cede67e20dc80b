//! A module's instances for batches: at most one for each core, started when first needed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Mutex, MutexGuard};

use super::ask::compression::Session;
use super::wasm::Failure;
use crate::disk;

pub(super) struct Pool(Box<[Seat]>);

/// Aligned so that neighbours do not share a cache line.
#[derive(Default)]
#[repr(align(128))]
struct Seat(Mutex<Option<Box<Instance>>>);

pub(super) struct Instance {
    pub session: Session,
    /// The topics that it has been told of, by the id of their version. It may have refused one's
    /// parameters.
    pub topics: BTreeMap<u64, Result<Slot, Failure>>,
    pub slots_used: u32,
}

pub(super) struct Slot {
    pub number: u32,
    pub batches: u64,
}

impl Pool {
    pub fn new() -> Self {
        Self((0..disk::cores()).map(|_| Seat::default()).collect())
    }

    /// The thread's usual seat, or else any that is free. It waits only if all are taken.
    pub fn seat(&self) -> MutexGuard<'_, Option<Box<Instance>>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let (before, from_usual) = self.0.split_at(THREAD.with(|thread| thread % self.0.len()));
        let free = from_usual.iter().chain(before).find_map(|seat| seat.0.try_lock());
        free.unwrap_or_else(|| from_usual[0].0.lock())
    }
}
