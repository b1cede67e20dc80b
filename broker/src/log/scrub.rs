//! Reads a segment back to check it, and mends it in place.
//!
//! Replicas' files are equal to the byte, so a batch from any good copy fits where a bad one is.

use std::sync::Arc;

use super::walk::{Expected, Walk};
use super::{History, Log, Segment, Summary};
use crate::disk::{Result, StorageError};
use crate::record::{self, Header, Offset};

/// A check of what a segment held when it began.
#[derive(Clone)]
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
        let until = self.position + bytes;
        let mut walk = self.walk(&self.segment)?;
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

    /// What `twin` has where the check stands, if it has the same segment. Blocks.
    pub fn copy_from(&self, twin: &Log) -> Result<Option<Vec<u8>>> {
        let is_same = |it: &Arc<Segment>| it.summary().stem() == self.summary.stem();
        let Some(segment) = twin.segment_at(self.offset).filter(is_same) else { return Ok(None) };
        let (mut walk, mut copy) = (self.walk(&segment)?, Vec::new());
        // Where there are gaps, the fault may be in the offset of the next batch.
        for _ in 0..1 + usize::from(self.summary.rewrite.is_some()) {
            copy.extend(walk.next_checked()?.map_or(&[][..], |(_, batch)| batch));
        }
        Ok(self.accepts(&copy).then_some(copy))
    }

    /// Whether an object of this base offset and size is a copy of the segment.
    pub fn is_of(&self, base_offset: Offset, size: u64) -> bool {
        (self.summary.base_offset, self.summary.size) == (base_offset, size)
    }

    /// Whether `batches` are whole, and begin with the one at which the check stands.
    pub fn accepts(&self, batches: &[u8]) -> bool {
        let has_gaps = self.summary.rewrite.is_some();
        let is_good = |(header, records): (Header, &[u8])| {
            let offset = header.base_offset;
            (offset == self.offset || has_gaps && offset > self.offset)
                && self.history.epoch_at(offset).is_none_or(|it| it == header.leader_epoch)
                && header.check_crc(records).is_ok()
        };
        (1..=self.summary.size - self.position).contains(&(batches.len() as u64))
            && record::batches(batches).all(|batch| batch.is_ok_and(is_good))
    }

    /// Writes batches that it [accepts](Self::accepts) over the bad one. Blocks.
    pub fn mend(&self, log: &Log, batches: &[u8]) -> Result<()> {
        self.segment.change_files(|| {
            let file = self.segment.file.open_or_create()?;
            file.write_at(self.position, batches)?;
            file.sync()?;
            log.files.disk.sync_dir(&log.dir)
        })
    }

    /// From where the check stands, through its segment or a copy of it.
    fn walk(&self, segment: &Segment) -> Result<Walk> {
        let (file, mut readable) = (segment.file.open()?, self.summary);
        // Reads go ahead, and must not fail at a good batch because a later one is missing.
        readable.size = readable.size.min(file.len()?);
        Ok(Walk::of(file, &readable, self.position, Expected::BaseOffset(self.offset)))
    }
}
