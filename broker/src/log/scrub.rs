//! Reads a segment back to check it, and mends it in place.
//!
//! Replicas' files are equal to the byte, so a batch from any good copy fits where a bad one is.

use std::path::PathBuf;
use std::sync::Arc;

use super::walk::{Expected, Walk};
use super::{History, Hole, Log, Segment, SegmentFile, Summary, Volume};
use crate::disk::{File, Result, StorageError, if_present};
use crate::record::{self, Header, Offset};

/// A check of what a segment held when it began.
#[derive(Clone)]
pub(crate) struct Scrub {
    segment: Arc<Segment>,
    pub summary: Summary,
    history: Arc<History>,
    position: u64,
    /// Of the first batch that is not yet checked.
    pub offset: Offset,
}

impl Scrub {
    pub fn new(log: &Log, segment: Arc<Segment>) -> Self {
        // In this order, so that the history covers every batch of the summary.
        let (summary, history) = (segment.summary(), log.epochs().into());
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
        let mut walk = self.walk(self.segment.file.open()?)?;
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

    /// What another volume has where the check stands, even in a log that does not open. Blocks.
    pub fn copy_from(&self, other: &Volume) -> Result<Option<Vec<u8>>> {
        let own = Vec::from_iter(self.segment.file.path().iter());
        let topic_partition_and_name = &own[own.len().saturating_sub(3)..];
        let twin = other.logs_dir.join(PathBuf::from_iter(topic_partition_and_name));
        let Some(file) = if_present(other.files.disk.open(&twin))? else { return Ok(None) };
        let (mut walk, mut copy) = (self.walk(file)?, Vec::new());
        // Where there are gaps, the fault may be in the offset of the next batch.
        for _ in 0..1 + usize::from(self.summary.rewrite.is_some()) {
            match walk.next_checked() {
                Ok(Some((_, batch))) => copy.extend(batch),
                Ok(None) | Err(StorageError::Damaged { .. }) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(self.accepts(&copy).then_some(copy))
    }

    /// All that is wrong with the segment. Blocks.
    pub fn holes(&self, log: &Log) -> Result<Vec<Hole>> {
        let mut summary @ Summary { base_offset, end_offset, .. } = self.summary;
        summary.closed = true;
        let (path, epochs) = (self.segment.file.path().to_owned(), self.history.clone());
        SegmentFile { path, offsets: base_offset..end_offset, summary, ceiling: end_offset, epochs }
            .holes(&*log.files.disk)
    }

    /// Whether `batches` are whole, and begin with the one at which the check stands.
    pub fn accepts(&self, batches: &[u8]) -> bool {
        let has_gaps = self.summary.rewrite.is_some();
        let is_good = |(header, records): (Header, &[u8])| {
            let offset = header.base_offset;
            (offset == self.offset || has_gaps && offset > self.offset)
                && self.history.epoch_at(offset).is_none_or(|it| it == header.leader_epoch)
                && self.summary.is_of_its_kind(&header)
                && header.check_crc(records).is_ok()
        };
        (1..=self.summary.size - self.position).contains(&(batches.len() as u64))
            && record::batches(batches).all(|batch| batch.is_ok_and(is_good))
    }

    /// Writes batches that it [accepts](Self::accepts) over the bad one. Blocks.
    pub fn mend(&self, log: &Log, batches: &[u8]) -> Result<()> {
        self.segment.change_files(|| {
            if self.position == 0 {
                log.files.disk.create_dir_durably(&log.dir)?;
            }
            let file = self.segment.file.open_or_create()?;
            file.write_at(self.position, batches)?;
            file.sync()?;
            log.files.disk.sync_dir(&log.dir)
        })
    }

    /// From where the check stands, through its segment or a copy of it.
    fn walk(&self, file: Arc<dyn File>) -> Result<Walk> {
        let mut readable = self.summary;
        // Reads go ahead, and must not fail at a good batch because a later one is missing.
        readable.size = readable.size.min(file.len()?);
        Ok(Walk::of(file, &readable, self.position, Expected::BaseOffset(self.offset)))
    }
}
