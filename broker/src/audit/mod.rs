//! Looks at what a broker has stored, and changes nothing. The broker may be running.
//!
//! [`inspect`] shows what one file or object holds. [`verify`] checks a whole data directory and
//! its tier. Both read with the code that the broker itself uses.

pub(crate) mod inspect;
pub(crate) mod verify;

use std::io;
use std::path::{Path, PathBuf};

use crate::cluster::{Census, Fault};
use crate::disk::{Disk, StorageError};
use crate::tier::TierError;

/// What keeps an audit from going on. Damage does not.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AuditError {
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error(transparent)]
    DataDir(#[from] Fault),
    #[error("cannot read the tier: {0}")]
    Tier(#[from] TierError),
    #[error("{} is no data directory: it has neither cluster.json nor a volume", .0.display())]
    NoDataDir(PathBuf),
    #[error("{0}")]
    Unsuitable(String),
    #[error("cannot print: {0}")]
    Output(#[from] io::Error),
}

type Result<T = (), E = AuditError> = std::result::Result<T, E>;

/// Blocks.
fn census(disk: &dyn Disk, data_dir: &Path) -> Result<Census> {
    let census = Some(Census::take(disk, data_dir)?).filter(|it| !it.volumes.is_empty());
    census.ok_or_else(|| AuditError::NoDataDir(data_dir.into()))
}
