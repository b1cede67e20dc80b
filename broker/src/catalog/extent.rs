//! Where a partition's log starts, and how much of it the tier holds.

use crate::record::Offset;
use crate::tier::{ObjectId, RemoteSegment};

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Extent {
    pub log_start: Offset,
    /// Without gap or overlap. The first one holds `log_start`.
    pub remote: Vec<RemoteSegment>,
}

impl Extent {
    pub(super) const fn new() -> Self {
        Self { log_start: 0, remote: Vec::new() }
    }

    /// Everything below is deleted or in the tier. The next upload must hold this offset.
    pub fn floor(&self) -> Offset {
        self.remote.last().map_or(self.log_start, |last| last.end_offset)
    }

    /// The remote segment that holds `offset`, and all later ones.
    pub fn remote_from(&self, offset: Offset) -> &[RemoteSegment] {
        &self.remote[self.remote.partition_point(|segment| segment.end_offset <= offset)..]
    }

    /// Adds `segment` if it is the next one, or swaps it for one with the same offsets. Returns the
    /// segment that has no place afterwards, if there is one.
    pub(super) fn take_in(&mut self, segment: RemoteSegment) -> Option<RemoteSegment> {
        let offsets = |it: &RemoteSegment| it.object.base_offset..it.end_offset;
        let index = self.remote.len() - self.remote_from(segment.object.base_offset).len();
        if let Some(same) = self.remote.get_mut(index).filter(|it| offsets(it) == offsets(&segment))
        {
            return Some(std::mem::replace(same, segment))
                .filter(|old| old.object != segment.object);
        }
        let is_next = match self.remote.last() {
            Some(last) => segment.object.base_offset == last.end_offset,
            None => offsets(&segment).contains(&self.log_start),
        };
        self.remote.extend(is_next.then_some(segment));
        (!is_next).then_some(segment)
    }

    /// Returns the objects that hold nothing of the log any more.
    pub(super) fn advance_start(&mut self, offset: Offset) -> Vec<ObjectId> {
        self.log_start = self.log_start.max(offset);
        let expired = self.remote.len() - self.remote_from(offset).len();
        self.remote.drain(..expired).map(|segment| segment.object).collect()
    }

    pub(super) fn drop_remote(&mut self) -> Vec<ObjectId> {
        self.remote.drain(..).map(|segment| segment.object).collect()
    }
}
