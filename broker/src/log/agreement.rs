//! How far one replica's log is the same as another's, told without reading either.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Log, Segment};
use crate::record::Offset;

impl Log {
    /// The offset up to which this log has the batches and the segments of `original`, or segments
    /// that its compacted ones can replace.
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
        let compacted_end = original.compacted_end().max(shared.start);
        let unmerged = own.difference(&theirs).filter(|&&offset| offset >= compacted_end);
        let other_boundary =
            theirs.difference(&own).chain(unmerged).copied().filter(|it| shared.contains(it));
        let compacted_alone = (self.compacted_end() > compacted_end).then_some(compacted_end);
        let (own, theirs) = (self.gaps(), original.gaps());
        let other_gap = own.symmetric_difference(&theirs).copied();
        let other_gap = other_gap.filter(|offset| (compacted_end..end).contains(offset));
        let others = other_epoch.chain(other_boundary).chain(compacted_alone).chain(other_gap);
        let agreed = others.fold(end, Offset::min);
        let within = self.segment_at(agreed).filter(|it| it.summary().rewrite.is_some());
        within.map_or(agreed, |compacted| compacted.base_offset)
    }

    /// Whether the batches that `original` has beyond this log's end can be appended to it, once it
    /// [lacks](Self::first_lacking) no compacted segment. It need not hold what is below `floor`.
    pub fn is_prefix_of(&self, original: &Log, floor: Offset) -> bool {
        let (start, end) = (self.start_offset(), self.written());
        // A crash can keep a roll on one volume and lose it on another.
        let has_rolled_alone = start < end
            && self.active().base_offset == end
            && end >= original.compacted_end()
            && !original.boundaries().contains(&end);
        start <= floor.max(original.start_offset())
            && end >= original.start_offset()
            && self.agrees_until(original) == end
            && !has_rolled_alone
    }

    /// The first of `original`'s compacted segments that this log should have, and does not.
    pub fn first_lacking(&self, original: &Log) -> Option<Arc<Segment>> {
        let (start, own) = (self.start_offset(), self.compacted());
        let own = BTreeSet::from_iter(own.iter().filter_map(|it| Some(it.rewrite?.id)));
        original.segments_from(start).into_iter().find(|segment| {
            segment.summary().rewrite.is_some_and(|rewrite| !own.contains(&rewrite.id))
        })
    }

    /// Whether it has batches, good or bad, for offsets that `original` has given up.
    pub fn has_what_is_lost_in(&self, original: &Log) -> bool {
        let offsets = self.start_offset()..self.written();
        original.gaps().difference(&self.gaps()).any(|gap| offsets.contains(gap))
    }

    fn gaps(&self) -> BTreeSet<Offset> {
        let segments = self.segments_from(0).into_iter();
        segments.filter(|it| it.summary().is_gap()).map(|it| it.base_offset).collect()
    }

    fn boundaries(&self) -> BTreeSet<Offset> {
        self.segments_from(0).iter().map(|segment| segment.base_offset).collect()
    }
}
