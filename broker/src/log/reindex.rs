//! Checks the indexes that a segment has from an earlier run, and makes anew what they lack.
//!
//! A checkpoint leaves an open segment's last few entries in memory, so after a crash its files
//! are usually just short, and only its end has to be read. Any other fault takes all of it.

use super::indexes::Rebuilt;
use super::transactions::Transactions;
use super::walk::{Expected, Walk};
use super::{Segment, Summary};
use crate::disk::{self, Result, StorageError};

impl Segment {
    pub(super) fn check_indexes(&self) -> Result<()> {
        if self.unchecked_indexes.try_lock().is_some_and(|it| it.is_none()) {
            return Ok(());
        }
        disk::may_wait()?;
        let mut unchecked = self.unchecked_indexes.lock();
        if let Some(inherited) = unchecked.as_deref()
            && self.indexes.first_unlike(inherited)?.is_some()
        {
            let rebuilt = self.entries_continued(inherited).or_else(|_| {
                tracing::info!(segment = %self.file.path().display(), "rebuilding indexes");
                self.entries_for(inherited)
            })?;
            self.change_files(|| self.indexes.restore(&rebuilt))?;
        }
        *unchecked = None;
        Ok(())
    }

    /// Completes files that are only short, since later entries would leave a hole in them. The
    /// writer calls it, so whatever takes long is left to the first reader.
    pub(super) fn complete_indexes(&self) -> Result<()> {
        if let Some(mut unchecked) = self.unchecked_indexes.try_lock()
            && let Some(inherited) = unchecked.as_deref()
            && self.indexes.are_just_short(inherited)?
            && let Ok(rebuilt) = self.entries_continued(inherited)
        {
            self.change_files(|| self.indexes.restore(&rebuilt))?;
            *unchecked = None;
        }
        Ok(())
    }

    /// What its indexes should begin with. Fails unless that is what the checkpoint says too.
    pub(super) fn entries_for(&self, inherited: &Summary) -> Result<Rebuilt> {
        let (mut rebuilt, mut transactions) = (Rebuilt::default(), Transactions::default());
        let summary =
            self.replay(inherited.end_offset, &mut transactions, |it| rebuilt.push(it))?;
        self.conclude(rebuilt, summary, inherited)
    }

    /// The same, but it goes on from the last batch that the files have an entry for.
    fn entries_continued(&self, inherited: &Summary) -> Result<Rebuilt> {
        let mut rebuilt = self.indexes.stored(inherited)?;
        let mut summary = inherited.as_indexed_by(&rebuilt);
        let expected = match rebuilt.offsets.last() {
            Some(entry) => Expected::LastOffset(inherited.offset_and_position(entry).0),
            None => Expected::BaseOffset(self.base_offset),
        };
        let mut walk = Walk::of(self.file.open()?, inherited, summary.size, expected);
        while let Some(header) = walk.peek()? {
            rebuilt.push(summary.add(&header, None, inherited.slot_of(&header)));
            walk.skip(&header);
        }
        self.conclude(rebuilt, summary, inherited)
    }

    fn conclude(
        &self,
        mut rebuilt: Rebuilt,
        mut summary: Summary,
        inherited: &Summary,
    ) -> Result<Rebuilt> {
        if inherited.closed {
            rebuilt.push(summary.close());
        }
        let digests = |it: &Summary| [it.offset_index, it.time_index, it.abort_index];
        if digests(&summary) != digests(inherited) {
            let detail = "its batches' headers have changed";
            return Err(StorageError::damaged(self.file.path(), detail));
        }
        Ok(rebuilt)
    }
}
