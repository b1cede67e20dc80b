//! Counters by topic, of which clients can make any number.
//!
//! A topic gets a tally of its own if one is free when it is first served, and otherwise shares one
//! with the rest. It never changes sides, so no counter ever falls or jumps.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use uuid::Uuid;

#[derive(Clone, Copy)]
pub(crate) enum Count {
    ProducedBytes,
    ProducedRecords,
    /// Given to consumers, like the next.
    DiskBytes,
    TierBytes,
    Uploads,
    UploadedBytes,
    UploadFailures,
    Downloads,
    DownloadedBytes,
    DownloadFailures,
    Evictions,
    DeletedObjects,
    DeleteFailures,
}

#[derive(Default)]
pub(crate) struct Tally([AtomicU64; Count::DeleteFailures as usize + 1]);

impl Tally {
    pub fn add(&self, count: Count, amount: u64) {
        self.0[count as usize].fetch_add(amount, Relaxed);
    }

    pub fn get(&self, count: Count) -> u64 {
        self.0[count as usize].load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Topics {
    own_max: usize,
    own: RwLock<HashMap<Uuid, Arc<Tally>>>,
    /// Also counts what is done for a topic after its deletion.
    pub rest: Arc<Tally>,
    /// What deleted topics had in tallies of their own.
    gone: Tally,
}

impl Topics {
    pub(super) fn new(own_max: usize) -> Self {
        Self { own_max, ..Self::default() }
    }

    /// The tally for a topic that is new to this process.
    pub fn enrol(&self, topic: Uuid) -> Arc<Tally> {
        let mut own = self.own.write();
        match own.len() < self.own_max {
            true => own.entry(topic).or_default().clone(),
            false => self.rest.clone(),
        }
    }

    pub fn forget(&self, topic: Uuid) {
        let mut own = self.own.write();
        if let Some(tally) = own.remove(&topic) {
            for (gone, last) in self.gone.0.iter().zip(&tally.0) {
                gone.fetch_add(last.load(Relaxed), Relaxed);
            }
        }
    }

    pub fn own(&self, topic: Uuid) -> Option<Arc<Tally>> {
        self.own.read().get(&topic).cloned()
    }

    /// For work that is too rare to keep the topic's tally at hand.
    pub fn add(&self, topic: Uuid, count: Count, amount: u64) {
        self.own.read().get(&topic).unwrap_or(&self.rest).add(count, amount);
    }

    /// Over all the topics that there have been since the start.
    pub fn total(&self, count: Count) -> u64 {
        let own = self.own.read();
        own.values().chain([&self.rest]).map(|it| it.get(count)).sum::<u64>() + self.gone.get(count)
    }
}
