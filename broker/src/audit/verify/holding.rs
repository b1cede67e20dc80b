//! What one file or object turned out to have of a segment, so that copies can be compared.

use std::ops::Range;

use crate::crc;
use crate::log::Rewrite;
use crate::record::{Header, Offset};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Replica {
        is_in_sync: bool,
    },
    Tier,
    /// A compacted log's copy in the store.
    Backup,
}

pub(super) struct Holding {
    pub holder: Holder,
    pub place: String,
    /// Copies of one segment have the same.
    pub identity: (Offset, Option<Rewrite>),
    /// In order, and each with its cause.
    pub bad: Vec<(Range<Offset>, String)>,
    /// All of its offsets below this are either good or bad.
    pub end_offset: Offset,
    /// Where the batches end that are compared, and the CRC of their headers, which have theirs.
    pub digest: (Offset, u32),
    pub is_gap: bool,
}

impl Holding {
    pub fn new(holder: Holder, place: String, identity: (Offset, Option<Rewrite>)) -> Self {
        let (end_offset, bad) = (identity.0, Vec::new());
        Self { holder, place, identity, bad, end_offset, digest: (end_offset, 0), is_gap: false }
    }

    /// Only the batches that end by `compared_end` count towards the digest.
    pub fn add(&mut self, header: &Header, compared_end: Offset) {
        self.end_offset = header.end_offset();
        self.is_gap = header.record_count == 0 && self.identity.1.is_none();
        if self.end_offset <= compared_end {
            self.digest = (self.end_offset, crc::extend(self.digest.1, &header.encode()));
        }
    }

    pub fn add_bad(&mut self, offsets: Range<Offset>, cause: String) {
        self.end_offset = self.end_offset.max(offsets.end);
        self.bad.push((offsets, cause));
    }

    /// Where the good batches end that follow on from `offset`, if it has any.
    pub fn good_until(&self, offset: Offset) -> Option<Offset> {
        let next_bad = self.bad.get(self.bad.partition_point(|it| it.0.end <= offset));
        let end = next_bad.map_or(self.end_offset, |it| it.0.start);
        (offset < end && !self.is_gap).then_some(end)
    }

    /// Whether both are whole, and yet have other batches for the same offsets.
    pub fn contradicts(&self, other: &Self) -> bool {
        let counts =
            |it: &Self| it.bad.is_empty() && it.holder != Holder::Replica { is_in_sync: false };
        counts(self)
            && counts(other)
            && self.digest.0 == other.digest.0
            && self.digest != other.digest
    }
}
