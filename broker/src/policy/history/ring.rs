//! A bounded run of numbered frames in a few files, of which the oldest makes way.
//!
//! A file is a line `ottla-decisions VERSION`, then frames: a CRC-32C of the rest, the length of the
//! contents, a number, and the contents. Integers are big-endian. Reading stops at a bad frame.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::crc;
use crate::disk::{Disk, File, Result, StorageError, if_present};

const VERSION: u32 = 1;
const FILES: u64 = 4;

pub(super) struct Ring {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    name: &'static str,
    bytes_max: u64,
    /// The number in each file's name, and its length. Oldest first.
    files: VecDeque<(u64, u64)>,
    /// The newest file, unless a frame that is added to it could not be read back.
    open: Option<Arc<dyn File>>,
    /// Of the newest frame when the ring was opened.
    pub last_id: u64,
}

/// The files of a ring at one moment.
pub(super) struct View {
    disk: Arc<dyn Disk>,
    newest_first: Vec<PathBuf>,
}

impl Ring {
    pub fn open(
        disk: &Arc<dyn Disk>,
        dir: &Path,
        name: &'static str,
        bytes_max: u64,
    ) -> Result<Self> {
        let number = |file: &String| file.strip_prefix(name)?.strip_prefix('.')?.parse().ok();
        let mut numbers = Vec::from_iter(disk.list(dir)?.iter().filter_map(number));
        numbers.sort_unstable();
        let (disk, dir, files) = (disk.clone(), dir.into(), VecDeque::new());
        let mut ring = Self { disk, dir, name, bytes_max, files, open: None, last_id: 0 };
        for number in numbers.into_iter().rev() {
            let file = ring.disk.open(&ring.path(number))?;
            if ring.last_id == 0 {
                let contents = ring.disk.read(file.path())?;
                let (frames, is_whole) = frames(file.path(), &contents)?;
                ring.last_id = frames.iter().map(|frame| frame.0).max().unwrap_or(0);
                if is_whole && ring.files.is_empty() {
                    ring.open = Some(file.clone());
                }
            }
            ring.files.push_front((number, file.len()?));
        }
        Ok(ring)
    }

    pub fn append(&mut self, id: u64, contents: &[u8]) -> Result<()> {
        let len = (contents.len() as u32).to_be_bytes();
        let rest = [&len[..], &id.to_be_bytes(), contents].concat();
        let frame = [&crc::of(&rest).to_be_bytes()[..], &rest].concat();

        let has_room = self.files.back().is_some_and(|newest| newest.1 < self.bytes_max / FILES);
        let file = match self.open.take() {
            Some(file) if has_room => file,
            full => {
                full.map_or(Ok(()), |file| file.sync())?;
                self.begin_file()?
            }
        };
        self.make_room(frame.len() as u64)?;
        if let Some((_, len)) = self.files.back_mut() {
            let position = std::mem::replace(len, *len + frame.len() as u64);
            file.write_at(position, &frame)?;
        }
        self.open = Some(file);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        let Some(file) = self.open.take() else { return Ok(()) };
        file.sync().map(|()| self.open = Some(file))
    }

    pub fn view(&self) -> View {
        let paths = self.files.iter().rev().map(|&(number, _)| self.path(number));
        View { disk: self.disk.clone(), newest_first: paths.collect() }
    }

    fn begin_file(&mut self) -> Result<Arc<dyn File>> {
        let number = self.files.back().map_or(0, |newest| newest.0.saturating_add(1));
        let file = self.disk.open_or_create(&self.path(number))?;
        file.write_at(0, header().as_bytes())?;
        self.disk.sync_dir(&self.dir)?;
        self.files.push_back((number, header().len() as u64));
        Ok(file)
    }

    fn make_room(&mut self, bytes: u64) -> Result<()> {
        while self.files.len() > 1
            && self.files.iter().map(|file| file.1).sum::<u64>() + bytes > self.bytes_max
            && let Some((oldest, _)) = self.files.pop_front()
        {
            if_present(self.disk.remove_file(&self.path(oldest)))?;
        }
        Ok(())
    }

    fn path(&self, number: u64) -> PathBuf {
        self.dir.join(format!("{}.{number}", self.name))
    }
}

