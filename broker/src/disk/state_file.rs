//! A file of state changes that is replayed at start and rewritten when it has grown.
//!
//! It is text: a line `ottla-NAME VERSION`, then one line `CRC JSON` per commit. Each line also
//! says how much of the file was synced when it was written. That tells a torn tail, which is
//! cut, from damage to something that was acknowledged, which is refused.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Disk, File, Result, StorageError, if_present, parent};

/// A file is rewritten once it has doubled, but not while it is smaller than this.
const REWRITE_BYTES_MIN: u64 = 1 << 20;
const SNAPSHOT_RECORDS_PER_LINE: usize = 1024;

/// State that changes only by applying records, live and in recovery alike.
pub(crate) trait State: Default + Send + Sync + 'static {
    type Record: Serialize + DeserializeOwned + Send + 'static;

    /// Names the file's kind in its first line.
    const NAME: &'static str;
    const VERSION: u32;

    fn apply(&mut self, record: Self::Record);

    /// Records that rebuild this state from nothing.
    fn snapshot(&self) -> Vec<Self::Record>;
}

#[derive(Serialize, Deserialize)]
struct Line<Records> {
    synced: u64,
    records: Records,
}

pub(crate) struct StateFile {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    file: Arc<dyn File>,
    len: u64,
    synced_len: u64,
    rewrite_at_len: u64,
}

impl StateFile {
    /// Replays the file, or makes it if it is missing.
    pub fn open<S: State>(disk: &Arc<dyn Disk>, path: &Path) -> Result<(Self, S)> {
        let Some(text) = if_present(disk.read(path))? else {
            return Ok((Self::create::<S>(disk, path, &[])?, S::default()));
        };
        let (state, len) = replay::<S>(path, &text)?;
        let file = disk.open(path)?;
        // What a killed process left in the page cache is about to be acted on.
        file.set_len(len)?;
        file.sync()?;
        disk.sync_dir(parent(path))?;
        // The live share of the file is unknown, so the first commit to a large one rewrites it.
        Ok((Self::over(disk, file, len, REWRITE_BYTES_MIN), state))
    }

    fn create<S: State>(disk: &Arc<dyn Disk>, path: &Path, records: &[S::Record]) -> Result<Self> {
        let mut text = format!("ottla-{} {}\n", S::NAME, S::VERSION).into_bytes();
        for records in records.chunks(SNAPSHOT_RECORDS_PER_LINE).chain([&[][..]]) {
            let synced = text.len() as u64;
            text.extend(encode(path, &Line { synced, records })?);
        }
        disk.replace(path, &text)?;
        let len = text.len() as u64;
        Ok(Self::over(disk, disk.open(path)?, len, REWRITE_BYTES_MIN.max(2 * len)))
    }

    fn over(disk: &Arc<dyn Disk>, file: Arc<dyn File>, len: u64, rewrite_at_len: u64) -> Self {
        let path = file.path().to_owned();
        Self { disk: disk.clone(), path, file, len, synced_len: len, rewrite_at_len }
    }

    /// Stores all of the records or none. After an error the file must not be used again.
    pub fn commit<R: Serialize>(&mut self, records: &[R]) -> Result<()> {
        self.append(records)?;
        self.file.sync()?;
        self.synced_len = self.len;
        // An empty line vouches for the last commit without costing a second sync.
        self.append::<R>(&[])
    }

    fn append<R: Serialize>(&mut self, records: &[R]) -> Result<()> {
        let line = encode(&self.path, &Line { synced: self.synced_len, records })?;
        self.file.write_at(self.len, &line)?;
        self.len += line.len() as u64;
        Ok(())
    }

    pub fn rewrite_if_grown<S: State>(
        &mut self,
        snapshot: impl FnOnce() -> Vec<S::Record>,
    ) -> Result<()> {
        if self.len >= self.rewrite_at_len {
            *self = Self::create::<S>(&self.disk, &self.path, &snapshot())?;
        }
        Ok(())
    }
}

fn encode(path: &Path, line: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(line)
        .map_err(|cause| StorageError::io("encode", path, io::Error::from(cause)))?;
    Ok([format!("{:08x} ", crc32c::crc32c(&json)).as_bytes(), &json, b"\n"].concat())
}

/// The JSON of a line that is whole.
fn intact(line: &[u8]) -> Option<&[u8]> {
    let (crc, json) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
    (crc == format!("{:08x} ", crc32c::crc32c(json)).as_bytes()).then_some(json)
}

