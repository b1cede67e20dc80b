//! A log's transactions: those that are open, and what its segments cannot tell of the aborted.
//!
//! A segment's index lists the aborts that its own batches show, so it can be rebuilt from that
//! segment alone. The few that reach from one segment into a later one are kept here.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::summary::Abort;
use crate::record::{Aborted, Header, Marker, Offset, Open};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transactions {
    pub open: Open,
    /// The last segment that any transaction wrote to, and what is open by its batches alone.
    segment: Option<Offset>,
    open_in_segment: Open,
    /// By last offset. They go when their records do.
    spanning: Vec<Aborted>,
}

impl Transactions {
    /// Takes in the next batch, and returns what that adds to the index of its `segment`.
    pub(super) fn add(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        segment: Offset,
    ) -> Option<Abort> {
        if !header.is_transactional() {
            return None;
        }
        if self.segment.replace(segment) != Some(segment) {
            self.open_in_segment = Open::default();
        }
        let aborted = self.open.follow(header, marker);
        self.spanning.extend(aborted.filter(|it| it.first_offset < segment));
        let transaction = self.open_in_segment.follow(header, marker)?;
        let stable_offset = self.open_in_segment.first_offset().unwrap_or(header.end_offset());
        Some(Abort { transaction, stable_offset })
    }

    /// Whether none has written anything since `offset`, at which a segment begins.
    pub fn are_silent_from(&self, offset: Offset) -> bool {
        self.segment < Some(offset)
    }

    pub fn spanning(&self, offsets: &Range<Offset>) -> Vec<Aborted> {
        let later = self.spanning.partition_point(|it| it.last_offset < offsets.start);
        self.spanning[later..].iter().filter(|it| it.overlaps(offsets)).copied().collect()
    }

    /// Takes all that are open for aborted at `offset`, where their markers may have been lost.
    pub(super) fn abort_open(&mut self, offset: Offset) -> Vec<Aborted> {
        let aborted = std::mem::take(&mut self.open).aborted_at(offset);
        self.spanning.extend(&aborted);
        aborted
    }

    /// For aborts that a segment no longer shows, now that it has been split.
    pub(super) fn remember(&mut self, aborted: impl IntoIterator<Item = Aborted>) {
        for new in aborted {
            let first = new.first_offset..new.first_offset + 1;
            if !self
                .spanning
                .iter()
                .any(|it| it.producer_id == new.producer_id && it.overlaps(&first))
            {
                self.spanning.push(new);
            }
        }
        self.spanning.sort_by_key(|it| it.last_offset);
    }

    /// For a log that has no aborted record below `offset` any more.
    pub fn forget_below(&mut self, offset: Offset) {
        self.spanning.retain(|it| it.last_offset >= offset);
    }

    /// Exact at the log's end. At a segment's start, it takes those that were to commit for ended.
    pub(super) fn rewind(&mut self, offset: Offset) {
        let kept = self.spanning.partition_point(|it| it.last_offset < offset);
        self.open.rewind(offset, self.spanning.drain(kept..));
        self.open_in_segment.rewind(offset, std::iter::empty());
    }

    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }
}
