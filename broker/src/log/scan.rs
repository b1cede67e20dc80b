//! Reads a segment's file as it lies on the disk, and goes on past whatever is wrong with it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::walk::{Expected, Walk};
use super::{History, Summary};
use crate::disk::{Disk, File, Result, StorageError, if_present};
use crate::record::{Batch, HEADER_BYTES, Header, Marker, Offset};

const SEARCH_BYTES: u64 = 256 << 10;
/// A longer batch is read only if the next one vouches for its length.
const UNVOUCHED_BYTES_MAX: usize = 128 << 20;

/// A file, and what is known of the segment that it should hold.
#[derive(Clone)]
pub(crate) struct SegmentFile {
    pub path: PathBuf,
    /// Those that were synced. It may have more, unless it is closed.
    pub offsets: Range<Offset>,
    /// As far as the checkpoint has it.
    pub summary: Summary,
    /// No batch ends above this.
    pub(super) ceiling: Offset,
    /// Good for the offsets that `summary` has.
    pub(super) epochs: Arc<History>,
}

pub(crate) enum Finding {
    Batch { position: u64, batch: Batch },
    Hole(Hole),
}

/// All that lies between two good batches.
#[derive(Clone, Debug)]
pub(crate) struct Hole {
    pub path: PathBuf,
    pub positions: Range<u64>,
    /// None are known if it is at the end, and was never synced.
    pub offsets: Range<Offset>,
    pub cause: String,
    /// It begins above all that was synced, so a crash explains it.
    pub is_torn: bool,
    pub(super) may_hide_marker: bool,
}

impl fmt::Display for Hole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { cause, offsets, .. } = self;
        match offsets.end - offsets.start {
            0 => write!(f, "{cause}"),
            1 => write!(f, "{cause}; offset {} cannot be read", offsets.start),
            _ => write!(
                f,
                "{cause}; offsets {} to {} cannot be read",
                offsets.start,
                offsets.end - 1
            ),
        }
    }
}

pub(crate) struct Scan {
    segment: SegmentFile,
    file: Option<Arc<dyn File>>,
    len: u64,
    walk: Option<Walk>,
    position: u64,
    /// Where the next batch begins, or may begin if the segment is compacted.
    offset: Offset,
}

/// Every method blocks.
impl SegmentFile {
    pub fn scan(&self, disk: &dyn Disk) -> Result<Scan> {
        let file = if_present(disk.open(&self.path))?;
        let len = file.as_ref().map_or(Ok(0), |file| file.len())?;
        let len = if self.summary.closed { len.min(self.summary.size) } else { len };
        let offset = self.offsets.start;
        Ok(Scan { segment: self.clone(), file, len, walk: None, position: 0, offset })
    }

    /// Those that no crash explains.
    pub fn holes(&self, disk: &dyn Disk) -> Result<Vec<Hole>> {
        let mut holes = Vec::new();
        for finding in self.scan(disk)? {
            match finding? {
                Finding::Hole(hole) if hole.is_torn => break,
                Finding::Hole(hole) => holes.push(hole),
                Finding::Batch { .. } => {}
            }
        }
        Ok(holes)
    }
}

impl Iterator for Scan {
    type Item = Result<Finding>;

    /// Blocks. An error is the disk's, and ends the scan.
    fn next(&mut self) -> Option<Self::Item> {
        let finding = self.find();
        if finding.is_err() {
            (self.position, self.offset) = (self.len, Offset::MAX);
        }
        finding.transpose()
    }
}

impl Scan {
    fn find(&mut self) -> Result<Option<Finding>> {
        let (position, offset, synced) = (self.position, self.offset, self.segment.offsets.end);
        let mut may_hide_marker = false;
        let cause = match self.file.clone() {
            Some(file) if position < self.len => {
                let cause = match self.read(&file)? {
                    Ok(batch) => {
                        self.position += batch.header.size as u64;
                        self.offset = batch.header.end_offset();
                        return Ok(Some(Finding::Batch { position, batch }));
                    }
                    Err(cause) => cause,
                };
                loop {
                    may_hide_marker |= self.pass_damage(&*file)?;
                    if self.position == self.len || self.read(&file)?.is_ok() {
                        break;
                    }
                }
                self.walk = None;
                cause
            }
            _ if offset >= synced => return Ok(None),
            Some(_) => format!("it ends at byte {position}"),
            None => "it is missing".into(),
        };
        if self.position == self.len && self.offset < synced {
            (self.offset, may_hide_marker) = (synced, true);
        }
        Ok(Some(Finding::Hole(Hole {
            path: self.segment.path.clone(),
            positions: position..self.position,
            offsets: offset..self.offset,
            cause,
            is_torn: offset >= synced,
            may_hide_marker,
        })))
    }

