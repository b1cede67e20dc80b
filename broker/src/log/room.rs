//! Keeps appends within the space that a volume was last seen to have, with no look at the disk.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// A batch may be written twice: to its segment, and to a journal that is still growing.
const COPIES_MAX: u64 = 2;

/// The three figures are bytes of batches since the start.
#[derive(Default)]
pub(crate) struct Room {
    queued: AtomicU64,
    /// Of those queued, the ones that have taken all the space that they ever will.
    settled: AtomicU64,
    /// What `queued` may reach.
    limit: AtomicU64,
    pub is_full: AtomicBool,
}

impl Room {
    /// Several callers may be promised the same bytes; the reserve has to allow for that.
    pub fn fits(&self, bytes: usize) -> bool {
        self.queued.load(Relaxed) + bytes as u64 <= self.limit.load(Relaxed)
    }

    pub fn takes(&self, bytes: usize) -> bool {
        !self.is_full.load(Relaxed) && self.fits(bytes)
    }

    /// Sets the limit by `measure`, which gives the bytes that may still be taken.
    pub fn update(&self, measure: impl FnOnce() -> u64) {
        // First, so that whatever the measurement has missed still counts.
        let settled = self.settled.load(Acquire);
        self.limit.store(settled.saturating_add(measure() / COPIES_MAX), Relaxed);
    }

    /// The bytes that have been queued, and how many of them are done with.
    pub fn flow(&self) -> (u64, u64) {
        (self.queued.load(Relaxed), self.settled.load(Acquire))
    }

    pub(super) fn queue(&self, bytes: usize) {
        self.queued.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn settle(&self, bytes: u64) {
        self.settled.fetch_add(bytes, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_queued_counts_until_a_measurement_has_seen_it() {
        let room = Room::default();
        room.update(|| 1000);
        assert!(room.fits(500) && !room.fits(501));
        room.queue(400);
        room.update(|| 1000);
        assert!(room.fits(100) && !room.fits(101));
        room.settle(400);
        room.update(|| 600);
        assert!(room.fits(300) && !room.fits(301));
    }
}
