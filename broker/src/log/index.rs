//! A sparse index in Kafka's file format: entries of `N` bytes, in ascending order.
//!
//! The newest entries are kept in memory, where they serve readers at the log's end, and reach
//! the file in bulk. The file is never synced: its [`Digest`] is, and a file that does not match
//! is completed or rebuilt from the segment.

use std::ops::Range;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::files::LazyFile;
use crate::crc;
use crate::disk::{Result, if_present};

/// A search reads the rest of its range at once when it is down to this many entries.
const BLOCK_ENTRIES: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Digest {
    pub entries: usize,
    crc: u32,
}

impl Digest {
    pub fn of<const N: usize>(entries: &[[u8; N]]) -> Self {
        Self { entries: entries.len(), crc: crc::of(entries.as_flattened()) }
    }

    pub fn add<const N: usize>(&mut self, entry: [u8; N]) -> [u8; N] {
        self.entries += 1;
        self.crc = crc::extend(self.crc, &entry);
        entry
    }

    pub fn is_empty(&self) -> bool {
        self.entries == 0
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

    pub fn is_empty(&self) -> bool {
        let tail = self.tail.lock();
        tail.entries_in_file + tail.unwritten.len() == 0
    }

    pub fn unwritten(&self) -> usize {
        self.tail.lock().unwritten.len()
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
        let len = ((first + entries.len()) * N) as u64;
        if file.len()? > len {
            file.set_len(len)?;
        }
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
        let (found, entries_in_file) = (last_of(&tail.unwritten), tail.entries_in_file);
        drop(tail);
        if found.is_some() || entries_in_file == 0 {
            return Ok(found);
        }
        Ok(last_of(&self.read(self.block_around(&before, entries_in_file)?)?))
    }

    /// The entries that are not `before` the target, up to the first that `is_last`.
    pub fn run(
        &self,
        before: impl Fn(&[u8; N]) -> bool,
        is_last: impl Fn(&[u8; N]) -> bool,
    ) -> Result<Vec<[u8; N]>> {
        let tail = self.tail.lock();
        let (unwritten, entries_in_file) = (tail.unwritten.clone(), tail.entries_in_file);
        drop(tail);
        let first = match unwritten.first() {
            Some(entry) if before(entry) => entries_in_file,
            _ => self.block_around(&before, entries_in_file)?.start,
        };
        let blocks = (first..entries_in_file).step_by(BLOCK_ENTRIES);
        let blocks = blocks.map(|at| self.read(at..entries_in_file.min(at + BLOCK_ENTRIES)));
        let mut run = Vec::new();
        for block in blocks.chain([Ok(unwritten)]) {
            for entry in block?.into_iter().filter(|entry| !before(entry)) {
                if is_last(run.push_mut(entry)) {
                    return Ok(run);
                }
            }
        }
        Ok(run)
    }

    /// A few of the file's first `entries`, among which is the last that is `before` the target.
    fn block_around(
        &self,
        before: impl Fn(&[u8; N]) -> bool,
        entries: usize,
    ) -> Result<Range<usize>> {
        let (mut low, mut high) = (0, entries);
        while high - low > BLOCK_ENTRIES {
            let (middle, mut entry) = (low.midpoint(high), [0; N]);
            self.file.open()?.read_at((middle * N) as u64, &mut entry)?;
            *(if before(&entry) { &mut low } else { &mut high }) = middle;
        }
        Ok(low..high)
    }

    fn read(&self, entries: Range<usize>) -> Result<Vec<[u8; N]>> {
        let mut block = vec![[0; N]; entries.len()];
        self.file.open()?.read_at((entries.start * N) as u64, block.as_flattened_mut())?;
        Ok(block)
    }

    /// Whether the file starts with the entries that `digest` stands for.
    pub fn matches(&self, digest: Digest) -> Result<bool> {
        Ok(if_present(self.file.open())?.is_some() && Digest::of(&self.stored(digest)?) == digest)
    }

    /// How many of the entries that `digest` stands for lie beyond the file's end.
    pub fn lacking(&self, digest: Digest) -> Result<usize> {
        let len = if_present(self.file.open())?.map_or(Ok(0), |file| file.len())?;
        Ok(digest.entries.saturating_sub(len as usize / N))
    }

    /// What the file has in place of the others.
    pub fn stored(&self, digest: Digest) -> Result<Vec<[u8; N]>> {
        match digest.entries - self.lacking(digest)? {
            0 => Ok(Vec::new()),
            count => self.read(0..count),
        }
    }

    /// Writes the file's first entries anew and leaves later ones alone.
    pub fn restore(&self, entries: &[[u8; N]]) -> Result<()> {
        self.file.open_or_create()?.write_at(0, entries.as_flattened())
    }

    pub fn remove(&self) -> Result<()> {
        self.file.remove()
    }
}
