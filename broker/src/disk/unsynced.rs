//! The real disk without its syncs, for files that are thrown away with their process.

use std::io::IoSlice;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use super::{Disk, File, Lock, OsDisk, Result, Space};

pub(crate) struct UnsyncedDisk;

struct UnsyncedFile(Arc<dyn File>);

impl Disk for UnsyncedDisk {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        Ok(Arc::new(UnsyncedFile(OsDisk.open(path)?)))
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        Ok(Arc::new(UnsyncedFile(OsDisk.open_or_create(path)?)))
    }

    fn create_dir_all(&self, path: &Path) -> Result<()> {
        OsDisk.create_dir_all(path)
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        OsDisk.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        OsDisk.rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        OsDisk.remove_file(path)
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        OsDisk.remove_dir_all(path)
    }

    fn sync_dir(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn space(&self, path: &Path) -> Result<Space> {
        OsDisk.space(path)
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        OsDisk.try_lock(path)
    }
}

impl File for UnsyncedFile {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn len(&self) -> Result<u64> {
        self.0.len()
    }

    fn set_len(&self, len: u64) -> Result<()> {
        self.0.set_len(len)
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        self.0.read_at(position, buffer)
    }

    fn write_vectored_at(&self, position: u64, parts: &mut [IoSlice<'_>]) -> Result<()> {
        self.0.write_vectored_at(position, parts)
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn settle(&self, _from: u64) -> Result<()> {
        Ok(())
    }

    fn is_cached(&self, position: u64, len: usize) -> bool {
        self.0.is_cached(position, len)
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.descriptor()
    }
}