/// Whether any whole line in `rest` was written after `position` had been synced.
fn vouches_for(rest: &[u8], position: u64) -> bool {
    // Damage may have hit a line's end, so lines are found by how they start.
    const START: &[u8] = b" {\"synced\":";
    (8..rest.len())
        .filter(|&at| rest[at..].starts_with(START))
        .filter_map(|at| intact(rest[at - 8..].split_inclusive(|&byte| byte == b'\n').next()?))
        .filter_map(|json| serde_json::from_slice::<Line<serde::de::IgnoredAny>>(json).ok())
        .any(|line| line.synced > position)
}

/// Returns the state and the length of the text that built it.
fn replay<S: State>(path: &Path, text: &[u8]) -> Result<(S, u64)> {
    let mut lines = text.split_inclusive(|&byte| byte == b'\n');
    let header = lines.next().unwrap_or_default();
    let version = str::from_utf8(header).ok().and_then(|header| {
        header.strip_prefix(&format!("ottla-{} ", S::NAME))?.strip_suffix('\n')?.parse().ok()
    });
    match version {
        None => return Err(StorageError::damaged(path, "its first line is not a format header")),
        Some(found) if found != S::VERSION => {
            return Err(StorageError::UnknownFormat {
                path: path.into(),
                found,
                known: S::VERSION,
            });
        }
        Some(_) => {}
    }

    let mut state = S::default();
    let mut position = header.len();
    for (number, line) in (2..).zip(lines) {
        let Some(json) = intact(line) else {
            if vouches_for(&text[position..], position as u64) {
                return Err(StorageError::damaged(path, format!("line {number} fails its CRC")));
            }
            break;
        };
        let parsed: Line<Vec<S::Record>> = serde_json::from_slice(json)
            .map_err(|cause| StorageError::damaged(path, format!("line {number}: {cause}")))?;
        parsed.records.into_iter().for_each(|record| state.apply(record));
        position += line.len();
    }
    Ok((state, position as u64))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::disk::MemoryDisk;

    /// Remembers the last three records.
    #[derive(Default, Debug, PartialEq)]
    pub struct Recent(pub Vec<String>);

    impl State for Recent {
        type Record = String;
        const NAME: &'static str = "recent";
        const VERSION: u32 = 1;

        fn apply(&mut self, record: String) {
            self.0.push(record);
            self.0.drain(..self.0.len().saturating_sub(3));
        }

        fn snapshot(&self) -> Vec<String> {
            self.0.clone()
        }
    }

    fn open(disk: &MemoryDisk) -> Result<(StateFile, Recent)> {
        StateFile::open(&(Arc::new(disk.clone()) as _), Path::new("/state"))
    }

    fn with_commits(records: &[&str]) -> MemoryDisk {
        let disk = MemoryDisk::default();
        let (mut file, _) = open(&disk).unwrap();
        records.iter().for_each(|record| file.commit(&[record]).unwrap());
        disk
    }

    #[test]
    fn a_power_cut_keeps_every_commit_that_returned() {
        for seed in 0..300 {
            let disk = with_commits(&["a", "b"]);
            let (mut file, _) = open(&disk).unwrap();
            let long = "c".repeat(3000);
            disk.fail_after(seed % 8);
            let acknowledged = (0..2).take_while(|_| file.commit(&[&long]).is_ok()).count();
            let (_, Recent(kept)) = open(&disk.cut_power(seed)).unwrap();
            let history = ["a", "b", &long, &long];
            let possible = |count: usize| kept == history[count.saturating_sub(3)..count];
            assert!((2 + acknowledged..=4).any(possible), "seed {seed}");
        }
    }

    #[test]
    fn damage_to_any_byte_of_a_commit_is_refused() {
        let text = with_commits(&["a", "b"]).read(Path::new("/state")).unwrap();
        let last_line = text[..text.len() - 1].iter().rposition(|&byte| byte == b'\n').unwrap();
        for position in 0..=last_line {
            let disk = with_commits(&["a", "b"]);
            let file = disk.open(Path::new("/state")).unwrap();
            file.write_at(position as u64, &[text[position] ^ 0x40]).unwrap();
            assert!(matches!(open(&disk), Err(StorageError::Damaged { .. })), "byte {position}");
            assert_eq!(file.len().unwrap(), text.len() as u64);
        }
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let disk = MemoryDisk::default();
        disk.replace(Path::new("/state"), b"ottla-recent 2\n").unwrap();
        let error = open(&disk).err().unwrap().to_string();
        assert!(error.starts_with("/state has format version 2"), "{error}");
    }
}