impl View {
    /// Shows frames, the newest first, for as long as `visit` asks for more.
    pub fn visit(&self, mut visit: impl FnMut(u64, &[u8]) -> bool) -> Result<()> {
        for path in &self.newest_first {
            let Some(contents) = if_present(self.disk.read(path))? else { break };
            if !frames(path, &contents)?.0.into_iter().rev().all(|(id, frame)| visit(id, frame)) {
                break;
            }
        }
        Ok(())
    }
}

fn header() -> String {
    format!("ottla-decisions {VERSION}\n")
}

type Frame<'a> = (u64, &'a [u8]);

/// The good frames at the start of a file, and whether those are all of it.
fn frames<'a>(path: &Path, contents: &'a [u8]) -> Result<(Vec<Frame<'a>>, bool)> {
    let Some(mut rest) = contents.strip_prefix(header().as_bytes()) else {
        let line = contents.split(|&byte| byte == b'\n').next().map(String::from_utf8_lossy);
        return match line.and_then(|line| line.strip_prefix("ottla-decisions ")?.parse().ok()) {
            Some(found) if found != VERSION => {
                Err(StorageError::UnknownFormat { path: path.into(), found, known: VERSION })
            }
            _ => Ok((Vec::new(), false)),
        };
    };
    let frames = Vec::from_iter(std::iter::from_fn(|| take_frame(&mut rest)));
    Ok((frames, rest.is_empty()))
}

fn take_frame<'a>(input: &mut &'a [u8]) -> Option<Frame<'a>> {
    let (crc, covered) = input.split_first_chunk()?;
    let (len, rest) = covered.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    let (contents, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
    if crc::of(&covered[..covered.len() - rest.len()]) != u32::from_be_bytes(*crc) {
        return None;
    }
    *input = rest;
    Some((u64::from_be_bytes(*id), contents))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::MemoryDisk;

    fn open(disk: &MemoryDisk) -> Result<Ring> {
        disk.create_dir_durably(Path::new("/log")).unwrap();
        Ring::open(&(Arc::new(disk.clone()) as _), Path::new("/log"), "ring", 4000)
    }

    fn ids(ring: &Ring) -> Vec<u64> {
        let mut ids = Vec::new();
        let visit = |id, contents: &[u8]| {
            ids.push(id);
            contents == [id as u8; 100]
        };
        ring.view().visit(visit).unwrap();
        ids
    }

    fn append(ring: &mut Ring, id: u64) -> Result<()> {
        ring.append(id, &[id as u8; 100])
    }

    #[test]
    fn the_oldest_frames_make_way_however_often_it_is_opened() {
        let disk = MemoryDisk::default();
        for id in 1..=200 {
            append(&mut open(&disk).unwrap(), id).unwrap();
            let files = disk.list(Path::new("/log")).unwrap();
            let sizes =
                files.iter().map(|it| disk.read(&Path::new("/log").join(it)).unwrap().len());
            assert!(sizes.sum::<usize>() <= 4000);
        }
        let kept = ids(&open(&disk).unwrap());
        assert!(kept.len() >= 24 && kept.iter().copied().eq((1..=200).rev().take(kept.len())));
    }

    #[test]
    fn a_power_cut_keeps_what_was_synced_and_the_ring_goes_on() {
        for seed in 0..200 {
            let disk = MemoryDisk::default();
            let mut ring = open(&disk).unwrap();
            disk.fail_after(seed % 50);
            let is_stored = |&id: &u64| append(&mut ring, id).and_then(|()| ring.sync()).is_ok();
            let synced = (1..=20).take_while(is_stored).count() as u64;

            let mut ring = open(&disk.cut_power(seed)).unwrap();
            let last = ring.last_id;
            assert!(last == synced || last == synced + 1, "seed {seed}");
            append(&mut ring, last + 1).unwrap();
            assert_eq!(ids(&ring), Vec::from_iter((1..=last + 1).rev()), "seed {seed}");
        }
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let disk = MemoryDisk::default();
        open(&disk).unwrap();
        disk.replace(Path::new("/log/ring.0"), b"ottla-decisions 2\n").unwrap();
        assert!(open(&disk).err().unwrap().to_string().contains("has format version 2"));
    }
}
