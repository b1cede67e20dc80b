//! A segment's three indexes: by offset, by time, and of aborted transactions.

use std::path::Path;
use std::sync::Arc;

use super::Segment;
use super::files::{Files, LazyFile};
use super::index::Index;
use super::summary::{Abort, AbortEntry, Entries, OffsetEntry, Summary, TimeEntry};
use crate::disk::{Disk, Result};
use crate::record::Aborted;

pub(super) const EXTENSIONS: [&str; 3] = ["index", "timeindex", "txnindex"];

/// The writer flushes an index that has this many entries in memory.
const UNWRITTEN_MAX: usize = 512;
/// A checkpoint leaves fewer in memory. With thousands of quiet logs, it would otherwise write
/// three files for each in place of one.
const UNCHECKPOINTED_MAX: usize = if cfg!(test) { 8 } else { 32 };

pub(super) struct Indexes {
    pub offsets: Index<{ size_of::<OffsetEntry>() }>,
    pub times: Index<{ size_of::<TimeEntry>() }>,
    /// As in Kafka, it has no file unless it has an entry.
    pub aborts: Index<{ size_of::<AbortEntry>() }>,
}

/// The entries of indexes that are being made anew.
#[derive(Default)]
pub(super) struct Rebuilt {
    pub offsets: Vec<OffsetEntry>,
    pub times: Vec<TimeEntry>,
    pub aborts: Vec<AbortEntry>,
}

impl Rebuilt {
    pub fn push(&mut self, Entries { offset, time, abort }: Entries) {
        self.offsets.extend(offset);
        self.times.extend(time);
        self.aborts.extend(abort);
    }
}

/// What the index of a segment in `dir` lists, unless that is lost too. Blocks.
pub(super) fn aborts_of(
    disk: &Arc<dyn Disk>,
    dir: &Path,
    summary: &Summary,
) -> Result<Option<Vec<Aborted>>> {
    let files = Files::new(disk.clone(), 1);
    let indexes = Indexes::new(|it| files.lazy(Segment::path(dir, summary, it)), summary);
    if summary.abort_index.is_empty() {
        return Ok(Some(Vec::new()));
    }
    if !indexes.aborts.matches(summary.abort_index)? {
        return Ok(None);
    }
    let entries = indexes.aborts.run(|_| false, |_| false)?;
    Ok(Some(entries.iter().map(|entry| Abort::of(entry).transaction).collect()))
}

impl Indexes {
    /// `file` is asked for each extension. The files are taken to hold what `summary` says.
    pub fn new(file: impl Fn(&str) -> LazyFile, summary: &Summary) -> Self {
        let [offsets, times, aborts] = EXTENSIONS.map(file);
        Self {
            offsets: Index::new(offsets, summary.offset_index.entries),
            times: Index::new(times, summary.time_index.entries),
            aborts: Index::new(aborts, summary.abort_index.entries),
        }
    }

    pub fn push(&self, Entries { offset, time, abort }: Entries) {
        offset.into_iter().for_each(|entry| self.offsets.push(entry));
        time.into_iter().for_each(|entry| self.times.push(entry));
        abort.into_iter().for_each(|entry| self.aborts.push(entry));
    }

    pub fn are_due(&self) -> bool {
        self.offsets.unwritten().max(self.aborts.unwritten()) >= UNWRITTEN_MAX
    }

    /// Whether what is only in memory could not be made anew from the segment's last few batches.
    pub fn are_due_at_checkpoint(&self) -> bool {
        self.offsets.unwritten() >= UNCHECKPOINTED_MAX || self.aborts.unwritten() > 0
    }

    /// Whether the files lack entries, and no more than a checkpoint leaves out.
    pub fn are_just_short(&self, summary: &Summary) -> Result<bool> {
        Ok((1..UNCHECKPOINTED_MAX).contains(&self.offsets.lacking(summary.offset_index)?))
    }

    /// What the files have of the entries that `summary` counts, right or wrong.
    pub fn stored(&self, summary: &Summary) -> Result<Rebuilt> {
        Ok(Rebuilt {
            offsets: self.offsets.stored(summary.offset_index)?,
            times: self.times.stored(summary.time_index)?,
            aborts: self.aborts.stored(summary.abort_index)?,
        })
    }

    pub fn flush(&self) -> Result<()> {
        self.offsets.flush()?;
        self.times.flush()?;
        if self.aborts.is_empty() { Ok(()) } else { self.aborts.flush() }
    }

    /// The extension of a file that does not begin as `summary` says.
    pub fn first_unlike(&self, summary: &Summary) -> Result<Option<&'static str>> {
        let are_like = [
            self.offsets.matches(summary.offset_index)?,
            self.times.matches(summary.time_index)?,
            summary.abort_index.is_empty() || self.aborts.matches(summary.abort_index)?,
        ];
        Ok(EXTENSIONS.into_iter().zip(are_like).find(|it| !it.1).map(|it| it.0))
    }

    pub fn restore(&self, Rebuilt { offsets, times, aborts }: &Rebuilt) -> Result<()> {
        self.offsets.restore(offsets)?;
        self.times.restore(times)?;
        if aborts.is_empty() { Ok(()) } else { self.aborts.restore(aborts) }
    }

    pub fn remove(&self) -> Result<()> {
        self.offsets.remove()?;
        self.times.remove()?;
        self.aborts.remove()
    }
}
