//! One segment: a file of batches as Kafka stores them, and its indexes.
//!
//! Start-up does not read what a checkpoint covers. Instead, whatever a segment inherits from
//! an earlier run is checked when it is first read: indexes by digest, batches by CRC.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Slot;
use super::files::{Files, LazyFile};
use super::indexes::Indexes;
use super::summary::{Abort, Entries, Summary};
use super::transactions::Transactions;
use super::walk::{Expected, Walk};
use crate::clock::UnixMillis;
use crate::disk::{self, FileRange, Result};
use crate::record::{Aborted, Found, HEADER_BYTES, Header, Limit, Offset};

pub(crate) struct Segment {
    pub base_offset: Offset,
    pub(super) file: LazyFile,
    pub(super) indexes: Indexes,
    summary: Mutex<Summary>,
    /// Held while its files are changed by anyone but the writer. True once they must not be.
    disowned: Mutex<bool>,
    pub(super) unchecked_indexes: Mutex<Option<Box<Summary>>>,
    inherited_bytes: u64,
    checked_bytes: AtomicU64,
    /// Set when a read meets damage, so that it is mended and not uploaded at every pass.
    pub is_damaged: AtomicBool,
}

impl Segment {
    pub(super) fn path(dir: &Path, summary: &Summary, extension: &str) -> PathBuf {
        dir.join(format!("{}.{extension}", summary.stem()))
    }

    /// Touches no file. An empty segment has none until its first write.
    pub(super) fn new(files: &Arc<Files>, dir: &Path, summary: Summary) -> Arc<Self> {
        let file = |extension: &str| files.lazy(Self::path(dir, &summary, extension));
        Arc::new(Self {
            base_offset: summary.base_offset,
            file: file("log"),
            indexes: Indexes::new(file, &summary),
            summary: Mutex::new(summary),
            disowned: Mutex::new(false),
            unchecked_indexes: Mutex::new((summary.size > 0).then(|| Box::new(summary))),
            inherited_bytes: summary.size,
            checked_bytes: AtomicU64::new(0),
            is_damaged: AtomicBool::new(false),
        })
    }

    pub fn summary(&self) -> Summary {
        *self.summary.lock()
    }

    /// Makes a batch that is in the file known to readers.
    pub(super) fn add(&self, header: &Header, abort: Option<Abort>, slot: Slot) {
        let mut summary = self.summary.lock();
        self.indexes.push(summary.add(header, abort, slot));
    }

    /// Takes its first write to have been no later than `time`.
    pub(super) fn backdate(&self, time: UnixMillis) {
        let mut summary = self.summary.lock();
        summary.first_write = summary.first_write.min(time);
    }

    pub(super) fn close(&self) {
        let mut summary = self.summary.lock();
        self.indexes.push(summary.close());
    }

    /// Closes a draft, which takes the times and the rewrite of its `outline`.
    pub(super) fn close_as(&self, outline: &Summary) {
        self.close();
        let summary = &mut *self.summary.lock();
        (summary.first_write, summary.last_write) = (outline.first_write, outline.last_write);
        summary.rewrite = outline.rewrite;
    }

    pub(super) fn flush_indexes_if_due(&self) -> Result<()> {
        if self.indexes.are_due() { self.flush_indexes() } else { Ok(()) }
    }

    pub(super) fn flush_indexes(&self) -> Result<()> {
        self.complete_indexes()?;
        self.change_files(|| self.indexes.flush())
    }

    pub(super) fn change_files(&self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        let disowned = self.disowned.lock();
        if *disowned { Ok(()) } else { change() }
    }

    /// Says whether they were its own until now.
    pub(super) fn disown_files(&self) -> bool {
        !std::mem::replace(&mut self.disowned.lock(), true)
    }

    pub(super) fn remove_unless_disowned(&self) -> Result<()> {
        if self.disown_files() { self.remove() } else { Ok(()) }
    }

    pub(super) fn remove(&self) -> Result<()> {
        self.file.remove()?;
        self.indexes.remove()
    }

    /// All of the batches written so far.
    pub fn walk(&self) -> Result<Walk> {
        Ok(Walk::of(self.file.open()?, &self.summary(), 0, Expected::BaseOffset(self.base_offset)))
    }

    /// The batches written so far, from the one that holds `offset`.
    pub fn walk_from(&self, offset: Offset) -> Result<Walk> {
        self.walk_to(&self.summary(), offset)
    }

    /// What it was when it ended at `end_offset`. Those batches are added to `transactions`, and
    /// their entries are handed to `index`.
    pub(super) fn replay(
        &self,
        end_offset: Offset,
        transactions: &mut Transactions,
        mut index: impl FnMut(Entries),
    ) -> Result<Summary> {
        let (whole, mut walk) = (self.summary(), self.walk()?);
        let mut part = Summary::empty(self.base_offset);
        while part.end_offset < end_offset
            && let Some((header, marker)) = walk.skim()?
            && header.end_offset() <= end_offset
        {
            let abort = transactions.add(&header, marker, self.base_offset);
            let abort = abort.filter(|_| whole.rewrite.is_none());
            index(part.add(&header, abort, whole.slot_of(&header)));
        }
        Ok(part)
    }