    /// The batch at the present position, or what is wrong with it.
    fn read(&mut self, file: &Arc<dyn File>) -> Result<Result<Batch, String>> {
        let mut walk = self.walk.take().unwrap_or_else(|| {
            let end_offset = if self.is_whole() { self.segment.offsets.end } else { Offset::MAX };
            let mut readable = self.segment.summary;
            (readable.size, readable.end_offset) = (self.len, end_offset);
            Walk::of(file.clone(), &readable, self.position, Expected::BaseOffset(self.offset))
        });
        let mut read = || {
            if let Some(header) = walk.peek()? {
                if !self.may_hold(&header) {
                    return Err(walk.damage("the batch has another leader epoch, or offsets"));
                }
                let is_long = header.size > UNVOUCHED_BYTES_MAX;
                if is_long && !self.is_followed(&**file, self.position, &header)? {
                    return Err(walk.damage("the batch has another length"));
                }
            }
            let batch = walk.next_checked()?.map(|(header, whole)| Batch::copied(header, whole));
            batch.ok_or_else(|| walk.damage("the file ends too soon"))
        };
        match read() {
            Ok(batch) => {
                self.walk = Some(walk);
                Ok(Ok(batch))
            }
            Err(StorageError::Damaged { detail, .. }) => Ok(Err(detail)),
            Err(error) => Err(error),
        }
    }

    /// Moves on from a bad batch, and says whether a marker may be among what it has passed.
    fn pass_damage(&mut self, file: &dyn File) -> Result<bool> {
        // Its header is believed if it leads to the next, since its records may look like batches.
        let bytes = (self.len - self.position).min(HEADER_BYTES as u64) as usize;
        if let Ok(mut header) = Header::parse(&file.read_vec(self.position, bytes)?) {
            if self.segment.summary.rewrite.is_none() || header.base_offset < self.offset {
                header.base_offset = self.offset;
            }
            let (after, end_offset) = (self.position + header.size as u64, header.end_offset());
            let ends_file = after == self.len && end_offset == self.segment.offsets.end;
            if self.offset < end_offset
                && end_offset <= self.segment.ceiling
                && (ends_file || self.offset_at(file, after)? == Some(end_offset))
            {
                (self.position, self.offset) = (after, end_offset);
                return Ok(header.last_offset_delta == 0 && header.size == Marker::BYTES);
            }
        }
        (self.position, self.offset) = self.search(file)?.unwrap_or((self.len, self.offset));
        Ok(true)
    }

    /// The position and offset of the next good batch.
    fn search(&self, file: &dyn File) -> Result<Option<(u64, Offset)>> {
        for start in (self.position + 1..self.len).step_by(SEARCH_BYTES as usize) {
            let len = (self.len - start).min(SEARCH_BYTES + HEADER_BYTES as u64 - 1);
            let block = file.read_vec(start, len as usize)?;
            for (position, bytes) in (start..).zip(block.windows(HEADER_BYTES)) {
                if let Ok(header) = Header::parse(bytes)
                    && header.base_offset > self.offset
                    && self.may_hold(&header)
                    && self.is_followed(file, position, &header)?
                    && header
                        .check_crc(&file.read_vec(position, header.size)?[HEADER_BYTES..])
                        .is_ok()
                {
                    return Ok(Some((position, header.base_offset)));
                }
            }
        }
        Ok(None)
    }

    /// Goes by what the CRC does not cover.
    fn may_hold(&self, header: &Header) -> bool {
        let SegmentFile { summary, ceiling, epochs, .. } = &self.segment;
        let epoch = epochs.epoch_at(header.base_offset);
        let epoch = epoch.filter(|_| header.base_offset < summary.end_offset);
        header.last_offset_delta >= 0
            && header.last_offset() < *ceiling
            && epoch.is_none_or(|it| it == header.leader_epoch)
    }

    /// Whether what comes after a batch agrees with its length and its offsets.
    fn is_followed(&self, file: &dyn File, position: u64, header: &Header) -> Result<bool> {
        let (after, end_offset) = (position + header.size as u64, header.end_offset());
        Ok(match self.offset_at(file, after)? {
            Some(next) if self.segment.summary.rewrite.is_some() => next >= end_offset,
            Some(next) => next == end_offset,
            None if self.is_whole() => after == self.len && end_offset == self.segment.offsets.end,
            None => after <= self.len,
        })
    }

    fn offset_at(&self, file: &dyn File, position: u64) -> Result<Option<Offset>> {
        let mut bytes = [0; size_of::<Offset>()];
        if position + bytes.len() as u64 > self.len {
            return Ok(None);
        }
        file.read_at(position, &mut bytes).map(|()| Some(Offset::from_be_bytes(bytes)))
    }

    /// Whether the file is known to end where the segment does.
    fn is_whole(&self) -> bool {
        self.segment.summary.closed && self.len == self.segment.summary.size
    }
}
