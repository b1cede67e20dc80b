//! What a log remembers of its batches even after they are deleted or tiered.

use std::ops::RangeBounds;

use serde::{Deserialize, Serialize};

use super::producers::Producers;
use super::summary::Abort;
use super::transactions::Transactions;
use super::{Admission, ProducerState, SequenceError, Slot};
use crate::clock::UnixMillis;
use crate::record::{Header, Marker, Offset};

/// An epoch ends at a crash or a failover, so this covers years.
const EPOCHS_MAX: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    pub producers: Producers,
    #[serde(default, skip_serializing_if = "Transactions::is_unused")]
    pub transactions: Transactions,
    /// Each leader epoch that wrote anything, with its first offset.
    epochs: Vec<(i32, Offset)>,
}

impl History {
    /// Whether a producer's batch may be appended to a log that ends at `end_offset`.
    pub fn admit(&self, header: &Header, end_offset: Offset) -> Result<Admission, SequenceError> {
        let admission = self.producers.admit(header, end_offset)?;
        let is_outside = admission == Admission::New && !header.is_transactional();
        if is_outside && self.transactions.open.start_of(header.producer_id).is_some() {
            return Err(SequenceError::InTransaction);
        }
        Ok(admission)
    }

    /// Takes in the next batch, and returns what that adds to its segment's index of aborts.
    pub fn add(&mut self, header: &Header, records: &[u8], slot: Slot) -> Option<Abort> {
        let (marker, open) = (Marker::of(header, records), &self.transactions.open);
        self.producers.add(header, marker, slot.time);
        self.producers.make_room(open);
        if self.epochs.last().is_none_or(|&(epoch, _)| header.leader_epoch > epoch) {
            self.epochs.drain(..(self.epochs.len() + 1).saturating_sub(EPOCHS_MAX));
            self.epochs.push((header.leader_epoch, header.base_offset));
        }
        self.transactions.add(header, marker, slot.segment)
    }

    /// The epoch of the next batch, which says that it has `found`, and has at most `ceiling`. No CRC
    /// covers an epoch, and a wrong one here would make its own batch look good, and later ones damaged.
    pub(super) fn likeliest_epoch(&self, found: i32, ceiling: Option<i32>) -> i32 {
        let last = self.last_epoch();
        let Some(ceiling) = ceiling.filter(|&it| it >= last) else { return found };
        let one_bit_off = (0..i32::BITS).map(|bit| found ^ 1 << bit);
        let possible = one_bit_off.chain([found, last, ceiling]);
        let possible = possible.filter(|epoch| (last..=ceiling).contains(epoch));
        possible.min_by_key(|&epoch| ((epoch ^ found).count_ones(), epoch)).unwrap_or(last)
    }

    pub(super) fn last_epoch(&self) -> i32 {
        self.epochs.last().map_or(0, |&(epoch, _)| epoch)
    }

    /// What is left of it in a log that is cut at `end_offset`.
    pub fn below(mut self, end_offset: Offset) -> Self {
        self.epochs.retain(|&(_, first)| first < end_offset);
        self.producers.forget_from(end_offset);
        self.transactions.rewind(end_offset);
        self
    }

    /// Forgets the producers that have been silent since then, unless they are in a transaction.
    pub fn expire_producers(&mut self, silent_since: UnixMillis) {
        self.producers.expire(silent_since, &self.transactions.open);
    }

    pub fn producer_states(&self, ids: impl RangeBounds<i64>) -> Vec<ProducerState> {
        self.producers.states(ids, &self.transactions.open)
    }

    pub(super) fn epochs_only(&self) -> Self {
        Self { epochs: self.epochs.clone(), ..Self::default() }
    }

    pub(super) fn epoch_starts(&self) -> impl Iterator<Item = Offset> {
        self.epochs.iter().map(|&(_, first)| first)
    }

    /// The epoch in which `offset` was written.
    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.epochs.iter().rfind(|&&(_, first)| first <= offset).map(|&(epoch, _)| epoch)
    }

    /// The last epoch up to `epoch` that wrote anything, and where the next one began writing.
    pub fn end_of_epoch(&self, epoch: i32) -> (Option<i32>, Option<Offset>) {
        let (earlier, later) =
            self.epochs.split_at(self.epochs.partition_point(|it| it.0 <= epoch));
        (earlier.last().map(|it| it.0), later.first().map(|it| it.1))
    }
}
