//! A file of state changes that is replayed at start and rewritten when it has grown.
//!
//! It is text: a line `ottla-NAME VERSION`, a mark, and one line for each commit. The mark says how
//! much of the file is synced. That tells a torn tail, which is cut, from the loss of something
//! that was acknowledged, which is refused. A line may also give the file's [`Position`].

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Disk, File, Result, StorageError, if_present, parent};
use crate::simulated;

/// A file is rewritten once it has doubled, but not while it is smaller than this.
fn rewrite_bytes_min() -> u64 {
    simulated::shrunk(1 << 20, 8 << 10)
}

const HEADER_BYTES_MAX: u64 = 64;
const PREFIX_BYTES: usize = "01234567 ".len();
const SNAPSHOT_RECORDS_PER_LINE: usize = 1024;

/// State that changes only by applying records, live and in recovery alike.
pub(crate) trait State: Default + Send + Sync + 'static {
    type Record: Serialize + DeserializeOwned + Send + 'static;

    /// Names the file's kind in its first line.
    const NAME: &'static str;
    const VERSION: u32;

    /// False for a record that no broker writes, and on which later code could not count. A CRC
    /// does not rule that out: the file may have been edited. It then counts as damaged.
    fn is_sound(_record: &Self::Record) -> bool {
        true
    }

    fn apply(&mut self, record: Self::Record);

    /// Records that rebuild this state from nothing.
    fn snapshot(&self) -> Vec<Self::Record>;
}

/// How new a copy is. Each start begins a term, and each commit raises the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub term: u64,
    pub index: u64,
}

/// What a copy knows of itself and of the others.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    pub stamp: Stamp,
    /// By volume, how far each copy had come that has been given up in this term.
    pub lost: BTreeMap<i32, Stamp>,
}

/// Encoded once, for any number of copies.
#[derive(Default)]
pub(super) struct Lines(Vec<u8>);

impl Lines {
    /// Adds a commit's records, or a [`Position`].
    pub fn with(mut self, contents: &(impl Serialize + ?Sized)) -> Result<Self> {
        // In place, since a line can have megabytes.
        let start = self.0.len();
        self.0.extend([0; PREFIX_BYTES]);
        serde_json::to_writer(&mut self.0, contents)
            .map_err(|it| StorageError::io("encode", "state".as_ref(), it))?;
        let (room, json) = self.0[start..].split_at_mut(PREFIX_BYTES);
        room.copy_from_slice(prefix(json).as_bytes());
        self.0.push(b'\n');
        Ok(self)
    }

    pub fn snapshot(records: &[impl Serialize], position: &Position) -> Result<Self> {
        let mut commits = records.chunks(SNAPSHOT_RECORDS_PER_LINE);
        commits.try_fold(Self::default(), Self::with)?.with(position)
    }
}

pub(crate) struct StateFile<S> {
    disk: Arc<dyn Disk>,
    file: Arc<dyn File>,
    len: u64,
    rewrite_at_len: u64,
    state: PhantomData<S>,
}

impl<S: State> StateFile<S> {
    /// Replays the file, and changes nothing.
    pub fn read(disk: &dyn Disk, path: &Path) -> Result<(S, Position)> {
        replay(path, &disk.read(path)?).map(|(state, position, _)| (state, position))
    }

    /// Fails if it has another version. Reads only its header.
    pub fn check_format(disk: &dyn Disk, path: &Path) -> Result<()> {
        let Some(file) = if_present(disk.open(path))? else { return Ok(()) };
        check_version::<S>(path, &file.read_vec(0, file.len()?.min(HEADER_BYTES_MAX) as usize)?)
    }

    /// Replays the file, or makes it if it is missing.
    pub fn open(disk: &Arc<dyn Disk>, path: &Path) -> Result<(Self, S, Position)> {
        let Some(file) = if_present(disk.open(path))? else {
            let empty = Self::create(disk, path, &Lines::default())?;
            return Ok((empty, S::default(), Position::default()));
        };
        file.hide_from_others();
        file.settle(0)?;
        disk.sync_dir(parent(path))?;
        let text = disk.read(path)?;
        let (state, position, len) = replay(path, &text)?;
        if len < text.len() as u64 {
            tracing::warn!(file = %path.display(), "cutting a torn commit that was never synced");
            file.set_len(len)?;
            file.sync()?;
        }
        // The live share of the file is unknown, so the first commit to a large one rewrites it.
        let opened = Self::over(disk, file, len, rewrite_bytes_min());
        opened.write_mark()?;
        Ok((opened, state, position))
    }

