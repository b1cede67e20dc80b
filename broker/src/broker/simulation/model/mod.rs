//! What clients have been told, and what follows from that by the promises in the docs.
//!
//! It knows nothing of the broker's insides and uses none of its code. Clients report what they
//! send and what they get, and each reply is checked against all that came before it.

mod audit;
mod groups;
mod log;
mod reads;
mod restore;
mod transactions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use log::Log;
pub use reads::{Batch, Fetched};
pub use restore::Restored;
use transactions::Outcome;

use super::notes::{Breach, Event, fail, total};
use super::outside::WallClock;
use super::plan::Plan;

// Each of these is an index into one of the model's lists.
pub type LogId = usize;
pub type WriteId = usize;
pub type TransactionId = usize;
pub type GroupId = usize;

pub type Offset = i64;

/// Orders what the model learns. A reply must reflect what was known when its request was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Moment(u64);

#[derive(Clone)]
pub struct Model {
    pub logs: Vec<Log>,
    writes: Vec<Write>,
    transactions: Vec<Outcome>,
    groups: Vec<groups::Group>,
    /// For each producer id, its transactional id and the epochs that were given out.
    producers: BTreeMap<i64, (Option<String>, BTreeSet<i16>)>,
    now: Moment,
    clock: Arc<WallClock>,
    has_replicas: bool,
}

/// A record that a client has made.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub log: LogId,
    /// The records of one writer keep their order.
    pub writer: u64,
    pub transaction: Option<TransactionId>,
    pub key: u8,
    pub is_tombstone: bool,
    pub time: i64,
}

#[derive(Clone)]
struct Write {
    record: Record,
    era: Era,
    /// No write from this one on can have come before it, since its client had stopped trying.
    precedes: WriteId,
    /// Where it was last seen.
    offset: Option<Offset>,
}

/// Counts the faults that may take what is not synced.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Era {
    mishaps: u64,
    kills: u64,
}

impl Era {
    fn now() -> Self {
        use Event::*;
        let mishaps = [PowerCut, FailedWrite, FailedSync, WriteToFullDisk, Unplugging];
        Self { mishaps: total(&mishaps) + flips(), kills: total(&[Kill]) }
    }
}

fn flips() -> u64 {
    total(&[Event::BitFlippedAtRest, Event::BitFlippedInUse])
}

impl Model {
    pub fn new(plan: &Plan, clock: Arc<WallClock>) -> Self {
        let logs = plan.topics.iter().flat_map(|it| (0..it.partitions).map(|i| Log::new(it, i)));
        let (writes, transactions, groups, producers, now) = Default::default();
        let has_replicas = plan.volumes > 1;
        Self {
            logs: logs.collect(),
            writes,
            transactions,
            groups,
            producers,
            now,
            clock,
            has_replicas,
        }
    }

    pub fn moment(&mut self) -> Moment {
        self.now.0 += 1;
        self.now
    }

    /// Those of the topics that have been created, and that nobody has tried to delete.
    pub fn live_logs(&self) -> Vec<LogId> {
        (0..self.logs.len()).filter(|&log| self.logs[log].is_live).collect()
    }

    pub fn write(&mut self, record: Record) -> WriteId {
        self.writes.push(Write { record, era: Era::now(), precedes: WriteId::MAX, offset: None });
        self.writes.len() - 1
    }

    pub fn record(&self, write: WriteId) -> Option<Record> {
        self.writes.get(write).map(|write| write.record)
    }

    /// The client will not send these again.
    pub fn stop_trying(&mut self, writes: &[WriteId]) {
        let next = self.writes.len();
        writes.iter().for_each(|&write| self.writes[write].precedes = next);
    }

    pub fn producer_given(&mut self, owner: Option<&str>, id: i64, epoch: i16) {
        let owner = owner.map(String::from);
        let (first, epochs) = self.producers.entry(id).or_insert((owner.clone(), BTreeSet::new()));
        if *first != owner || !epochs.insert(epoch) {
            fail(
                Breach::ProducerIdReused,
                format!("producer {id} at epoch {epoch}, for {owner:?}"),
            );
        }
    }
}
