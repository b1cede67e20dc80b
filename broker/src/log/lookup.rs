//! Reads single files of a volume for a person: any segment, an index, the journal.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stored::StoredVolume;
use super::summary::{Abort, AbortEntry, OffsetEntry, Rewrite, TimeEntry};
use super::{Files, LogId, Segment, SegmentFile, Summary};
use crate::clock::UnixMillis;
use crate::disk::{Disk, Result, StorageError, if_present, parent};
use crate::record::{Aborted, Offset};

const INDEX_BLOCK_ENTRIES: u64 = 4096;

pub(crate) enum IndexState {
    Sound,
    Missing,
    Wrong(PathBuf),
}

pub(crate) enum IndexEntry {
    Offset { last_offset: Offset, position: u64 },
    Time { timestamp: UnixMillis, last_offset: Offset },
    Abort { transaction: Aborted, stable_offset: Offset },
}

/// The number with which a file's name begins, and whether that is all of its stem.
fn base_offset_in(path: &Path) -> (Offset, bool) {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let digits = stem.split(['.', '-']).next().filter(|it| it.len() == 20);
    let base_offset = digits.and_then(|it| it.parse().ok()).filter(|&it| it < Offset::MAX / 2);
    (base_offset.unwrap_or(0), base_offset.is_some() && digits == Some(&stem))
}

/// Every method blocks.
impl SegmentFile {
    /// One of which nothing is known but its name.
    pub fn alone(path: &Path) -> Self {
        let (base_offset, is_dense) = base_offset_in(path);
        let mut summary = Summary::empty(base_offset);
        summary.rewrite = (!is_dense).then(Rewrite::default);
        let (path, offsets) = (path.to_owned(), base_offset..base_offset);
        Self { path, offsets, summary, ceiling: Offset::MAX, epochs: Arc::default() }
    }

    /// `None` if it is missing.
    pub fn len(&self, disk: &dyn Disk) -> Result<Option<u64>> {
        if_present(disk.open(&self.path))?.map(|file| file.len()).transpose()
    }

    /// Holds its batches against the checkpoint, and its indexes against both.
    pub fn check_indexes(&self, disk: &Arc<dyn Disk>) -> Result<IndexState> {
        let segment = Segment::new(&Files::new(disk.clone(), 4), parent(&self.path), self.summary);
        if self.summary.size == 0 || segment.file.path() != self.path {
            return Ok(IndexState::Sound);
        }
        segment.entries_for(&self.summary)?;
        let unlike = segment.indexes.first_unlike(&self.summary)?;
        let Some(path) = unlike.map(|it| self.path.with_extension(it)) else {
            return Ok(IndexState::Sound);
        };
        Ok(if_present(disk.open(&path))?.map_or(IndexState::Missing, |_| IndexState::Wrong(path)))
    }

    /// What the volume knows of the segments in a log's directory, given by its whole path.
    pub fn known_in(disk: &dyn Disk, dir: &Path) -> Option<Vec<Self>> {
        let name_at = |level| dir.ancestors().nth(level)?.file_name()?.to_str();
        let (topic_name, partition) = name_at(0)?.rsplit_once('-')?;
        let id = LogId { topic: name_at(1)?.parse().ok()?, partition: partition.parse().ok()? };
        let volume = StoredVolume::read(disk, dir.ancestors().nth(3)?).ok()?.with_journal(disk);
        volume.ok()?.log(id, topic_name, 0).segments(disk).ok()
    }
}

/// Hands over each entry of an index, whose kind its extension tells.
/// Fails at the first that is out of order or cut short. Blocks.
pub(crate) fn read_index<E: From<StorageError>>(
    disk: &dyn Disk,
    path: &Path,
    mut visit: impl FnMut(IndexEntry) -> Result<(), E>,
) -> Result<(), E> {
    let (file, summary) = (disk.open(path)?, Summary::empty(base_offset_in(path).0));
    let width = match path.extension().and_then(|it| it.to_str()) {
        Some("index") => size_of::<OffsetEntry>(),
        Some("timeindex") => size_of::<TimeEntry>(),
        _ => size_of::<AbortEntry>(),
    };
    // Each with what must rise from one to the next.
    let decode = |bytes: &[u8]| {
        if let Ok(entry) = bytes.try_into() {
            let (last_offset, position) = summary.offset_and_position(entry);
            return Some((
                [last_offset, position as i64],
                IndexEntry::Offset { last_offset, position },
            ));
        }
        if let Ok(entry) = bytes.try_into() {
            let (timestamp, last_offset) = summary.time_and_offset(entry);
            return Some(([last_offset, timestamp], IndexEntry::Time { timestamp, last_offset }));
        }
        let Abort { transaction, stable_offset } = Abort::of(bytes.try_into().ok()?);
        Some(([transaction.last_offset; 2], IndexEntry::Abort { transaction, stable_offset }))
    };
    let (len, mut before) = (file.len()?, [i64::MIN; 2]);
    let block_bytes = INDEX_BLOCK_ENTRIES * width as u64;
    for start in (0..len).step_by(block_bytes as usize) {
        let block = file.read_vec(start, block_bytes.min(len - start) as usize)?;
        for (position, bytes) in (start..).step_by(width).zip(block.chunks(width)) {
            let damage =
                |cause| StorageError::damaged(path, format!("at byte {position}: {cause}"));
            let entry = decode(bytes).filter(|_| bytes.len() == width);
            let (keys, entry) = entry.ok_or_else(|| damage("the entry is cut short"))?;
            if keys[0] <= before[0] || keys[1] <= before[1] {
                return Err(damage("the entry is out of order").into());
            }
            before = keys;
            visit(entry)?;
        }
    }
    Ok(())
}
