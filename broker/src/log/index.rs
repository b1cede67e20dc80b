//! A sparse index in Kafka's file format: entries of `N` bytes, in ascending order.
//!
//! The newest entries are kept in memory, where they serve readers at the log's end, and reach
//! the file in bulk. The file is never synced: its [`Digest`] is, and a file that does not match
//! is rebuilt from the segment.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::files::LazyFile;
use crate::disk::{Result, if_present};

/// A search reads the rest of its range at once when it is down to this many entries.
const BLOCK_ENTRIES: usize = 512;
const UNWRITTEN_ENTRIES_MAX: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub entries: usize,
    crc: u32,
}

impl Digest {
    pub fn add<const N: usize>(&mut self, entry: [u8; N]) -> [u8; N] {
        self.entries += 1;
        self.crc = crc32c::crc32c_append(self.crc, &entry);
        entry
    }
}

pub(super) struct Index<const N: usize> {
    file: LazyFile,
    tail: Mutex<Tail<N>>,
}

struct Tail<const N: usize> {
    entries_in_file: usize,
    unwritten: Vec<[u8; N]>,
}

impl<const N: usize> Index<N> {
    pub fn new(file: LazyFile, entries_in_file: usize) -> Self {
        Self { file, tail: Mutex::new(Tail { entries_in_file, unwritten: Vec::new() }) }
    }

    pub fn push(&self, entry: [u8; N]) {
        self.tail.lock().unwritten.push(entry);
    }

    pub fn is_due(&self) -> bool {
        self.tail.lock().unwritten.len() >= UNWRITTEN_ENTRIES_MAX
    }

    /// Two threads must not flush at once.
    pub fn flush(&self) -> Result<()> {
        let tail = self.tail.lock();
        let (first, entries) = (tail.entries_in_file, tail.unwritten.clone());
        drop(tail);
        if entries.is_empty() && first > 0 {
            return Ok(());
        }
        let file = self.file.open_or_create()?;
        file.write_at((first * N) as u64, entries.as_flattened())?;
        // Entries for a tail that recovery cut may lie beyond.
        file.set_len(((first + entries.len()) * N) as u64)?;
        let mut tail = self.tail.lock();
        tail.entries_in_file += entries.len();
        tail.unwritten = tail.unwritten.split_off(entries.len());
        Ok(())
    }

    /// The last entry that is `before` the target. Those entries must form a prefix.
    pub fn last(&self, before: impl Fn(&[u8; N]) -> bool) -> Result<Option<[u8; N]>> {
        let last_of =
            |entries: &[[u8; N]]| entries[..entries.partition_point(&before)].last().copied();
        let tail = self.tail.lock();
        let (found, mut low, mut high) = (last_of(&tail.unwritten), 0, tail.entries_in_file);
        drop(tail);
        if found.is_some() || high == 0 {
            return Ok(found);
        }
        let file = self.file.open()?;
        while high - low > BLOCK_ENTRIES {
            let middle = low.midpoint(high);
            let mut entry = [0; N];
            file.read_at((middle * N) as u64, &mut entry)?;
            *(if before(&entry) { &mut low } else { &mut high }) = middle;
        }
        Ok(last_of(file.read_vec((low * N) as u64, (high - low) * N)?.as_chunks().0))
    }

    /// Whether the file starts with the entries that `digest` stands for.
    pub fn matches(&self, digest: Digest) -> Result<bool> {
        let Some(file) = if_present(self.file.open())? else { return Ok(false) };
        let len = digest.entries * N;
        Ok(file.len()? >= len as u64 && crc32c::crc32c(&file.read_vec(0, len)?) == digest.crc)
    }

    /// Writes the file's first entries anew and leaves later ones alone.
    pub fn restore(&self, entries: &[[u8; N]]) -> Result<()> {
        self.file.open_or_create()?.write_at(0, entries.as_flattened())
    }

    pub fn remove(&self) -> Result<()> {
        self.file.remove()
    }
}
