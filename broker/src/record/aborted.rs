//! Aborted transactions, and how they are told from a stretch of batches alone.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Header, Marker, Offset};

/// One producer's batches between two offsets, which a `read_committed` consumer passes over.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Aborted {
    pub producer_id: i64,
    /// Of its first batch, or of the first in the stretch that was looked at.
    pub first_offset: Offset,
    /// Of its marker.
    pub last_offset: Offset,
}

impl Aborted {
    pub fn overlaps(&self, offsets: &Range<Offset>) -> bool {
        self.first_offset < offsets.end && offsets.start <= self.last_offset
    }

    /// Those that overlap `offsets`, by first offset, as clients need them. Of two with one marker,
    /// the one that starts earlier stands for both.
    pub fn within(offsets: &Range<Offset>, all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut found = Vec::from_iter(all.into_iter().filter(|it| it.overlaps(offsets)));
        found.sort_unstable_by_key(|it| (it.last_offset, it.producer_id, it.first_offset));
        found.dedup_by_key(|it| (it.last_offset, it.producer_id));
        found.sort_unstable_by_key(|it| it.first_offset);
        found
    }
}

/// The transactions that have batches and no marker yet: producer ids and first offsets, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open(Vec<(i64, Offset)>);

impl Open {
    /// Takes in the next batch. If that aborts a transaction, returns it.
    pub fn follow(&mut self, header: &Header, marker: Option<Marker>) -> Option<Aborted> {
        let Header { producer_id, base_offset, .. } = *header;
        let Some(marker) = marker else {
            if header.is_transactional() && self.start_of(producer_id).is_none() {
                self.0.push((producer_id, base_offset));
            }
            return None;
        };
        let (_, first_offset) = self.0.remove(self.0.iter().position(|it| it.0 == producer_id)?);
        (!marker.commit).then_some(Aborted { producer_id, first_offset, last_offset: base_offset })
    }

    pub fn aborted_at(self, last_offset: Offset) -> Vec<Aborted> {
        let abort =
            |(producer_id, first_offset)| Aborted { producer_id, first_offset, last_offset };
        self.0.into_iter().map(abort).collect()
    }

    pub fn start_of(&self, producer_id: i64) -> Option<Offset> {
        self.0.iter().find(|it| it.0 == producer_id).map(|it| it.1)
    }

    pub fn first_offset(&self) -> Option<Offset> {
        self.0.first().map(|it| it.1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// What was open at `offset`, given the transactions that have `ended` since.
    pub fn rewind(&mut self, offset: Offset, ended: impl Iterator<Item = Aborted>) {
        self.0.extend(ended.map(|it| (it.producer_id, it.first_offset)));
        self.0.retain(|it| it.1 < offset);
        self.0.sort_unstable_by_key(|it| it.1);
    }
}
