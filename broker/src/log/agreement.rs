//! How far one replica's log is the same as another's, told without reading either.

use std::collections::BTreeSet;

use super::Log;
use crate::record::Offset;

impl Log {
    /// The offset up to which this log has the batches and the segments of `original`.
    ///
    /// One leader epoch never gives out an offset twice, so equal epochs mean equal batches
    /// (KIP-101). It may be below the start of either log.
    pub fn agrees_until(&self, original: &Log) -> Offset {
        let (own_start, end) = (self.start_offset(), self.written().min(original.written()));
        let (own, theirs) = (self.epochs(), original.epochs());
        let changes = own.epoch_starts().chain(theirs.epoch_starts()).chain([own_start]);
        let other_epoch = changes
            .filter(|offset| (own_start..end).contains(offset))
            .filter(|&offset| own.epoch_at(offset) != theirs.epoch_at(offset));

        let shared = own_start.max(original.start_offset())..end;
        let (own, theirs) = (self.boundaries(), original.boundaries());
        let other_boundary =
            (own.symmetric_difference(&theirs).copied()).filter(|offset| shared.contains(offset));
        other_epoch.chain(other_boundary).fold(end, Offset::min)
    }

    /// Whether the batches that `original` has beyond this log's end can be appended to it as it is.
    /// It need not hold what is below `floor`.
    pub fn is_prefix_of(&self, original: &Log, floor: Offset) -> bool {
        let (start, end) = (self.start_offset(), self.written());
        // A crash can keep a roll on one volume and lose it on another.
        let has_rolled_alone = start < end
            && self.active().base_offset == end
            && !original.boundaries().contains(&end);
        start <= floor.max(original.start_offset())
            && end >= original.start_offset()
            && self.agrees_until(original) == end
            && !has_rolled_alone
    }

    fn boundaries(&self) -> BTreeSet<Offset> {
        self.segments_from(0).iter().map(|segment| segment.base_offset).collect()
    }
}
