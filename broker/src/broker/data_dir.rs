//! Guards the directories: one broker at a time, and only on volumes that are whole and its own.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Settings, VolumeSettings};
use crate::disk::{Disk, Lock, StorageError, if_present};

use super::StartError;

const LOCK_FILE: &str = "lock";
pub(super) const IDENTITY_FILE: &str = "volume.json";
/// Of the volume's layout. The files in it have versions of their own.
const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{} is locked by another running broker; stop that one, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("{} is missing, and the volume cannot be trusted without it; restore the whole data directory from a copy", .0.display())]
    Missing(PathBuf),
    #[error("{} is volume {found}, not volume {wanted}; correct the id or the path in the config file", path.display())]
    OtherVolume { path: PathBuf, found: i32, wanted: i32 },
    #[error("the files in {} do not belong together; restore all of them from one copy", .0.display())]
    Mismatched(PathBuf),
    #[error("topic {topic} has a replica on volume {volume}, which is not configured; add it")]
    AbsentVolume { topic: String, volume: i32 },
}

/// Written last when a volume is made, so that it vouches for the other files.
#[derive(Serialize, Deserialize)]
pub(super) struct Identity {
    format: u32,
    pub cluster_id: String,
    volume_id: i32,
}

/// Makes the directories if need be.
pub(super) fn lock(disk: &dyn Disk, settings: &Settings) -> Result<Vec<Lock>, StartError> {
    let volumes = settings.volumes.iter().map(|it| &it.path).filter(|&it| *it != settings.data_dir);
    let lock = |dir: &PathBuf| {
        disk.create_dir_durably(dir)?;
        Ok(disk.try_lock(&dir.join(LOCK_FILE))?.ok_or_else(|| Refusal::Locked(dir.clone()))?)
    };
    std::iter::once(&settings.data_dir).chain(volumes).map(lock).collect()
}

impl Identity {
    /// `None` for a new volume. One that has been used must still have all of its `files`.
    pub fn read(
        disk: &dyn Disk,
        volume: &VolumeSettings,
        files: &[&str],
    ) -> Result<Option<Self>, StartError> {
        #[derive(Deserialize)]
        struct AnyVersion {
            format: u32,
        }
        let path = volume.path.join(IDENTITY_FILE);
        let Some(json) = if_present(disk.read(&path))? else { return Ok(None) };
        let damaged = |cause| StorageError::damaged(&path, cause);
        let AnyVersion { format: found } = serde_json::from_slice(&json).map_err(damaged)?;
        if found != VERSION {
            return Err(StorageError::UnknownFormat { path, found, known: VERSION }.into());
        }
        let identity: Self = serde_json::from_slice(&json).map_err(damaged)?;
        if identity.volume_id != volume.id {
            let (path, found) = (volume.path.clone(), identity.volume_id);
            return Err(Refusal::OtherVolume { path, found, wanted: volume.id }.into());
        }
        let present = disk.list(&volume.path)?;
        match files.iter().find(|&&name| !present.iter().any(|it| it == name)) {
            Some(name) => Err(Refusal::Missing(volume.path.join(name)).into()),
            None => Ok(Some(identity)),
        }
    }

    pub fn write(
        disk: &dyn Disk,
        volume: &VolumeSettings,
        cluster_id: &str,
    ) -> Result<(), StorageError> {
        let identity =
            Self { format: VERSION, cluster_id: cluster_id.into(), volume_id: volume.id };
        let path = volume.path.join(IDENTITY_FILE);
        let json = serde_json::to_string(&identity)
            .map_err(|cause| StorageError::io("encode", &path, cause))?;
        disk.replace(&path, format!("{json}\n").as_bytes())
    }
}
