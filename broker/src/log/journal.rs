//! A volume's journal: one sync here stands in for a sync of each log that took a small append.
//!
//! Two files are filled in turn and then written over, which syncs about twice as fast as
//! appending does. An entry repeats bytes that are already in a segment and says where they
//! belong; an entry without bytes only says how far a log is synced. Each lap has a random salt
//! in its CRCs, so that nothing left from an earlier lap can pass for an entry.

use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use uuid::Uuid;

use super::LogId;
use crate::clock::Random;
use crate::crc;
use crate::disk::{Disk, File, Result, StorageError, if_present};
use crate::record::{Batch, Offset};
use crate::simulated::mutation;

pub(super) const FILE_NAMES: [&str; 2] = ["journal-a", "journal-b"];
const MAGIC: &[u8; 8] = b"ottlajnl";
const VERSION: u32 = 1;
const LAP_HEADER_BYTES: usize = 16;
const ENTRY_HEADER_BYTES: usize = 52;

/// Bounds what a recovery replays. Checkpoints must keep up with one lap.
const LAP_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 32 << 20 };
/// A file grows by this much at a time, so that even in its first lap most entries overwrite.
const GROWTH_BYTES: u64 = LAP_BYTES / 128;

/// Says that `log` is safe up to `end_offset`, given the entry's bytes.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub log: LogId,
    pub life: u32,
    pub end_offset: Offset,
    pub segment: Offset,
    pub position: u64,
}

pub(super) struct Journal {
    /// The first is being filled.
    files: [Arc<dyn File>; 2],
    lengths: [u64; 2],
    random: Random,
    salt: u32,
    position: u64,
    pending: Vec<u8>,
}

impl Journal {
    pub fn open(disk: &dyn Disk, dir: &Path, random: Random) -> Result<Self> {
        let [first, second] = FILE_NAMES.map(|name| disk.open_or_create(&dir.join(name)));
        let files = [first?, second?];
        let lengths = [files[0].len()?, files[1].len()?];
        disk.sync_dir(dir)?;
        let mut journal =
            Self { files, lengths, random, salt: 0, position: 0, pending: Vec::new() };
        journal.start_next_lap();
        Ok(journal)
    }

    /// The entries of both files, by log, life and offset, with their bytes.
    pub fn entries(&self) -> Result<Vec<(Entry, Bytes)>> {
        let mut entries = Vec::new();
        for file in &self.files {
            entries.extend(read(&**file)?);
        }
        entries.sort_by_key(|(entry, _)| (entry.log, entry.life, entry.end_offset));
        Ok(entries)
    }

    /// Whether this lap can take as many more entries, with as many bytes of batches.
    pub fn has_room(&self, entries: usize, bytes: u64) -> bool {
        let needed = (self.pending.len() + entries * ENTRY_HEADER_BYTES) as u64 + bytes;
        self.position + needed <= LAP_BYTES
    }

    /// Turns to the other file, all of whose entries a checkpoint must cover by now.
    pub fn start_next_lap(&mut self) {
        self.files.swap(0, 1);
        self.lengths.swap(0, 1);
        self.salt = self.random.u64() as u32;
        self.position = 0;
        self.pending.clear();
        self.pending.put_slice(MAGIC);
        self.pending.put_u32(VERSION);
        self.pending.put_u32(self.salt);
    }

    pub fn add(&mut self, entry: Entry, batches: &[Batch]) {
        let out = &mut self.pending;
        let start = out.len();
        out.put_u32(0);
        out.put_u32(batches.iter().map(|batch| batch.header.size as u32).sum());
        out.put_u128(entry.log.topic.as_u128());
        out.put_i32(entry.log.partition);
        out.put_u32(entry.life);
        out.put_i64(entry.end_offset);
        out.put_i64(entry.segment);
        out.put_u32(entry.position as u32);
        for batch in batches {
            out.put_slice(&batch.header.encode());
            out.put_slice(&batch.records);
        }
        let (crc, covered) = out[start..].split_at_mut(size_of::<u32>());
        crc.copy_from_slice(&crc::extend(self.salt, covered).to_be_bytes());
    }

    /// Hands the added entries to the page cache.
    pub fn write(&mut self) -> Result<()> {
        let end = self.position + self.pending.len() as u64;
        if end > self.lengths[0] {
            self.lengths[0] = end.next_multiple_of(GROWTH_BYTES);
            self.pending.resize((self.lengths[0] - self.position) as usize, 0);
        }
        self.files[0].write_at(self.position, &self.pending)?;
        self.position = end;
        self.pending.clear();
        self.pending.shrink_to(1 << 20);
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        mutation!(SkipSync => return Ok(()));
        self.files[0].sync()
    }
}

/// One file's entries up to its first bad one, with their bytes.
pub(crate) fn read(file: &dyn File) -> Result<Vec<(Entry, Bytes)>> {
    let bytes = Bytes::from(file.read_vec(0, file.len()?.min(LAP_BYTES) as usize)?);
    let Some((salt, mut rest)) = lap(file.path(), &bytes)? else { return Ok(Vec::new()) };
    let entries = std::iter::from_fn(|| next_entry(&mut rest, salt));
    Ok(entries.map(|(entry, payload)| (entry, bytes.slice_ref(payload))).collect())
}

/// Fails if a file in `dir` has another version.
pub(super) fn check_format(disk: &dyn Disk, dir: &Path) -> Result<()> {
    for name in FILE_NAMES {
        if let Some(file) = if_present(disk.open(&dir.join(name)))? {
            lap(file.path(), &file.read_vec(0, LAP_HEADER_BYTES.min(file.len()? as usize))?)?;
        }
    }
    Ok(())
}

/// The salt and the entries, if a lap has been begun in the file.
fn lap<'a>(path: &Path, bytes: &'a [u8]) -> Result<Option<(u32, &'a [u8])>> {
    let after_magic = bytes.strip_prefix(MAGIC).filter(|_| bytes.len() >= LAP_HEADER_BYTES);
    let Some(mut rest) = after_magic else { return Ok(None) };
    match (rest.get_u32(), rest.get_u32()) {
        (VERSION, salt) => Ok(Some((salt, rest))),
        (found, _) => Err(StorageError::UnknownFormat { path: path.into(), found, known: VERSION }),
    }
}

fn next_entry<'a>(rest: &mut &'a [u8], salt: u32) -> Option<(Entry, &'a [u8])> {
    let mut header = rest.get(..ENTRY_HEADER_BYTES)?;
    let (crc, len) = (header.get_u32(), header.get_u32() as usize);
    let (whole, after) = rest.split_at_checked(ENTRY_HEADER_BYTES.checked_add(len)?)?;
    if crc != crc::extend(salt, &whole[size_of::<u32>()..]) {
        return None;
    }
    *rest = after;
    let entry = Entry {
        log: LogId { topic: Uuid::from_u128(header.get_u128()), partition: header.get_i32() },
        life: header.get_u32(),
        end_offset: header.get_i64(),
        segment: header.get_i64(),
        position: header.get_u32().into(),
    };
    Some((entry, &whole[ENTRY_HEADER_BYTES..]))
}
