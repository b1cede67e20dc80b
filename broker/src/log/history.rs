//! What a log remembers of its batches even after they are deleted or tiered.

use serde::{Deserialize, Serialize};

use super::producers::Producers;
use crate::clock::UnixMillis;
use crate::record::{Header, Offset};

/// An epoch ends at a crash or a failover, so this covers years.
const EPOCHS_MAX: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    pub producers: Producers,
    /// Each leader epoch that wrote anything, with its first offset.
    epochs: Vec<(i32, Offset)>,
}

impl History {
    pub fn add(&mut self, header: &Header, now: UnixMillis) {
        self.producers.add(header, now);
        if self.epochs.last().is_none_or(|&(epoch, _)| header.leader_epoch > epoch) {
            self.epochs.drain(..(self.epochs.len() + 1).saturating_sub(EPOCHS_MAX));
            self.epochs.push((header.leader_epoch, header.base_offset));
        }
    }

    /// What is left of it in a log that is cut at `end_offset`.
    pub fn below(mut self, end_offset: Offset) -> Self {
        self.epochs.retain(|&(_, first)| first < end_offset);
        self.producers.forget_from(end_offset);
        self
    }

    pub(super) fn epochs_only(&self) -> Self {
        Self { epochs: self.epochs.clone(), producers: Producers::default() }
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
