//! One disk: its contents, what is wrong with it, and the bit that has flipped on it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::broker::simulation::notes::trace;
use crate::disk::{Disk, MemoryDisk};

pub struct Device {
    pub dir: PathBuf,
    pub contents: MemoryDisk,
    /// Files that were opened in an earlier one are dead.
    pub mounting: u32,
    pub ailment: Option<Ailment>,
    /// Since the broker last started.
    pub has_erred: bool,
    flip: Option<Flip>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ailment {
    Fails,
    /// Another program has left only so many bytes.
    Crowded(u64),
    /// Its mount point is empty, and cannot be written to.
    Unplugged,
}

struct Flip {
    path: PathBuf,
    position: u64,
    /// From there on, which tells whether the broker has written over it since.
    damaged: Vec<u8>,
    original: u8,
}

impl Device {
    pub fn new(dir: PathBuf, mount_point: &Path) -> Self {
        let contents = MemoryDisk::default();
        contents.create_dir_durably(mount_point).unwrap();
        Self { dir, contents, mounting: 0, ailment: None, has_erred: false, flip: None }
    }

    pub fn cut_power(&mut self) {
        self.contents = self.contents.cut_power(fastrand::u64(..));
        self.mounting += 1;
    }

    /// Those that are not empty, nor set aside.
    pub fn files(&self) -> Vec<PathBuf> {
        let (mut files, mut unseen) = (Vec::new(), vec![self.dir.clone()]);
        while let Some(path) = unseen.pop() {
            match self.contents.open(&path) {
                Ok(file) => files.extend((file.len().unwrap() > 0).then_some(path)),
                Err(_) if path.ends_with("set-aside") => {}
                Err(_) => {
                    let names = self.contents.list(&path).unwrap_or_default();
                    unseen.extend(names.iter().map(|name| path.join(name)));
                }
            }
        }
        files
    }

    pub fn has_flip(&self) -> bool {
        self.flip.is_some()
    }

    /// Whether the flipped bit is in a file without which the whole volume is of no use.
    pub fn has_flip_in_state(&self) -> bool {
        self.flip.as_ref().is_some_and(|flip| flip.path.parent() == Some(&self.dir))
    }

    /// In any file, long after the last write: the kernel has written out all that it held.
    pub fn flip_at_rest(&mut self) -> Option<()> {
        let files = self.files();
        files.iter().for_each(|path| self.contents.open(path).unwrap().sync().unwrap());
        let path = fastrand::choice(files)?;
        let bytes = self.contents.read(&path).unwrap();
        // `docs/storage.md` names this limit: in a compacted segment, nothing vouches for offsets.
        let is_compacted = is_segment(&path) && path.file_stem()?.to_str()?.contains('.');
        let within = if is_compacted { any_batch_from(8, &bytes)? } else { 0..bytes.len() };
        self.flip(path, &bytes, within);
        Some(())
    }

    /// In a segment that is no longer its log's last, under a batch's CRC. The broker sends such a
    /// batch as it is, and leaves it to clients to notice.
    pub fn flip_in_use(&mut self) -> Option<()> {
        let mut segments = self.files();
        segments.retain(|path| is_segment(path));
        segments.sort();
        let older = segments.windows(3).filter(|it| it[0].parent() == it[2].parent());
        let path = fastrand::choice(Vec::from_iter(older))?[0].clone();
        let bytes = self.contents.read(&path).unwrap();
        self.flip(path, &bytes, any_batch_from(17, &bytes)?);
        Some(())
    }

    /// As an operator would, who has a copy of the file.
    pub fn undo_flip(&mut self) {
        if let Some(Flip { path, position, damaged, original }) = self.flip.take()
            && let Ok(file) = self.contents.open(&path)
            && let len @ 1.. =
                file.len().unwrap().saturating_sub(position).min(damaged.len() as u64)
            && damaged.starts_with(&file.read_vec(position, len as usize).unwrap())
        {
            file.write_at(position, &[original]).and_then(|()| file.sync()).unwrap();
        }
    }

    fn flip(&mut self, path: PathBuf, bytes: &[u8], within: Range<usize>) {
        let at = fastrand::usize(within);
        let mut damaged = bytes[at..bytes.len().min(at + 16)].to_vec();
        damaged[0] ^= 1 << fastrand::u8(..8);
        trace!("byte {at} of {} becomes {:#x}", path.display(), damaged[0]);
        let (file, position) = (self.contents.open(&path).unwrap(), at as u64);
        file.write_at(position, &damaged[..1]).and_then(|()| file.sync()).unwrap();
        self.flip = Some(Flip { path, position, damaged, original: bytes[at] });
    }
}

pub fn is_segment(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

/// The bytes of one of a segment's batches, without the first few.
fn any_batch_from(skipped: usize, segment: &[u8]) -> Option<Range<usize>> {
    let (mut batches, mut start) = (Vec::new(), 0);
    while let Some(&len) = segment.get(start + 8..).and_then(<[u8]>::first_chunk) {
        let end = start + 12 + u32::from_be_bytes(len) as usize;
        if end > segment.len() || end <= start + skipped {
            break;
        }
        batches.push(start + skipped..end);
        start = end;
    }
    fastrand::choice(batches)
}
