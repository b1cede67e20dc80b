//! The decision log on disk: four rings of JSON, compressed with zstd.
//!
//! Deletions have rings of their own, so that no chatter pushes them out. Entries are kept apart
//! from the far larger facts, so that a reason long outlives those.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ring::Ring;
use crate::disk::{Disk, Result};

/// Of one frame's JSON: enough for 10,000 partitions with 500,000 segments.
const PLAIN_BYTES_MAX: u64 = 128 << 20;

#[derive(Clone, Copy)]
pub(super) enum Shelf {
    Deletions,
    Others,
}

impl Shelf {
    pub const BOTH: [Self; 2] = [Self::Deletions, Self::Others];
}

pub(super) struct Shelves {
    /// By [`Shelf`], like `facts`.
    pub entries: [Ring; 2],
    /// Each frame has the entry again, and then the question.
    pub facts: [Ring; 2],
    last_id: u64,
}

impl Shelves {
    pub fn open(disk: &Arc<dyn Disk>, dir: &Path, bytes_max: u64) -> Result<Self> {
        disk.create_dir_durably(dir)?;
        let ring = |name| Ring::open(disk, dir, name, bytes_max / 4);
        let entries = [ring("deletions")?, ring("others")?];
        let facts = [ring("deletion-facts")?, ring("other-facts")?];
        let last_id = entries.iter().chain(&facts).map(|ring| ring.last_id).max().unwrap_or(0);
        Ok(Self { entries, facts, last_id })
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id = self.last_id.saturating_add(1);
        self.last_id
    }
}

/// `None` if it is too large.
pub(super) fn pack(value: &impl Serialize) -> Option<Vec<u8>> {
    let encoder = zstd::Encoder::new(Vec::new(), 1).ok()?;
    let mut json = BufWriter::with_capacity(64 << 10, Bounded(encoder, PLAIN_BYTES_MAX));
    serde_json::to_writer(&mut json, value).ok()?;
    json.into_inner().ok()?.0.finish().ok()
}

pub(super) fn unpack<T: DeserializeOwned>(frame: &[u8]) -> Option<T> {
    let json = zstd::Decoder::with_buffer(frame).ok()?.take(PLAIN_BYTES_MAX);
    serde_json::from_reader(BufReader::new(json)).ok()
}

/// A writer, and how much more it takes.
struct Bounded<W>(W, u64);

impl<W: Write> Write for Bounded<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1 = self.1.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::FileTooLarge)?;
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