    /// Up to `len` bytes from its middle, wherever batches begin and end.
    pub fn excerpt(&self, len: usize) -> Result<Vec<u8>> {
        let size = self.summary().size;
        let len = size.min(len as u64);
        self.file.open()?.read_vec((size - len) / 2, len as usize)
    }

    /// The batch that holds offset `from` and those after it, with the offset that follows them.
    pub fn locate(&self, from: Offset, limit: Limit) -> Result<(FileRange, Offset)> {
        let summary = self.summary();
        let mut walk = self.walk_to(&summary, from)?;
        let (file, start) = (walk.file().clone(), walk.position());
        let range = |end: u64| FileRange {
            file,
            position: start,
            len: (end - start) as usize,
            _permit: None,
        };
        let position_max = start.saturating_add(limit.bytes as u64);

        let checked = self.checked_bytes.load(Relaxed);
        let trusted = start >= self.inherited_bytes
            || checked >= self.inherited_bytes
            || checked > position_max;
        if trusted && position_max >= summary.size && limit.end_offset >= summary.end_offset {
            return Ok((range(summary.size), summary.end_offset));
        }
        if trusted {
            let fits = |offset, position| offset < limit.end_offset && position <= position_max;
            let mut ahead = self.walk_from_last(&summary, fits)?;
            match (ahead.position() > start).then(|| ahead.peek()) {
                Some(Ok(_)) => walk = ahead,
                Some(Err(error)) if error.is_uncached() => return Err(error),
                // Only a walk from the start tells which offset comes before damage.
                _ => {}
            }
        } else {
            disk::may_wait()?;
        }

        let mut next_offset = from;
        let mut take_batches = || {
            while let Some(header) = walk.peek()? {
                next_offset = header.base_offset.max(from);
                if !limit.admits((walk.position() - start) as usize, &header) {
                    return Ok(());
                }
                if trusted {
                    walk.skip(&header)
                } else {
                    walk.next_checked().map(drop)?
                }
                next_offset = header.end_offset();
            }
            next_offset = summary.end_offset;
            Ok(())
        };
        let outcome: Result<()> = take_batches();
        if !trusted && start <= checked {
            self.checked_bytes.fetch_max(walk.position(), Relaxed);
        }
        match outcome {
            Err(error) if walk.position() == start || error.is_uncached() => Err(error),
            // Good batches before any damage are served, and the next read meets it first.
            _ => Ok((range(walk.position()), next_offset)),
        }
    }

    /// The first record at or after offset `from` whose time is `target` or later.
    pub fn find_time(&self, from: Offset, target: UnixMillis) -> Result<Option<Found>> {
        let summary = self.summary();
        self.check_indexes()?;
        let entry = self.indexes.times.last(|entry| summary.time_and_offset(entry).0 <= target)?;
        let indexed = entry.map_or(from, |entry| summary.time_and_offset(&entry).1);
        let mut walk = self.walk_to(&summary, from.max(indexed))?;
        while let Some(header) = walk.peek()? {
            if header.max_timestamp < target {
                walk.skip(&header);
            } else if let Some((_, batch)) = walk.next_checked()? {
                let found = header.find_time(&batch[HEADER_BYTES..], from, target);
                if let Some(found) = found.map_err(|cause| walk.damage(cause))? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    /// The aborted transactions that its own batches show, of those that overlap `offsets`.
    pub(super) fn aborted(&self, offsets: &Range<Offset>) -> Result<Vec<Aborted>> {
        self.check_indexes()?;
        let entries = self.indexes.aborts.run(
            |entry| Abort::of(entry).transaction.last_offset < offsets.start,
            |entry| Abort::of(entry).stable_offset >= offsets.end,
        )?;
        Ok(entries.iter().map(|entry| Abort::of(entry).transaction).collect())
    }

    /// A walk that stands at the first batch to end after `offset`.
    fn walk_to(&self, summary: &Summary, offset: Offset) -> Result<Walk> {
        let mut walk = self.walk_from_last(summary, |indexed, _| indexed <= offset)?;
        while let Some(header) = walk.peek()?.filter(|header| header.last_offset() < offset) {
            walk.skip(&header);
        }
        Ok(walk)
    }

    /// A walk from the last indexed batch whose last offset and position are `before` a target.
    fn walk_from_last(
        &self,
        summary: &Summary,
        before: impl Fn(Offset, u64) -> bool,
    ) -> Result<Walk> {
        self.check_indexes()?;
        let entry = self.indexes.offsets.last(|entry| {
            let (offset, position) = summary.offset_and_position(entry);
            position < summary.size && before(offset, position)
        })?;
        let (expected, position) = match entry.map(|entry| summary.offset_and_position(&entry)) {
            Some((offset, position)) => (Expected::LastOffset(offset), position),
            None => (Expected::BaseOffset(self.base_offset), 0),
        };
        Ok(Walk::of(self.file.open()?, summary, position, expected))
    }
}
