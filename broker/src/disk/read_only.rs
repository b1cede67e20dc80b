//! The real disk, for those who must change nothing on it and may have no right to.

use std::fs::{self, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::os::{OsFile, attempt};
use super::{Disk, File, Lock, OsDisk, Result, Space, StorageError, if_present};

pub(crate) struct ReadOnlyDisk;

fn refuse<T>(path: &Path) -> Result<T> {
    Err(StorageError::io("change", path, ErrorKind::ReadOnlyFilesystem))
}

impl Disk for ReadOnlyDisk {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        let file = attempt("open", path, fs::File::open(path))?;
        Ok(Arc::new(OsFile { file, path: path.to_owned() }))
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn space(&self, path: &Path) -> Result<Space> {
        OsDisk.space(path)
    }

    /// Only finds out whether another process holds it, and keeps none out.
    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        let file = if_present(attempt("open", path, fs::File::open(path)))?;
        match file.map_or(Ok(()), |file| file.try_lock_shared()) {
            Ok(()) => Ok(Some(Box::new(()))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(StorageError::io("lock", path, cause)),
        }
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        refuse(path)
    }

    fn create_dir_all(&self, path: &Path) -> Result<()> {
        refuse(path)
    }

    fn rename(&self, from: &Path, _: &Path) -> Result<()> {
        refuse(from)
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        refuse(path)
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        refuse(path)
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        refuse(dir)
    }
}
