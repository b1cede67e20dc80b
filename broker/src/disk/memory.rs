//! A disk in memory that keeps no promise a real one does not make.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, IoSlice};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::{Disk, File, FileSystem, Lock, Result, Space, StorageError, parent};

const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub(crate) struct MemoryDisk(Arc<Mutex<Contents>>);

#[derive(Clone, Default)]
struct Contents {
    names: Names,
    synced_names: Names,
    files: Vec<Data>,
    /// How many more changes succeed; all of them if `None`.
    changes_left: Option<u64>,
    file_syncs: u64,
    /// Of directories that stand for disks of their own.
    ailments: BTreeMap<PathBuf, Ailment>,
}

/// What every change under a directory meets.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ailment {
    Fails,
    /// For one file: only writes that make it longer fail.
    IsFull,
    /// For one file: only reads fail.
    IsUnreadable,
    Hangs,
    Takes(Duration),
}

#[derive(Clone, Copy, PartialEq)]
enum Node {
    Directory,
    File(usize),
}

#[derive(Clone, Default)]
struct Data {
    current: Vec<u8>,
    synced: Vec<u8>,
    /// The sectors that the next sync writes.
    dirty: BTreeSet<usize>,
}

impl Data {
    /// Brings synced contents to length `len`, with the dirty sectors that are `written`.
    fn on_disk(&self, mut kept: Vec<u8>, len: usize, mut written: impl FnMut() -> bool) -> Vec<u8> {
        kept.extend(vec![0; len.saturating_sub(kept.len())]);
        kept.truncate(len);
        let len = len.min(self.current.len());
        for sector in self.dirty.iter().filter(|_| written()) {
            let range = len.min(sector * SECTOR_BYTES)..len.min((sector + 1) * SECTOR_BYTES);
            kept[range.clone()].copy_from_slice(&self.current[range]);
        }
        kept
    }

    /// Any length between the two, with each sector either old or new.
    fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let (old, new) = (self.synced.len(), self.current.len());
        let len = random.usize(old.min(new)..=old.max(new));
        let dropped_percent = [0, 5, 50, 100][random.usize(..4)];
        let kept = self.on_disk(self.synced.clone(), len, || random.u8(..100) >= dropped_percent);
        Self { current: kept.clone(), synced: kept, dirty: BTreeSet::new() }
    }

    fn sync(&mut self) {
        let synced = std::mem::take(&mut self.synced);
        self.synced = self.on_disk(synced, self.current.len(), || true);
        self.dirty.clear();
    }

    fn write(&mut self, start: usize, bytes: &[u8]) {
        let end = start + bytes.len();
        self.dirty.extend(start.min(self.current.len()) / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
        self.current.extend(vec![0; end.saturating_sub(self.current.len())]);
        self.current[start..end].copy_from_slice(bytes);
    }
}

fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.iter().chain(path.iter().skip(from.iter().count())).collect()
}

type Names = BTreeMap<PathBuf, Node>;

/// A path itself, and all below it.
fn within(path: &Path) -> (Bound<PathBuf>, Bound<PathBuf>) {
    (Bound::Included(path.into()), Bound::Excluded(path.join("\u{10ffff}")))
}

fn remove_within(names: &mut Names, path: &Path) {
    names.extract_if(within(path), |_, _| true).for_each(drop);
}

fn children<'a>(names: &'a Names, dir: &Path) -> impl Iterator<Item = (&'a PathBuf, &'a Node)> {
    names.range(within(dir)).filter(move |(path, _)| parent(path) == dir)
}

fn is_root(path: &Path) -> bool {
    path.parent().is_none() || path == Path::new(".")
}

impl MemoryDisk {
    /// Lets `changes` more writes, syncs or changes of names succeed, and fails all later ones.
    pub fn fail_after(&self, changes: u64) {
        self.0.lock().changes_left = Some(changes);
    }

    pub fn heal(&self) {
        self.0.lock().changes_left = None;
    }

    pub fn afflict(&self, dir: &Path, ailment: Option<Ailment>) {
        let ailments = &mut self.0.lock().ailments;
        ailments.remove(dir);
        ailments.extend(ailment.map(|ailment| (dir.to_owned(), ailment)));
    }

    /// Replaces a directory with one of `other`, or with nothing if that has none.
    pub fn restore(&self, dir: &Path, other: &Self, other_dir: &Path) {
        let source = other.0.lock().clone();
        let contents = &mut *self.0.lock();
        contents.names.retain(|name, _| !name.starts_with(dir));
        contents.synced_names.retain(|name, _| !name.starts_with(dir));
        for (name, &(mut node)) in source.names.iter().filter(|it| it.0.starts_with(other_dir)) {
            if let Node::File(index) = &mut node {
                contents.files.push(source.files[*index].clone());
                *index = contents.files.len() - 1;
            }
            contents.names.insert(rebased(name, other_dir, dir), node);
            contents.synced_names.insert(rebased(name, other_dir, dir), node);
        }
    }

