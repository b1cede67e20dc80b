//! Reads a segment back to check it, and mends it in place.
//!
//! Replicas' files are equal to the byte, so a batch from any good copy fits where a bad one is.

use std::sync::Arc;

use super::walk::{Expected, Walk};
use super::{History, Log, Segment, Summary};
use crate::disk::{Result, StorageError};
use crate::record::{self, Limit, Offset};

/// A check of what a segment held when it began.
pub(crate) struct Scrub {
    segment: Arc<Segment>,
    summary: Summary,
    history: History,
    position: u64,
    /// Of the first batch that is not yet checked.
    pub offset: Offset,
}

impl Scrub {
    pub fn new(log: &Log, segment: Arc<Segment>) -> Self {
        // In this order, so that the history covers every batch of the summary.
        let (summary, history) = (segment.summary(), log.epochs());
        Self { offset: segment.base_offset, position: 0, segment, summary, history }
    }

    pub fn is_done(&self) -> bool {
        self.position >= self.summary.size
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Checks about `bytes` more. After an error it stands at the bad batch. Blocks.
    pub fn advance(&mut self, bytes: u64) -> Result<()> {
        let (file, until) = (self.segment.file.open()?, self.position + bytes);
        // Reads go ahead, and must not fail at a good batch because a later one is missing.
        let end = self.summary.size.min(file.len()?);
        let mut walk = Walk::new(file, self.position..end, Expected::BaseOffset(self.offset));
        while self.position < until && !self.is_done() {
            let Some((header, _)) = walk.next_checked()? else {
                return Err(walk.damage("the file ends too soon"));
            };
            // The CRC does not cover the epoch.
            if self.history.epoch_at(header.base_offset).is_some_and(|it| it != header.leader_epoch)
            {
                let detail = format!("offset {} has another leader epoch", self.offset);
                return Err(StorageError::damaged(self.segment.file.path(), detail));
            }
            (self.position, self.offset) = (walk.position(), header.end_offset());
        }
        Ok(())
    }

    /// Whether `batch` is whole, and is the one at which the check stands.
    pub fn accepts(&self, batch: &[u8]) -> bool {
        record::batches(batch).next().and_then(Result::ok).is_some_and(|(header, records)| {
            (header.base_offset, header.size) == (self.offset, batch.len())
                && self.position + header.size as u64 <= self.summary.size
                && self.history.epoch_at(self.offset).is_none_or(|it| it == header.leader_epoch)
                && header.check_crc(records).is_ok()
        })
    }

    /// Writes a batch that it [accepts](Self::accepts) over the bad one. Blocks.
    pub fn mend(&self, log: &Log, batch: &[u8]) -> Result<()> {
        self.segment.change_files(|| {
            let file = self.segment.file.open_or_create()?;
            file.write_at(self.position, batch)?;
            file.sync()?;
            log.files.disk.sync_dir(&log.dir)
        })
    }
}

impl Log {
    /// The bytes of the batch that holds `offset`, unchecked, if it is on this disk. Blocks.
    pub fn batch_at(&self, offset: Offset) -> Result<Option<Vec<u8>>> {
        let one = Limit { end_offset: self.written(), bytes: 0, at_least_one: true };
        let located = self.segment_at(offset).map(|segment| segment.locate(offset, one));
        located.transpose()?.map(|(range, _)| range.read()).transpose()
    }
}
