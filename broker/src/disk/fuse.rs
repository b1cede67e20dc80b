//! Makes the first failure to write final.
//!
//! After a failed sync Linux may drop the pages and report success the next time, so nothing
//! that follows could be trusted.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Result, StorageError};

pub(crate) struct Fuse {
    /// The file or volume that it protects.
    path: PathBuf,
    failure: OnceLock<StorageError>,
}

impl Fuse {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), failure: OnceLock::new() }
    }

    pub fn failure(&self) -> Option<&StorageError> {
        self.failure.get()
    }

    /// Does `work` unless earlier work has failed.
    pub fn attempt(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        if let Some(failure) = self.failure() {
            return Err(failure.clone());
        }
        // A bug must not leave a lane dead and its clients waiting.
        let panicked =
            |_| Err(StorageError::io("write", &self.path, std::io::Error::other("a panic")));
        catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked).inspect_err(|error| {
            if self.failure.set(error.clone()).is_ok() {
                let path = self.path.display();
                tracing::error!(%error, "{path} is offline for writing: mend the fault, then restart");
            }
        })
    }
}
