//! The real disk.
//!
//! Syncs go through `std`, which on macOS asks for `F_FULLFSYNC`. A plain `fsync` there leaves
//! the data in the drive's cache.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Disk, File, Lock, Result, Space, StorageError, cache};

/// The most buffers that one `pwritev` takes.
const IOV_MAX: usize = 1024;

pub(crate) struct OsDisk;

pub(super) struct OsFile {
    pub file: fs::File,
    pub path: PathBuf,
}

/// Closing it would not be enough while a child process that is being started has a copy.
struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}

pub(super) fn attempt<T>(action: &'static str, path: &Path, result: io::Result<T>) -> Result<T> {
    result.map_err(|cause| StorageError::io(action, path, cause))
}

fn open(path: &Path, create: bool) -> Result<OsFile> {
    let opened = OpenOptions::new().read(true).write(true).create(create).open(path);
    let file = attempt("open", path, opened)?;
    // To note its time, even a read from the page cache would wait for the file system's journal.
    // Only the file's owner may ask for this.
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::NOATIME);
    Ok(OsFile { file, path: path.to_owned() })
}

/// The size of a file system's blocks, how many it has, and how many of them we may still use.
fn blocks(path: &Path) -> io::Result<(u64, u64, u64)> {
    cfg_select! {
        // Its `statvfs` counts in 32 bits, which is too few for 16 TiB.
        target_vendor = "apple" => {
            let stats = rustix::fs::statfs(path)?;
            Ok((stats.f_bsize.into(), stats.f_blocks, stats.f_bavail))
        }
        _ => {
            let stats = rustix::fs::statvfs(path)?;
            Ok((stats.f_frsize, stats.f_blocks, stats.f_bavail))
        }
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>> {
        Ok(Arc::new(open(path, false)?))
    }

    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>> {
        Ok(Arc::new(open(path, true)?))
    }

    fn create_dir_all(&self, path: &Path) -> Result<()> {
        attempt("create", path, fs::create_dir_all(path))
    }

    fn list(&self, dir: &Path) -> Result<Vec<String>> {
        let names = fs::read_dir(dir).and_then(|entries| {
            entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        });
        attempt("list", dir, names)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        attempt("rename", from, fs::rename(from, to))
    }

    fn remove_file(&self, path: &Path) -> Result<()> {
        attempt("remove", path, fs::remove_file(path))
    }

    fn remove_dir_all(&self, path: &Path) -> Result<()> {
        attempt("remove", path, fs::remove_dir_all(path))
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        attempt("sync", dir, fs::File::open(dir).and_then(|dir| dir.sync_all()))
    }

    fn space(&self, path: &Path) -> Result<Space> {
        let (block_bytes, total, free) = attempt("measure", path, blocks(path))?;
        Ok(Space {
            total_bytes: total.saturating_mul(block_bytes),
            // On the BSDs it falls below zero once root has used some of its reserve.
            free_bytes: if free > total { 0 } else { free.saturating_mul(block_bytes) },
            device: attempt("measure", path, fs::metadata(path))?.dev(),
        })
    }

    #[cfg(target_os = "linux")]
    fn file_system(&self, dir: &Path) -> Result<Option<super::FileSystem>> {
        super::file_system::open(dir)
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        let OsFile { file, .. } = open(path, true)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(Locked(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(StorageError::io("lock", path, cause)),
        }
    }
}

impl File for OsFile {
    fn path(&self) -> &Path {
        &self.path
    }

    fn len(&self) -> Result<u64> {
        Ok(attempt("measure", &self.path, self.file.metadata())?.len())
    }

    fn set_len(&self, len: u64) -> Result<()> {
        attempt("resize", &self.path, self.file.set_len(len))
    }

    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        match cache::may_wait() {
            Ok(()) => attempt("read", &self.path, self.file.read_exact_at(buffer, position)),
            Err(_) if cache::read(&self.file, position, buffer) => Ok(()),
            uncached => uncached,
        }
    }

    fn is_cached(&self, position: u64, len: usize) -> bool {
        cache::holds(&self.file, position, len)
    }

    fn write_vectored_at(&self, mut position: u64, mut parts: &mut [IoSlice<'_>]) -> Result<()> {
        IoSlice::advance_slices(&mut parts, 0);
        while !parts.is_empty() {
            match rustix::io::pwritev(&self.file, &parts[..parts.len().min(IOV_MAX)], position) {
                Ok(0) => return attempt("write", &self.path, Err(io::ErrorKind::WriteZero.into())),
                Ok(written) => {
                    position += written as u64;
                    IoSlice::advance_slices(&mut parts, written);
                }
                Err(rustix::io::Errno::INTR) => {}
                Err(cause) => return Err(StorageError::io("write", &self.path, cause)),
            }
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        attempt("sync", &self.path, self.file.sync_data())
    }

    /// Only Linux keeps a page that it failed to write, and calls it clean.
    #[cfg(not(target_os = "linux"))]
    fn settle(&self, _from: u64) -> Result<()> {
        self.sync()
    }

    #[cfg(target_os = "linux")]
    fn settle(&self, from: u64) -> Result<()> {
        self.sync()?;
        // Linux caches files in aligned folios of up to 2,048 pages, and drops only whole ones.
        let start = from - from % (2048 * rustix::param::page_size() as u64);
        rustix::fs::fadvise(&self.file, start, None, rustix::fs::Advice::DontNeed)
            .map_err(|cause| StorageError::io("reread", &self.path, cause))
    }

    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "neither std nor rustix wraps sync_file_range")]
    fn start_writeback(&self, range: std::ops::Range<u64>) {
        use std::os::fd::AsRawFd;
        let (start, len) = (range.start as _, (range.end - range.start) as _);
        // SAFETY: the call takes no pointer, and the descriptor lives as long as `self`.
        // Without a WAIT flag it consumes no write error, so the `sync` that follows reports it.
        unsafe {
            libc::sync_file_range(self.file.as_raw_fd(), start, len, libc::SYNC_FILE_RANGE_WRITE);
        }
    }

    fn hide_from_others(&self) {
        if let Ok(mode) = self.file.metadata().map(|it| it.mode()) {
            _ = self.file.set_permissions(fs::Permissions::from_mode(mode & 0o770));
        }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