    pub(super) fn create(disk: &Arc<dyn Disk>, path: &Path, Lines(lines): &Lines) -> Result<Self> {
        let header = header::<S>();
        let len = (header.len() + mark(0).len() + lines.len()) as u64;
        disk.replace(path, &[header.as_bytes(), &mark(len), lines].concat())?;
        Ok(Self::over(disk, disk.open(path)?, len, rewrite_bytes_min().max(2 * len)))
    }

    fn over(disk: &Arc<dyn Disk>, file: Arc<dyn File>, len: u64, rewrite_at_len: u64) -> Self {
        Self { disk: disk.clone(), file, len, rewrite_at_len, state: PhantomData }
    }

    /// Stores all of the records or none. After an error only the next start can tell which, and
    /// the file must not be used again.
    pub fn commit(&mut self, records: &[S::Record]) -> Result<()> {
        self.append(&Lines::default().with(records)?)
    }

    pub(super) fn append(&mut self, Lines(lines): &Lines) -> Result<()> {
        self.file.write_at(self.len, lines)?;
        self.file.sync()?;
        self.len += lines.len() as u64;
        self.write_mark()
    }

    /// The mark is true whenever it reaches the disk, so it needs no sync of its own.
    fn write_mark(&self) -> Result<()> {
        self.file.write_at(header::<S>().len() as u64, &mark(self.len))
    }

    pub(super) fn has_grown(&self) -> bool {
        self.len >= self.rewrite_at_len
    }

    /// For a file that has no copies, and so no use for a stamp.
    pub fn rewrite_if_grown(&mut self, snapshot: impl FnOnce() -> Vec<S::Record>) -> Result<()> {
        if self.has_grown() {
            let snapshot = Lines::snapshot(&snapshot(), &Position::default())?;
            *self = Self::create(&self.disk, self.file.path(), &snapshot)?;
        }
        Ok(())
    }
}

fn header<S: State>() -> String {
    format!("ottla-{} {}\n", S::NAME, S::VERSION)
}

/// Always of one length, and within the file's first sector.
fn mark(synced_len: u64) -> Vec<u8> {
    let digits = format!("{synced_len:020}");
    format!("{}{digits}\n", prefix(digits.as_bytes())).into()
}

/// What stands before `contents` in their line.
fn prefix(contents: &[u8]) -> String {
    format!("{:08x} ", crate::crc::of(contents))
}

/// The contents of a line that is whole.
fn intact(found: &[u8]) -> Option<&[u8]> {
    let (before, contents) = found.strip_suffix(b"\n")?.split_at_checked(PREFIX_BYTES)?;
    (before == prefix(contents).as_bytes()).then_some(contents)
}

fn number<T: FromStr>(digits: Option<&[u8]>) -> Option<T> {
    str::from_utf8(digits?).ok()?.parse().ok()
}

fn check_version<S: State>(path: &Path, text: &[u8]) -> Result<()> {
    let header = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let version = header.trim_ascii_end().strip_prefix(format!("ottla-{} ", S::NAME).as_bytes());
    match number(version) {
        Some(found) if found != S::VERSION => {
            Err(StorageError::UnknownFormat { path: path.into(), found, known: S::VERSION })
        }
        _ => Ok(()),
    }
}

/// Where a line is, and its JSON if it is whole.
type Line<'a> = (Range<usize>, Option<&'a [u8]>);

/// How much of a state file of any kind was synced, and the lines after its mark.
pub(crate) fn state_lines<'a>(
    path: &Path,
    text: &'a [u8],
) -> Result<(usize, impl Iterator<Item = Line<'a>> + use<'a>)> {
    let mut lines = text.split_inclusive(|&byte| byte == b'\n').scan(0, |end, line| {
        let start = std::mem::replace(end, *end + line.len());
        Some((start..*end, intact(line)))
    });
    // The next mark is written in its place, so one of another length would cost the first commit.
    let found = lines.nth(1).filter(|(positions, _)| positions.len() == mark(0).len());
    let synced_len: Option<usize> = number(found.and_then(|(_, mark)| mark));
    Ok((synced_len.ok_or_else(|| no_header(path))?, lines))
}

