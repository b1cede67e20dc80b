//! Steps through the batches of a segment file, trusting no length and no offset in it.

use std::fmt::Display;
use std::sync::Arc;

use super::{History, Log, Summary};
use crate::disk::{File, Result, StorageError};
use crate::record::{HEADER_BYTES, Header, Marker, Offset};

/// Enough to get from an index entry to its target in one read, at the default interval.
const HEADERS_READ_BYTES: usize = 4096 + HEADER_BYTES;
const BATCHES_READ_BYTES: usize = 256 << 10;

pub(crate) struct Walk {
    file: Arc<dyn File>,
    position: u64,
    end_position: u64,
    expected: Expected,
    /// The end offset of a compacted segment, where a batch may begin later than is expected.
    /// It is the highest offset if that is not known.
    gaps_until: Option<Offset>,
    /// Says which leader epoch each batch must have.
    epochs: History,
    buffer: Vec<u8>,
    buffer_position: u64,
}

/// What is known of the next batch. Offsets lie outside the CRC, so they are checked this way.
#[derive(Clone, Copy)]
pub(super) enum Expected {
    BaseOffset(Offset),
    LastOffset(Offset),
}

impl Walk {
    pub(super) fn new(
        file: Arc<dyn File>,
        positions: std::ops::Range<u64>,
        expected: Expected,
    ) -> Self {
        let (position, end_position) = (positions.start, positions.end);
        let buffer = Vec::new();
        Self {
            file,
            position,
            end_position,
            expected,
            gaps_until: None,
            epochs: History::default(),
            buffer,
            buffer_position: 0,
        }
    }

    /// From `position` to the end of the segment that `summary` describes.
    pub(super) fn of(
        file: Arc<dyn File>,
        summary: &Summary,
        position: u64,
        expected: Expected,
    ) -> Self {
        let gaps_until = summary.rewrite.map(|_| summary.end_offset);
        Self { gaps_until, ..Self::new(file, position..summary.size, expected) }
    }

    /// Also checks leader epochs, which no CRC covers. A copy of a wrong one could replace the
    /// good batch, on every replica.
    pub fn with_epochs_of(self, log: &Log) -> Self {
        Self { epochs: log.epochs(), ..self }
    }

    pub(super) fn file(&self) -> &Arc<dyn File> {
        &self.file
    }

    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// The header of the batch at the current position.
    pub(super) fn peek(&mut self) -> Result<Option<Header>> {
        let left = self.end_position.saturating_sub(self.position);
        if left == 0 {
            return Ok(None);
        }
        let header =
            Header::parse(self.bytes(HEADER_BYTES.min(left as usize), HEADERS_READ_BYTES)?)
                .map_err(|cause| self.damage(cause))?;
        let in_place = match (self.expected, self.gaps_until) {
            (Expected::BaseOffset(offset), None) => header.base_offset == offset,
            (Expected::BaseOffset(offset), Some(end)) => {
                header.base_offset >= offset && header.end_offset() <= end
            }
            (Expected::LastOffset(offset), _) => header.last_offset() == offset,
        };
        if !in_place || header.last_offset_delta < 0 {
            return Err(self.damage("the batch has other offsets"));
        }
        if header.size as u64 > left {
            return Err(self.damage("the batch runs past the end of the segment"));
        }
        Ok(Some(header))
    }

    /// Moves past the batch that `peek` returned.
    pub(super) fn skip(&mut self, header: &Header) {
        self.position += header.size as u64;
        self.expected = Expected::BaseOffset(header.end_offset());
    }

    /// Moves past the next batch and returns all of its bytes, with their CRC checked.
    pub fn next_checked(&mut self) -> Result<Option<(Header, &[u8])>> {
        let Some(header) = self.peek()? else { return Ok(None) };
        if self.epochs.epoch_at(header.base_offset).is_some_and(|it| it != header.leader_epoch) {
            return Err(self.damage("the batch has another leader epoch"));
        }
        if let Some(end_offset) = self.gaps_until
            && !self.fits_before_next(&header, end_offset)?
        {
            return Err(self.damage("the batch or the next has other offsets"));
        }
        let outcome =
            header.check_crc(&self.bytes(header.size, BATCHES_READ_BYTES)?[HEADER_BYTES..]);
        outcome.map_err(|cause| self.damage(cause))?;
        let start = (self.position - self.buffer_position) as usize;
        self.skip(&header);
        Ok(Some((header, &self.buffer[start..][..header.size])))
    }

    /// Moves past the next batch, and reads no more of it than its header unless it is a marker.
    pub(super) fn skim(&mut self) -> Result<Option<(Header, Option<Marker>)>> {
        let Some(header) = self.peek()? else { return Ok(None) };
        if !header.is_control() {
            self.skip(&header);
            return Ok(Some((header, None)));
        }
        let batch = self.next_checked()?;
        Ok(batch.map(|(header, batch)| (header, Marker::of(&header, &batch[HEADER_BYTES..]))))
    }

    pub fn damage(&self, cause: impl Display) -> StorageError {
        let (Expected::BaseOffset(offset) | Expected::LastOffset(offset)) = self.expected;
        let detail = format!("at byte {}, offset {offset}: {cause}", self.position);
        StorageError::damaged(self.file.path(), detail)
    }

    /// Where there are gaps, only what follows a batch shows that its offset has not grown.
    fn fits_before_next(&mut self, header: &Header, end_offset: Offset) -> Result<bool> {
        let with_next_offset = header.size + size_of::<Offset>();
        if self.position + with_next_offset as u64 > self.end_position {
            return Ok([header.end_offset(), Offset::MAX].contains(&end_offset));
        }
        let next = self.bytes(with_next_offset, BATCHES_READ_BYTES)?.last_chunk();
        let next = next.map(|&next| Offset::from_be_bytes(next));
        // One that is too low for this batch as well has only itself to blame.
        let (Expected::BaseOffset(lowest) | Expected::LastOffset(lowest)) = self.expected;
        Ok(next.is_some_and(|next| !(lowest + 1..header.end_offset()).contains(&next)))
    }

    /// `len` bytes at the current position, which must be before the end.
    fn bytes(&mut self, len: usize, read_bytes: usize) -> Result<&[u8]> {
        if self.position + len as u64 > self.buffer_position + self.buffer.len() as u64 {
            let left = (self.end_position - self.position) as usize;
            self.buffer.resize(len.max(read_bytes).min(left), 0);
            self.buffer_position = self.position;
            self.file
                .read_at(self.position, &mut self.buffer)
                .inspect_err(|_| self.buffer.clear())?;
        }
        Ok(&self.buffer[(self.position - self.buffer_position) as usize..][..len])
    }
}
