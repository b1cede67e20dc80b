//! The seam between the broker and its disks, and the tools built straight on it: a lane that
//! batches blocking work, a fuse that makes a failure final, and a durable log of state changes
//! that is mirrored over volumes.
//!
//! Every method of [`Disk`] and [`File`] may block, so callers are on a [`Lane`] or in [`run`]. Only
//! reads may be tried elsewhere, [`from_cache`].

pub(crate) mod background;
mod cache;
#[cfg(target_os = "linux")]
mod file_system;
mod fuse;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lane;
#[cfg(any(test, fuzzing))]
mod memory;
mod mirror;
mod os;
mod quorum;
mod read_only;
mod scratch;
mod state_file;
mod state_log;
mod threads;
mod unsynced;

use std::fmt;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;

pub(crate) use cache::{CACHED_BYTES_MAX, from_cache, may_wait};
pub(crate) use fuse::{Fuse, Pace};
pub(crate) use lane::Lane;
#[cfg(any(test, fuzzing))]
pub(crate) use memory::{Ailment, MemoryDisk};
pub(crate) use mirror::Mirror;
pub(crate) use os::OsDisk;
pub(crate) use quorum::{Home, Quorum};
pub(crate) use read_only::ReadOnlyDisk;
pub(crate) use scratch::ScratchDisk;
pub(crate) use state_file::{Position, Stamp, State, StateFile, state_lines};
pub(crate) use state_log::StateLog;
pub(crate) use threads::{cores, run, spawn, wait_at_most};
pub(crate) use unsynced::UnsyncedDisk;

pub(crate) type Result<T, E = StorageError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StorageError {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: Arc<io::Error> },
    #[error("{} is damaged: {detail}", path.display())]
    Damaged { path: PathBuf, detail: String },
    #[error(
        "{} has format version {found}, and this release reads version {known}; \
         run the release that wrote it, or a later one",
        path.display()
    )]
    UnknownFormat { path: PathBuf, found: u32, known: u32 },
    #[error(
        "nothing can be written while {} of {of} volumes are lost; mend one of {missing:?} and run \
         `ottla volume online ID`, or go on without them: `ottla volume offline ID --accept-data-loss`",
        missing.len()
    )]
    NoMajority { missing: Vec<i32>, of: usize },
    /// No fault, and met only [`from_cache`].
    #[error("the read would have to wait")]
    Uncached,
}

impl StorageError {
    pub fn io(action: &'static str, path: &Path, cause: impl Into<io::Error>) -> Self {
        Self::Io { action, path: path.to_owned(), cause: Arc::new(cause.into()) }
    }

    pub fn damaged(path: &Path, detail: impl fmt::Display) -> Self {
        Self::Damaged { path: path.to_owned(), detail: detail.to_string() }
    }