fn no_header(path: &Path) -> StorageError {
    StorageError::damaged(path, "it does not start with its header and mark")
}

/// Also returns the length of the text that built the state.
fn replay<S: State>(path: &Path, text: &[u8]) -> Result<(S, Position, u64)> {
    check_version::<S>(path, text)?;
    if !text.starts_with(header::<S>().as_bytes()) {
        return Err(no_header(path));
    }
    let (synced_len, lines) = state_lines(path, text)?;
    let mut lines = lines.peekable();
    let (mut state, mut position) = (S::default(), Position::default());
    let mut len = lines.peek().map_or(text.len(), |(first, _)| first.start);
    for (line, json) in lines.map_while(|(line, json)| Some((line, json?))) {
        let damaged = |cause| StorageError::damaged(path, format!("at byte {len}: {cause}"));
        if json.starts_with(b"{") {
            position = serde_json::from_slice(json).map_err(damaged)?;
        } else {
            let records: Vec<S::Record> = serde_json::from_slice(json).map_err(damaged)?;
            if !records.iter().all(S::is_sound) {
                return Err(damaged(serde::de::Error::custom("a record has an impossible value")));
            }
            records.into_iter().for_each(|record| state.apply(record));
            position.stamp.index = position.stamp.index.saturating_add(1);
        }
        len = line.end;
    }
    if len < synced_len {
        let detail = format!("{synced_len} bytes were synced, and only the first {len} are whole");
        return Err(StorageError::damaged(path, detail));
    }
    Ok((state, position, len as u64))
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

    fn open(disk: &MemoryDisk) -> Result<(StateFile<Recent>, Recent)> {
        let opened = StateFile::open(&(Arc::new(disk.clone()) as _), Path::new("/state"));
        opened.map(|(file, state, _)| (file, state))
    }

    fn with_commits(records: &[&str]) -> MemoryDisk {
        let disk = MemoryDisk::default();
        let (mut file, _) = open(&disk).unwrap();
        records.iter().for_each(|record| file.commit(&[record.to_string()]).unwrap());
        disk
    }

    #[test]
    fn a_power_cut_keeps_every_commit_that_returned() {
        for seed in 0..300 {
            let disk = with_commits(&["a", "b"]);
            let (mut file, _) = open(&disk).unwrap();
            let long = "c".repeat(3000);
            disk.fail_after(seed % 8);
            let acknowledged =
                (0..2).take_while(|_| file.commit(std::slice::from_ref(&long)).is_ok()).count();
            let (_, Recent(kept)) = open(&disk.cut_power(seed)).unwrap();
            let history = ["a", "b", &long, &long];
            let possible = |count: usize| kept == history[count.saturating_sub(3)..count];
            assert!((2 + acknowledged..=4).any(possible), "seed {seed}");
        }
    }

    #[test]
    fn a_changed_byte_or_a_lost_tail_is_refused_and_left_as_it_is() {
        let path = Path::new("/state");
        let text = with_commits(&["a", "b"]).read(path).unwrap();
        for position in 0..text.len() {
            let (mut changed, mut zeroed) = (text.clone(), text.clone());
            changed[position] ^= 0x40;
            zeroed[position..].fill(0);
            for damaged in [&changed, &zeroed, &text[..position]] {
                let disk = MemoryDisk::default();
                disk.replace(path, damaged).unwrap();
                assert!(
                    matches!(open(&disk), Err(StorageError::Damaged { .. })),
                    "byte {position}"
                );
                assert_eq!(disk.read(path).unwrap(), damaged);
            }
        }
    }

    #[test]
    fn a_commit_whose_sync_failed_is_not_believed_from_the_page_cache() {
        let disk = with_commits(&["a"]);
        let (mut file, _) = open(&disk).unwrap();
        disk.fail_after(1);
        assert!(file.commit(&["b".repeat(3000)]).is_err());
        let disk = disk.restart();
        let (_, believed) = open(&disk).unwrap();
        assert_eq!(open(&disk.cut_power(0)).unwrap().1, believed);
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let disk = MemoryDisk::default();
        disk.replace(Path::new("/state"), b"ottla-recent 2\n").unwrap();
        let error = open(&disk).err().unwrap().to_string();
        assert!(error.starts_with("/state has format version 2"), "{error}");
    }
}
