//! Idempotence: each producer's last batches on one partition, and what may follow them.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeBounds;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clock::UnixMillis;
use crate::record::{Header, Marker, Offset, Open};
use crate::simulated::mutation;

/// A producer has at most this many batches in flight, so only these can be retried.
const BATCHES_KEPT: usize = 5;
/// Beyond this, the tenth that has been silent longest is forgotten, as if it had expired.
const PRODUCERS_MAX: usize = 10_000;

/// Each is in an `Arc`, so that clones share those that have not written since. That also keeps the
/// map small, whose first node has room for eleven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producers(BTreeMap<i64, Arc<Producer>>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    /// By the broker's clock: record times may be anything.
    last_write: UnixMillis,
    batches: VecDeque<Written>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    marker: Option<Marked>,
    /// While it has no batches: the sequence of the one that was turned away.
    #[serde(skip)]
    awaited: i32,
    /// Damage has taken batches, which may have been its last.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    may_skip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Written {
    sequence: i32,
    count: i32,
    offset: Offset,
    time: UnixMillis,
    /// After an abort, a client may send other records under the same sequence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_void: bool,
}

/// The marker that ended the producer's last transaction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Marked {
    offset: Offset,
    time: UnixMillis,
    coordinator_epoch: i32,
}

/// A producer as DescribeProducers shows it, with -1 for what is not known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ProducerState {
    pub id: i64,
    pub epoch: i16,
    pub last_sequence: i32,
    pub last_timestamp: UnixMillis,
    pub coordinator_epoch: i32,
    pub transaction_start: Option<Offset>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Admission {
    New,
    Retry { base_offset: Offset, max_timestamp: UnixMillis },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum SequenceError {
    #[error("the batch has sequence {found}, and {expected} is next")]
    OutOfOrder { found: i32, expected: i32 },
    #[error("the batch has producer epoch {found}, and the producer has reached {current}")]
    StaleEpoch { found: i16, current: i16 },
    #[error("the producer has a transaction open, and the batch is not transactional")]
    InTransaction,
}

/// Sequences wrap from 2^31 - 1 to 0.
fn sequence_after(batch: &Written) -> i32 {
    batch.sequence.wrapping_add(batch.count) & i32::MAX
}

fn count(header: &Header) -> i32 {
    header.last_offset_delta.wrapping_add(1)
}

impl Producer {
    /// The offset and timestamp of the last that it wrote, unless it was only ever turned away.
    fn latest(&self) -> Option<(Offset, UnixMillis)> {
        let batch = self.batches.back().map(|it| (it.offset, it.time));
        batch.max(self.marker.map(|it| (it.offset, it.time)))
    }
}

impl Producers {
    pub fn knows(&self, id: i64) -> bool {
        self.0.get(&id).is_some_and(|producer| producer.latest().is_some())
    }

    pub fn check_epoch(&self, id: i64, found: i16) -> Result<(), SequenceError> {
        match self.0.get(&id).map(|producer| producer.epoch) {
            Some(current) if found < current => Err(SequenceError::StaleEpoch { found, current }),
            _ => Ok(()),
        }
    }

    pub(super) fn admit(
        &self,
        header: &Header,
        end_offset: Offset,
    ) -> Result<Admission, SequenceError> {
        self.check_epoch(header.producer_id, header.producer_epoch)?;
        let expected = match self.0.get(&header.producer_id) {
            None if !header.has_producer() => return Ok(Admission::New),
            // Nothing can have been forgotten yet, so an earlier batch is still on its way.
            None if end_offset == 0 => 0,
            None => return Ok(Admission::New),
            Some(producer) if header.producer_epoch > producer.epoch => 0,
            Some(producer) => {
                let sent = (header.base_sequence, count(header));
                let is_same = |it: &&Written| (it.sequence, it.count) == sent && !it.is_void;
                if let Some(it) = producer.batches.iter().find(is_same) {
                    mutation!(SkipDeduplication => return Ok(Admission::New));
                    return Ok(Admission::Retry { base_offset: it.offset, max_timestamp: it.time });
                }
                let awaited = producer.awaited.min(header.base_sequence);
                producer.batches.back().map_or(awaited, sequence_after)
            }
        };
        let may_skip = self.0.get(&header.producer_id).is_some_and(|it| it.may_skip);
        match header.base_sequence {
            found if found == expected || found > expected && may_skip => Ok(Admission::New),
            found => Err(SequenceError::OutOfOrder { found, expected }),
        }
    }

    pub(super) fn add(&mut self, header: &Header, marker: Option<Marker>, now: UnixMillis) {
        if !header.has_producer() {
            return;
        }
        let (offset, time) = (header.base_offset, header.max_timestamp);
        let producer = Arc::make_mut(self.0.entry(header.producer_id).or_default());
        let follows = producer.batches.back().map(sequence_after) == Some(header.base_sequence);
        if producer.epoch != header.producer_epoch || !follows && marker.is_none() {
            producer.batches.clear();
            producer.awaited = 0;
        }
        (producer.epoch, producer.last_write) = (header.producer_epoch, now);
        if let Some(Marker { commit, coordinator_epoch, .. }) = marker {
            producer.batches.iter_mut().for_each(|batch| batch.is_void |= !commit);
            producer.marker = Some(Marked { offset, time, coordinator_epoch });
            return;
        }
        if producer.batches.len() == BATCHES_KEPT {
            producer.batches.pop_front();
        }
        producer.may_skip = false;
        let (sequence, count) = (header.base_sequence, count(header));
        producer.batches.reserve_exact(BATCHES_KEPT - producer.batches.len().min(BATCHES_KEPT));
        producer.batches.push_back(Written { sequence, count, offset, time, is_void: false });
    }

    /// For a log that has lost batches of which it knows nothing.
    pub(super) fn allow_skips(&mut self) {
        self.0.values_mut().for_each(|producer| Arc::make_mut(producer).may_skip = true);
    }

    /// Notes a batch that was refused for now. If it was a stranger's, its next one would otherwise
    /// be taken for its first, and overtake it.
    pub fn await_again(&mut self, header: &Header, now: UnixMillis) {
        if header.has_producer() && self.0.len() < PRODUCERS_MAX {
            self.0.entry(header.producer_id).or_insert(Arc::new(Producer {
                epoch: header.producer_epoch,
                last_write: now,
                awaited: header.base_sequence,
                ..Producer::default()
            }));
        }
    }

    pub(super) fn states(&self, ids: impl RangeBounds<i64>, open: &Open) -> Vec<ProducerState> {
        let states = self.0.range(ids).filter_map(|(&id, producer)| {
            let last_sequence = |batch| (sequence_after(batch) - 1) & i32::MAX;
            Some(ProducerState {
                id,
                epoch: producer.epoch,
                last_sequence: producer.batches.back().map_or(-1, last_sequence),
                last_timestamp: producer.latest()?.1,
                coordinator_epoch: producer.marker.map_or(-1, |it| it.coordinator_epoch),
                transaction_start: open.start_of(id),
            })
        });
        states.collect()
    }

    pub(super) fn expire(&mut self, silent_since: UnixMillis, open: &Open) {
        self.0.retain(|&id, it| it.last_write >= silent_since || open.start_of(id).is_some());
    }

    pub(super) fn forget_from(&mut self, offset: Offset) {
        self.0.retain(|_, producer| {
            let producer = Arc::make_mut(producer);
            producer.batches.retain(|batch| batch.offset < offset);
            producer.marker.take_if(|marker| marker.offset >= offset);
            producer.latest().is_some()
        });
    }

    /// Producers in a transaction stay, and do not count: their coordinator bounds them.
    pub(super) fn make_room(&mut self, open: &Open) {
        if self.0.len() <= PRODUCERS_MAX + open.len() {
            return;
        }
        let is_idle = |id: i64| open.start_of(id).is_none();
        let idle = self.0.iter().filter(|(id, _)| is_idle(**id));
        let mut latest = Vec::from_iter(idle.map(|(_, producer)| producer.latest()));
        let cutoff = *latest.select_nth_unstable(PRODUCERS_MAX / 10).1;
        self.0.retain(|&id, it| it.latest().is_some() && it.latest() >= cutoff || !is_idle(id));
    }
}

#[cfg(test)]
mod tests;
