//! The batches of consecutive segments, each with whether its transaction was aborted.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::disk::{Result, StorageError};
use crate::log::{Log, Segment, Walk};
use crate::record::{Aborted, BatchError, HEADER_BYTES, Header, Offset};

/// Aborted transactions are looked up for this many offsets at a time.
const WINDOW_OFFSETS: Offset = 1 << 16;

pub(super) struct Source {
    log: Arc<Log>,
    segments: VecDeque<Arc<Segment>>,
    walk: Option<Walk>,
    /// The next batch is the first to end after this.
    pub offset: Offset,
    /// By producer and offset: those that overlap the offsets from here to the window's end.
    aborted: Vec<Aborted>,
    window_end: Offset,
}

pub(super) struct Sourced<'a> {
    pub header: Header,
    pub records: &'a [u8],
    pub is_aborted: bool,
}

impl Source {
    pub fn new(log: &Arc<Log>, segments: &[Arc<Segment>], offset: Offset) -> Self {
        let (log, segments) = (log.clone(), segments.iter().cloned().collect());
        Self { log, segments, walk: None, offset, aborted: Vec::new(), window_end: offset }
    }

    /// The one that was read last.
    pub fn segment(&self) -> Option<&Arc<Segment>> {
        self.segments.front()
    }

    /// What `look` makes of the next batch, if there is one. Blocks.
    pub fn next<T>(
        &mut self,
        look: impl FnOnce(Sourced) -> Result<T, BatchError>,
    ) -> Result<Option<T>> {
        while self.segments.pop_front_if(|it| it.summary().end_offset <= self.offset).is_some() {
            (self.walk, self.window_end) = (None, self.offset);
        }
        let Some(segment) = self.segments.front() else { return Ok(None) };
        let walk = match &mut self.walk {
            Some(walk) => walk,
            None => self.walk.insert(segment.walk_from(self.offset)?.with_epochs_of(&self.log)),
        };
        let damage = |detail: String| StorageError::damaged(segment.file.path(), detail);
        let (header, batch) =
            walk.next_checked()?.ok_or_else(|| damage("the file ends too soon".into()))?;
        let Header { producer_id, base_offset, .. } = header;
        self.offset = header.end_offset();

        let mut is_aborted = false;
        if header.is_transactional() && !header.is_control() {
            if base_offset >= self.window_end {
                self.window_end = segment.summary().end_offset.min(base_offset + WINDOW_OFFSETS);
                self.aborted = self.log.aborted(segment, base_offset..self.window_end)?;
                self.aborted.sort_unstable_by_key(|it| (it.producer_id, it.last_offset));
            }
            let is_earlier =
                |it: &Aborted| (it.producer_id, it.last_offset) < (producer_id, base_offset);
            let next = self.aborted.get(self.aborted.partition_point(is_earlier));
            is_aborted = next
                .is_some_and(|it| it.producer_id == producer_id && it.first_offset <= base_offset);
        }
        let seen = look(Sourced { header, records: &batch[HEADER_BYTES..], is_aborted });
        seen.map(Some).map_err(|cause| damage(format!("at offset {base_offset}: {cause}")))
    }
}
