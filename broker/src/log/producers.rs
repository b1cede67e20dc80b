//! Idempotence: each producer's last batches on one partition, and what may follow them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use crate::clock::UnixMillis;
use crate::record::{Header, Offset};

/// A producer has at most this many batches in flight, so only these can be retried.
const BATCHES_KEPT: usize = 5;
/// Beyond this, the tenth that has been silent longest is forgotten, as if it had expired.
const PRODUCERS_MAX: usize = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producers(BTreeMap<i64, Producer>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Producer {
    epoch: i16,
    /// By the broker's clock: record times may be anything.
    last_write: UnixMillis,
    batches: VecDeque<Written>,
    /// While it has no batches: the sequence of the one that was turned away.
    #[serde(skip)]
    awaited: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Written {
    sequence: i32,
    count: i32,
    offset: Offset,
    time: UnixMillis,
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
}

/// Sequences wrap from 2^31 - 1 to 0.
fn sequence_after(batch: &Written) -> i32 {
    batch.sequence.wrapping_add(batch.count) & i32::MAX
}

fn count(header: &Header) -> i32 {
    header.last_offset_delta.wrapping_add(1)
}

impl Producers {
    pub fn admit(&self, header: &Header, end_offset: Offset) -> Result<Admission, SequenceError> {
        let expected = match self.0.get(&header.producer_id) {
            None if !header.has_producer() => return Ok(Admission::New),
            // Nothing can have been forgotten yet, so an earlier batch is still on its way.
            None if end_offset == 0 => 0,
            None => return Ok(Admission::New),
            Some(producer) if header.producer_epoch > producer.epoch => 0,
            Some(producer) if header.producer_epoch < producer.epoch => {
                let (found, current) = (header.producer_epoch, producer.epoch);
                return Err(SequenceError::StaleEpoch { found, current });
            }
            Some(producer) => {
                let sent = (header.base_sequence, count(header));
                if let Some(it) = producer.batches.iter().find(|it| (it.sequence, it.count) == sent)
                {
                    return Ok(Admission::Retry { base_offset: it.offset, max_timestamp: it.time });
                }
                let awaited = producer.awaited.min(header.base_sequence);
                producer.batches.back().map_or(awaited, sequence_after)
            }
        };
        match header.base_sequence {
            found if found == expected => Ok(Admission::New),
            found => Err(SequenceError::OutOfOrder { found, expected }),
        }
    }

    pub(super) fn add(&mut self, header: &Header, now: UnixMillis) {
        if !header.has_producer() {
            return;
        }
        let producer = self.0.entry(header.producer_id).or_default();
        let follows = producer.batches.back().map(sequence_after) == Some(header.base_sequence);
        if producer.epoch != header.producer_epoch || !follows {
            producer.batches.clear();
        } else if producer.batches.len() == BATCHES_KEPT {
            producer.batches.pop_front();
        }
        producer.epoch = header.producer_epoch;
        producer.last_write = now;
        producer.batches.push_back(Written {
            sequence: header.base_sequence,
            count: count(header),
            offset: header.base_offset,
            time: header.max_timestamp,
        });
        if self.0.len() > PRODUCERS_MAX {
            self.forget_oldest();
        }
    }

    /// Notes a batch that was refused for now. If it was a stranger's, its next one would otherwise
    /// be taken for its first, and overtake it.
    pub fn await_again(&mut self, header: &Header, now: UnixMillis) {
        if header.has_producer() && self.0.len() < PRODUCERS_MAX {
            self.0.entry(header.producer_id).or_insert(Producer {
                epoch: header.producer_epoch,
                last_write: now,
                batches: VecDeque::new(),
                awaited: header.base_sequence,
            });
        }
    }

    pub fn expire(&mut self, silent_since: UnixMillis) {
        self.0.retain(|_, producer| producer.last_write >= silent_since);
    }

    pub(super) fn forget_from(&mut self, offset: Offset) {
        self.0.retain(|_, producer| {
            producer.batches.retain(|batch| batch.offset < offset);
            !producer.batches.is_empty()
        });
    }

    fn forget_oldest(&mut self) {
        let last_offset = |producer: &Producer| producer.batches.back().map(|batch| batch.offset);
        let mut offsets: Vec<_> = self.0.values().map(last_offset).collect();
        let cutoff = Some(0).max(*offsets.select_nth_unstable(PRODUCERS_MAX / 10).1);
        self.0.retain(|_, producer| last_offset(producer) >= cutoff);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Builder;

    /// A batch of two records.
    fn batch(id: i64, epoch: i16, sequence: i32, base_offset: Offset) -> Header {
        let mut header = Builder::times(&[1, 2]).producer(id, epoch, sequence).build().header;
        header.base_offset = base_offset;
        header
    }

    #[test]
    fn only_the_last_five_batches_count_as_retries() {
        let mut producers = Producers::default();
        (0..6).for_each(|index| producers.add(&batch(1, 0, 2 * index, (20 * index).into()), 0));
        let admit = |sequence| producers.admit(&batch(1, 0, sequence, 0), 102);
        assert_eq!(admit(2), Ok(Admission::Retry { base_offset: 20, max_timestamp: 2 }));
        assert_eq!(admit(0), Err(SequenceError::OutOfOrder { found: 0, expected: 12 }));
        assert_eq!(admit(12), Ok(Admission::New));
    }

    #[test]
    fn sequences_wrap() {
        let mut producers = Producers::default();
        producers.add(&batch(1, 0, i32::MAX, 0), 0);
        assert_eq!(producers.admit(&batch(1, 0, 1, 0), 2), Ok(Admission::New));
    }

    #[test]
    fn a_stranger_starts_at_zero_only_on_a_partition_that_never_held_a_record() {
        let producers = Producers::default();
        let refused = Err(SequenceError::OutOfOrder { found: 4, expected: 0 });
        assert_eq!(producers.admit(&batch(1, 0, 4, 0), 0), refused);
        assert_eq!(producers.admit(&batch(1, 0, 4, 0), 1), Ok(Admission::New));
    }

    #[test]
    fn a_strangers_refused_batch_is_not_overtaken() {
        let mut producers = Producers::default();
        [4, 6].into_iter().for_each(|sequence| producers.await_again(&batch(1, 0, sequence, 0), 0));
        let admit = |epoch, sequence| producers.admit(&batch(1, epoch, sequence, 0), 9);
        assert_eq!(admit(0, 6), Err(SequenceError::OutOfOrder { found: 6, expected: 4 }));
        assert!([admit(0, 4), admit(0, 2), admit(1, 0)].iter().all(|it| *it == Ok(Admission::New)));
    }

    #[test]
    fn producers_that_have_written_nothing_make_room_first() {
        let mut producers = Producers::default();
        let mut header = batch(0, 0, 0, 0);
        for id in 0..2 * PRODUCERS_MAX as i64 {
            header.producer_id = id;
            producers.await_again(&header, 0);
        }
        assert_eq!(producers.0.len(), PRODUCERS_MAX);
        producers.add(&header, 0);
        assert!(producers.0.keys().eq([&header.producer_id]));
    }

    #[test]
    fn the_quietest_producers_make_room() {
        let mut producers = Producers::default();
        let mut header = batch(0, 0, 0, 0);
        for id in (0..=PRODUCERS_MAX as i64).rev() {
            (header.producer_id, header.base_offset) = (id, header.end_offset());
            producers.add(&header, 0);
        }
        assert!(producers.0.keys().copied().eq(0..=9_000));
    }
}
