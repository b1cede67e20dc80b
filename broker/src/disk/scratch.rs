//! The disk of a broker that has none: a few files in memory, which end with the process.

use std::collections::BTreeMap;
use std::io::{ErrorKind, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Disk, File, Lock, Result, Space, StorageError};

/// Every directory exists.
#[derive(Default)]
pub(crate) struct ScratchDisk(Mutex<BTreeMap<PathBuf, Contents>>);

type Contents = Arc<Mutex<Vec<u8>>>;

struct ScratchFile {
    path: PathBuf,
    contents: Contents,
}

fn not_found(path: &Path) -> StorageError {
    StorageError::io("find", path, ErrorKind::NotFound)
}

impl Disk for ScratchDisk {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        let contents = self.0.lock().get(path).cloned().ok_or_else(|| not_found(path))?;
        Ok(Arc::new(ScratchFile { path: path.into(), contents }))
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        self.0.lock().entry(path.into()).or_default();
        self.open(path)
    }

    fn create_dir_all(&self, _path: &Path) -> Result<()> {
        Ok(())
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        let files = self.0.lock();
        let names = files.keys().filter_map(|path| path.strip_prefix(dir).ok()?.iter().next());
        let mut names = Vec::from_iter(names.map(|name| name.to_string_lossy().into_owned()));
        names.dedup();
        Ok(names)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let mut files = self.0.lock();
        let contents = files.remove(from).ok_or_else(|| not_found(from))?;
        files.insert(to.into(), contents);
        Ok(())
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        self.0.lock().remove(path).map(drop).ok_or_else(|| not_found(path))
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        self.0.lock().retain(|file, _| !file.starts_with(path));
        Ok(())
    }

    fn sync_dir(&self, _dir: &Path) -> Result<()> {
        Ok(())
    }

    fn space(&self, _path: &Path) -> Result<Space> {
        Ok(Space { total_bytes: 0, free_bytes: 0, device: 0 })
    }

    fn try_lock(&self, _path: &Path) -> Result<Option<Lock>> {
        Ok(Some(Box::new(())))
    }
}

impl File for ScratchFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn len(&self) -> Result<u64> {
        Ok(self.contents.lock().len() as u64)
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.contents.lock().resize(len as usize, 0);
        Ok(())
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let contents = self.contents.lock();
        let found = contents.get(position as usize..).and_then(|rest| rest.get(..buffer.len()));
        let too_short = || StorageError::io("read", &self.path, ErrorKind::UnexpectedEof);
        found.map(|bytes| buffer.copy_from_slice(bytes)).ok_or_else(too_short)
    }

    fn write_vectored_at(&self, position: u64, parts: &mut [IoSlice<'_>]) -> Result<()> {
        let (mut contents, mut start) = (self.contents.lock(), position as usize);
        for part in parts {
            let end = start + part.len();
            if contents.len() < end {
                contents.resize(end, 0);
            }
            contents[start..end].copy_from_slice(part);
            start = end;
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn settle(&self, _from: u64) -> Result<()> {
        Ok(())
    }
}