    /// As it is now. The original goes on.
    pub fn backup(&self) -> Self {
        Self(Arc::new(Mutex::new(self.0.lock().clone())))
    }

    pub fn file_syncs(&self) -> u64 {
        self.0.lock().file_syncs
    }

    /// Cuts off whoever uses this disk, and returns it as the next process finds it, cache and all.
    pub fn restart(&self) -> Self {
        let mut old = self.0.lock();
        old.changes_left = Some(0);
        Self(Arc::new(Mutex::new(Contents { changes_left: None, ..old.clone() })))
    }

    /// Kills this disk and returns one holding all that was synced and, by chance, some of the rest.
    pub fn cut_power(&self, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut old = self.0.lock();
        old.changes_left = Some(0);
        let mut names = BTreeMap::new();
        let paths: BTreeSet<_> = old.names.keys().chain(old.synced_names.keys()).collect();
        for path in paths {
            // Or the outcome would depend on how deep the data directory lies.
            let is_synced = old.names.get(path) == old.synced_names.get(path);
            let source = if is_synced || random.bool() { &old.names } else { &old.synced_names };
            let reachable = is_root(parent(path)) || names.contains_key(parent(path));
            if let Some(node) = source.get(path).filter(|_| reachable) {
                names.insert(path.clone(), *node);
            }
        }
        let mut files = Vec::new();
        for node in names.values_mut() {
            if let Node::File(index) = node {
                files.push(old.files[*index].after_power_cut(&mut random));
                *index = files.len() - 1;
            }
        }
        let contents =
            Contents { synced_names: names.clone(), names, files, ..Contents::default() };
        Self(Arc::new(Mutex::new(contents)))
    }

    /// Of all below `dir`, which is the least that a sync of its file system covers. A failure
    /// forgets the dirty sectors, as that of one file's sync does.
    pub fn sync_within(&self, dir: &Path) -> Result<()> {
        let outcome = self.change("sync", dir).map(drop);
        let Contents { names, synced_names, files, file_syncs, .. } = &mut *self.0.lock();
        for (_, &node) in names.range(within(dir)) {
            match node {
                Node::File(index) if outcome.is_ok() => files[index].sync(),
                Node::File(index) => files[index].dirty.clear(),
                Node::Directory => {}
            }
        }
        outcome.inspect(|()| {
            *file_syncs += 1;
            remove_within(synced_names, dir);
            synced_names.extend(names.range(within(dir)).map(|(it, &node)| (it.clone(), node)));
        })
    }