    /// Whether the process ran out of descriptors or memory, which is no fault of a disk's.
    pub fn is_shortage(&self) -> bool {
        use rustix::io::Errno;
        let Self::Io { cause, .. } = self else { return false };
        matches!(Errno::from_io_error(cause), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
    }

    pub fn is_uncached(&self) -> bool {
        matches!(self, Self::Uncached)
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

/// Turns "not found" into `None`.
pub(crate) fn if_present<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Space {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// The same for all paths on one file system.
    pub device: u64,
}

/// Keeps other processes out until it is dropped.
pub(crate) type Lock = Box<dyn Send + Sync>;

/// Stands in for a sync of every file and directory on it.
pub(crate) struct FileSystem(pub Box<dyn Fn() -> Result<()> + Send + Sync>);

impl FileSystem {
    /// Fails if any write to it has failed since the last call, even to a file that is closed.
    pub fn sync(&self) -> Result<()> {
        self.0()
    }
}

/// A name that is made, moved or removed is safe from a power cut only after [`Disk::sync_dir`].
pub(crate) trait Disk: Send + Sync {
    fn open(&self, path: &Path) -> Result<Arc<dyn File>>;
    /// Like `open`, but makes the file if it is missing. What it holds is kept.
    fn open_or_create(&self, path: &Path) -> Result<Arc<dyn File>>;
    fn create_dir_all(&self, path: &Path) -> Result<()>;
    fn list(&self, dir: &Path) -> Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;
    fn remove_file(&self, path: &Path) -> Result<()>;
    fn remove_dir_all(&self, path: &Path) -> Result<()>;
    fn sync_dir(&self, dir: &Path) -> Result<()>;
    fn space(&self, path: &Path) -> Result<Space>;
    /// `None` if another process holds the lock.
    fn try_lock(&self, path: &Path) -> Result<Option<Lock>>;

    /// The one that holds `dir`, if it can be synced as a whole.
    fn file_system(&self, _dir: &Path) -> Result<Option<FileSystem>> {
        Ok(None)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let file = self.open(path)?;
        file.read_vec(0, file.len()? as usize)
    }

    /// Replaces a file durably. A crash leaves either the old contents or the new.
    fn replace(&self, path: &Path, contents: &[u8]) -> Result<()> {
        let draft_path = path.with_added_extension("new");
        let draft = self.open_or_create(&draft_path)?;
        draft.hide_from_others();
        draft.set_len(0)?;
        draft.write_at(0, contents)?;
        draft.sync()?;
        self.rename(&draft_path, path)?;
        self.sync_dir(parent(path))
    }

    /// Makes a directory, with any missing parents, that a power cut cannot take away.
    fn create_dir_durably(&self, path: &Path) -> Result<()> {
        if if_present(self.list(parent(path)))?.is_none() && parent(path) != path {
            self.create_dir_durably(parent(path))?;
        }
        self.create_dir_all(path)?;
        self.sync_dir(parent(path))
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads and writes are whole or fail, and carry their position, so threads can share a file.
pub(crate) trait File: Send + Sync {
    fn path(&self) -> &Path;
    fn len(&self) -> Result<u64>;
    fn set_len(&self, len: u64) -> Result<()>;
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()>;
    fn write_vectored_at(&self, position: u64, parts: &mut [IoSlice<'_>]) -> Result<()>;
    /// After a failure the file's contents are unknown, even if a later call succeeds.
    fn sync(&self) -> Result<()>;

    /// Syncs, and makes later reads `from` a position on show what the disk really has. After a failed
    /// sync, even in an earlier process, the page cache can hold bytes that will never be written.
    fn settle(&self, from: u64) -> Result<()>;

    /// A hint to start writing a range out, so that a later `sync` has less to wait for.
    fn start_writeback(&self, _range: Range<u64>) {}

    /// Leaves it to its owner and group, since the catalog holds credentials. Some file systems
    /// have no permissions, so this may do nothing.
    fn hide_from_others(&self) {}

    /// Whether a range, of up to [`CACHED_BYTES_MAX`], is known to be in the page cache. Never blocks.
    fn is_cached(&self, _position: u64, _len: usize) -> bool {
        false
    }

    /// For `sendfile`, if this is a real file.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only `sendfile` needs it"))]
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        self.write_vectored_at(position, &mut [IoSlice::new(bytes)])
    }

    fn read_vec(&self, position: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.read_at(position, &mut bytes)?;
        Ok(bytes)
    }
}

/// Bytes that are still in their file. It stays readable even if the file is removed.
#[derive(Clone)]
pub(crate) struct FileRange {
    pub file: Arc<dyn File>,
    pub position: u64,
    pub len: usize,
    /// Counts the descriptor that this keeps open against a limit.
    pub _permit: Option<Arc<OwnedSemaphorePermit>>,
}

impl FileRange {
    pub fn read(&self) -> Result<Vec<u8>> {
        self.file.read_vec(self.position, self.len)
    }
}

impl fmt::Debug for FileRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes at {} of {}", self.len, self.position, self.file.path().display())
    }
}
