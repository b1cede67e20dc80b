//! Where a partition's log starts, what is kept below that, and how much of it the tier holds.
//!
//! Clients and policies see the log from `log_start`. The disk and the tier together hold it from
//! [`Extent::kept_start`], which never moves back: whatever goes by it is safe from an undelete.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::clock::UnixMillis;
use crate::log::{LogId, Summary};
use crate::record::{Offset, is_offset};
use crate::tier::{ObjectId, RemoteSegment};

/// For each log. Beyond it neighbours are merged, which prolongs one by a few minutes in the hour.
pub(super) const GRACES_MAX: usize = 32;

/// Part of the manifest's stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub log_start: Offset,
    /// Both fields rise. Each reaches to the next, and the last to `log_start`.
    graces: Vec<Grace>,
    /// Without gap or overlap. The first one holds the kept start.
    pub remote: Vec<RemoteSegment>,
}

/// Deleted records that can still be brought back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Grace {
    from: Offset,
    until: UnixMillis,
}

impl RemoteSegment {
    pub fn is_copy_of(&self, local: &Summary) -> bool {
        (self.object.base_offset, self.end_offset, self.size)
            == (local.base_offset, local.end_offset, local.size)
    }
}

impl Extent {
    pub(super) const fn new() -> Self {
        Self { log_start: 0, graces: Vec::new(), remote: Vec::new() }
    }

    /// Everything below is deleted for good.
    pub fn kept_start(&self) -> Offset {
        self.graces.first().map_or(self.log_start, |first| first.from)
    }

    /// The offsets that are deleted but kept, oldest first, and until when.
    pub fn graces(&self) -> impl Iterator<Item = (Range<Offset>, UnixMillis)> {
        let ends = self.graces.iter().skip(1).map(|next| next.from).chain([self.log_start]);
        self.graces.iter().zip(ends).map(|(grace, end)| (grace.from..end, grace.until))
    }

    /// Everything below is deleted for good or in the tier. The next upload must hold this offset.
    pub fn floor(&self) -> Offset {
        self.remote.last().map_or(self.kept_start(), |last| last.end_offset)
    }

    /// The remote segment that holds `offset`, and all later ones.
    pub fn remote_from(&self, offset: Offset) -> &[RemoteSegment] {
        &self.remote[self.remote.partition_point(|segment| segment.end_offset <= offset)..]
    }

    /// Whether it is in the order that records give it, and its numbers can be added.
    pub fn is_sound(&self) -> bool {
        let mut made = Self::new();
        made.advance_start(self.kept_start());
        self.graces().for_each(|(offsets, until)| made.begin_grace(offsets.end, until));
        self.remote.iter().all(|&segment| segment.is_sound() && made.take_in(segment).is_none())
            && is_offset(self.log_start)
            && made == *self
    }

    /// What gives `log` this extent, in a catalog that has its topic.
    pub fn records(&self, log: LogId) -> impl Iterator<Item = Record> {
        let start = Record::LogStart { log, offset: self.kept_start() };
        let graces =
            self.graces().map(move |(it, until)| Record::GraceBegun { log, below: it.end, until });
        [start].into_iter().chain(graces).chain(self.remote.iter().copied().map(Record::Uploaded))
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
            Some(last) => offsets(&segment).next() == Some(last.end_offset),
            None => offsets(&segment).contains(&self.kept_start()),
        };
        self.remote.extend(is_next.then_some(segment));
        (!is_next).then_some(segment)
    }

    /// Swaps a segment for `parts`, if they have all that is kept of it. Returns the objects that
    /// have no place afterwards.
    pub(super) fn split(&mut self, parts: &[RemoteSegment]) -> Option<Vec<ObjectId>> {
        let (start, end) = (parts.first()?.object.base_offset, parts.last()?.end_offset);
        let index = self.remote.len() - self.remote_from(start).len();
        let RemoteSegment { object: whole, end_offset, .. } = *self.remote.get(index)?;
        let add_up = (whole.base_offset..=whole.base_offset.max(self.kept_start()))
            .contains(&start)
            && parts.is_sorted_by(|a, b| a.end_offset == b.object.base_offset)
            && end == end_offset;
        add_up.then(|| {
            self.remote.splice(index..=index, parts.iter().copied());
            [vec![whole], self.drop_unkept()].concat()
        })
    }

    /// Returns the objects that hold nothing that is kept. Behind a grace there are none.
    pub(super) fn advance_start(&mut self, offset: Offset) -> Vec<ObjectId> {
        self.log_start = self.log_start.max(offset);
        self.drop_unkept()
    }

    pub(super) fn begin_grace(&mut self, below: Offset, until: UnixMillis) {
        if below <= self.log_start {
            return;
        }
        // A log has no holes, so one that would end sooner just joins the grace before it.
        if self.graces.last().is_none_or(|last| last.until < until) {
            self.graces.push(Grace { from: self.log_start, until });
        }
        self.log_start = below;
        if self.graces.len() > GRACES_MAX {
            self.merge_closest_graces();
        }
    }

    /// Returns the objects that hold nothing that is kept.
    pub(super) fn end_grace(&mut self, below: Offset) -> Vec<ObjectId> {
        let ended = self.graces().take_while(|(offsets, _)| offsets.end <= below).count();
        self.graces.drain(..ended);
        if let Some(first) = self.graces.first_mut() {
            first.from = first.from.max(below);
        }
        self.drop_unkept()
    }

    pub(super) fn undelete(&mut self) {
        self.log_start = self.kept_start();
        self.graces = Vec::new();
    }

    pub(super) fn drop_remote(&mut self) -> Vec<ObjectId> {
        self.remote.drain(..).map(|segment| segment.object).collect()
    }

    fn drop_unkept(&mut self) -> Vec<ObjectId> {
        let unkept = self.remote.len() - self.remote_from(self.kept_start()).len();
        self.remote.drain(..unkept).map(|segment| segment.object).collect()
    }

    /// Measures from the grace before the pair, so that none is prolonged over and over. The first
    /// has no such neighbour, and always ends on time.
    fn merge_closest_graces(&mut self) {
        let spans = self.graces.windows(3).map(|it| it[2].until.abs_diff(it[0].until));
        if let Some((before, _)) = spans.enumerate().min_by_key(|&(_, span)| span) {
            self.graces[before + 1].until = self.graces.remove(before + 2).until;
        }
    }
}