    fn change(&self, action: &'static str, path: &Path) -> Result<MutexGuard<'_, Contents>> {
        let ailment = |contents: &Contents| {
            let own = contents.ailments.iter().find(|(dir, _)| path.starts_with(dir));
            own.map(|(_, &ailment)| ailment).filter(|_| contents.changes_left != Some(0))
        };
        let mut contents = self.0.lock();
        if let Some(Ailment::Takes(time)) = ailment(&contents) {
            MutexGuard::unlocked(&mut contents, || std::thread::sleep(time));
        }
        while ailment(&contents) == Some(Ailment::Hangs) {
            MutexGuard::unlocked(&mut contents, || std::thread::sleep(Duration::from_millis(5)));
        }
        if ailment(&contents) == Some(Ailment::Fails) {
            return Err(StorageError::io(action, path, ErrorKind::Other));
        }
        match &mut contents.changes_left {
            Some(0) => return Err(StorageError::io(action, path, ErrorKind::Other)),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(contents)
    }
}

impl Contents {
    fn node(&self, path: &Path) -> Result<Node> {
        let node = self.names.get(path).copied().or(is_root(path).then_some(Node::Directory));
        node.ok_or_else(|| StorageError::io("find", path, ErrorKind::NotFound))
    }
}

impl Disk for MemoryDisk {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        let Node::File(index) = self.0.lock().node(path)? else {
            return Err(StorageError::io("open", path, ErrorKind::IsADirectory));
        };
        Ok(Arc::new(MemoryFile { disk: self.clone(), index, path: path.to_owned() }))
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        let mut contents = self.change("create", path)?;
        contents.node(parent(path))?;
        if !contents.names.contains_key(path) {
            let node = Node::File(contents.files.len());
            contents.files.push(Data::default());
            contents.names.insert(path.to_owned(), node);
        }
        drop(contents);
        self.open(path)
    }

    fn create_dir_all(&self, path: &Path) -> Result<()> {
        let mut contents = self.change("create", path)?;
        for dir in path.ancestors().filter(|dir| !is_root(dir)) {
            contents.names.insert(dir.to_owned(), Node::Directory);
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        let contents = self.0.lock();
        contents.node(dir)?;
        Ok(children(&contents.names, dir)
            .map(|(path, _)| path.file_name().unwrap().to_str().unwrap().to_owned())
            .collect())
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let mut contents = self.change("rename", from)?;
        contents.node(from)?;
        let moved = Vec::from_iter(contents.names.extract_if(within(from), |_, _| true));
        contents.names.extend(moved.into_iter().map(|(it, node)| (rebased(&it, from, to), node)));
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        self.remove_dir_all(path)
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        let mut contents = self.change("remove", path)?;
        contents.node(path)?;
        remove_within(&mut contents.names, path);
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        let contents = &mut *self.change("sync", dir)?;
        contents.node(dir)?;
        let Contents { names, synced_names, .. } = contents;
        let (old, new) =
            (Vec::from_iter(children(synced_names, dir)), Vec::from_iter(children(names, dir)));
        let only_in = |these: &[(&PathBuf, &Node)], those: &[(&PathBuf, &Node)]| {
            let only = these
                .iter()
                .filter(|it| !those.iter().any(|other| it.1 == other.1 && it.0 == other.0));
            Vec::from_iter(only.map(|&(path, &node)| (path.clone(), node)))
        };
        let (gone, made) = (only_in(&old, &new), only_in(&new, &old));
        // With all below it: a directory that is made later under that name is another one.
        gone.iter().for_each(|(path, _)| remove_within(synced_names, path));
        synced_names.extend(made);
        Ok(())
    }

    fn space(&self, _path: &Path) -> Result<Space> {
        let used: usize = self.0.lock().files.iter().map(|data| data.current.len()).sum();
        Ok(Space { total_bytes: 1 << 40, free_bytes: (1 << 40) - used as u64, device: 0 })
    }

    fn file_system(&self, dir: &Path) -> Result<Option<FileSystem>> {
        let (disk, dir) = (self.clone(), dir.to_owned());
        Ok(Some(FileSystem(Box::new(move || disk.sync_within(&dir)))))
    }

    fn try_lock(&self, _path: &Path) -> Result<Option<Lock>> {
        Ok(Some(Box::new(())))
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    index: usize,
    path: PathBuf,
}

impl File for MemoryFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn len(&self) -> Result<u64> {
        Ok(self.disk.0.lock().files[self.index].current.len() as u64)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        let data = &mut self.disk.change("resize", &self.path)?.files[self.index];
        data.write(len as usize, &[]);
        data.current.truncate(len as usize);
        Ok(())
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let contents = self.disk.0.lock();
        if contents.ailments.get(&self.path) == Some(&Ailment::IsUnreadable) {
            return Err(StorageError::io("read", &self.path, ErrorKind::Other));
        }
        let range = position as usize..position as usize + buffer.len();
        let too_short = || StorageError::io("read", &self.path, ErrorKind::UnexpectedEof);
        buffer
            .copy_from_slice(contents.files[self.index].current.get(range).ok_or_else(too_short)?);
        Ok(())
    }

    fn write_vectored_at(&self, position: u64, parts: &mut [IoSlice<'_>]) -> Result<()> {
        let bytes = Vec::from_iter(parts.iter().map(|part| &**part)).concat();
        let mut contents = self.disk.change("write", &self.path)?;
        let grows = position as usize + bytes.len() > contents.files[self.index].current.len();
        if grows && contents.ailments.get(&self.path) == Some(&Ailment::IsFull) {
            return Err(StorageError::io("write", &self.path, ErrorKind::StorageFull));
        }
        contents.files[self.index].write(position as usize, &bytes);
        Ok(())
    }

    /// Like Linux, it forgets the dirty sectors even if it fails.
    fn sync(&self) -> Result<()> {
        let outcome = self.disk.change("sync", &self.path).map(|mut contents| {
            contents.file_syncs += 1;
            contents.files[self.index].sync();
        });
        outcome.inspect_err(|_| self.disk.0.lock().files[self.index].dirty.clear())
    }

    fn settle(&self, from: u64) -> Result<()> {
        self.sync()?;
        let data = &mut self.disk.0.lock().files[self.index];
        let from = data.current.len().min(data.synced.len()).min(from as usize);
        data.current.splice(from.., data.synced[from..].iter().copied());
        Ok(())
    }
}
