//! Decides where segments end, once for all of a partition's replicas, so that their files are equal.

use super::{Layout, Summary};
use crate::clock::UnixMillis;
use crate::record::{Header, Offset};

/// The active segment as it will be once the queued appends are written.
#[derive(Clone, Copy)]
pub(crate) struct Tail(pub(super) Summary);

/// Where a batch goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// The base offset of its segment.
    pub segment: Offset,
    pub index_interval_bytes: u64,
    /// By the broker's clock.
    pub time: UnixMillis,
}

impl Tail {
    pub fn base_offset(&self) -> Offset {
        self.0.base_offset
    }

    pub fn end_offset(&self) -> Offset {
        self.0.end_offset
    }

    /// Takes in the batch that starts at the end offset.
    pub fn place(&mut self, header: &Header, layout: &Layout, now: UnixMillis) -> Slot {
        if self.0.must_roll_before(header, layout, now) {
            self.roll();
        }
        let Layout { index_interval_bytes, .. } = *layout;
        let slot = Slot { segment: self.0.base_offset, index_interval_bytes, time: now };
        self.0.add(header, None, slot);
        Slot { index_interval_bytes: self.0.index_interval_bytes, ..slot }
    }

    pub fn roll(&mut self) {
        self.0 = Summary::empty(self.0.end_offset);
    }
}
