//! Tells what a volume's directory holds, keeps other brokers out of it, and marks it as ours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Contents, Member, Standing};
use crate::disk::{Disk, Home, Lock, Position, Stamp, StateFile, StorageError, if_present};
use crate::log::{self, CHECKPOINT_FILE, Volume};
use crate::{group, policy, txn};

pub(super) const LOCK_FILE: &str = "lock";
const IDENTITY_FILE: &str = "volume.json";
/// Of the layout of a volume and of the data directory. The files in them have versions of their own.
pub(super) const VERSION: u32 = 1;
const STATE_FILES: [&str; 5] =
    [catalog::FILE_NAME, CHECKPOINT_FILE, group::FILE_NAME, txn::FILE_NAME, policy::FILE_NAME];

/// Why a directory cannot be used as it is.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{} is locked by another running broker; stop that one, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("{} is empty or missing; mount its disk", .0.display())]
    Empty(PathBuf),
    #[error("{} is missing, and the volume cannot be trusted without it", .0.display())]
    Missing(PathBuf),
    #[error("{} is volume {found}, not volume {wanted}; correct the mounts or the config file", path.display())]
    OtherVolume { path: PathBuf, found: i32, wanted: i32 },
    #[error("{} belongs to another cluster, {cluster_id}; mount the right disk", path.display())]
    Foreign { path: PathBuf, cluster_id: String },
    #[error("the files in {} do not belong together; restore all of them from one copy", .0.display())]
    Mismatched(PathBuf),
    #[error("{} holds a broker's data; restore into another --data-dir, or move that away first", .0.display())]
    Occupied(PathBuf),
    #[error("a restore into {} did not finish; run `ottla restore` again", .0.display())]
    HalfRestored(PathBuf),
    #[error(
        "{} holds Apache Kafka's data, and was left as it is. Give Ottla an empty directory, which \
         needs no formatting; docs/migration.md says how to copy the topics",
        .0.display()
    )]
    OfKafka(PathBuf),
    #[error("{0}")]
    Settings(String),
    #[error("{} does not answer", .0.display())]
    Silent(PathBuf),
    #[error(transparent)]
    Storage(#[from] StorageError),
}

/// Written last when a volume is made, so that it vouches for the other files.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    format: u32,
    pub cluster_id: String,
    volume_id: i32,
}

/// A volume's catalog.
pub(super) struct Copy {
    pub contents: Contents,
    pub stamp: Stamp,
    lost: BTreeMap<i32, Stamp>,
}

/// Makes the directory if need be. Blocks.
pub(super) fn lock(disk: &dyn Disk, dir: &Path) -> Result<Lock, Fault> {
    refuse_kafkas(disk, dir)?;
    disk.create_dir_durably(dir)?;
    disk.try_lock(&dir.join(LOCK_FILE))?.ok_or_else(|| Fault::Locked(dir.to_owned()))
}

/// Beside Kafka's logs, a broker would start empty and look as if it had lost them. Blocks.
pub(super) fn refuse_kafkas(disk: &dyn Disk, dir: &Path) -> Result<(), Fault> {
    let is_kafkas =
        |name: &String| name == "meta.properties" || name == "recovery-point-offset-checkpoint";
    match disk.list(dir).is_ok_and(|names| names.iter().any(is_kafkas)) {
        true => Err(Fault::OfKafka(dir.to_owned())),
        false => Ok(()),
    }
}

/// A small file that starts with its format's version, if it is there. Blocks.
pub(super) fn read_json<T: DeserializeOwned>(
    disk: &dyn Disk,
    path: &Path,
) -> Result<Option<T>, StorageError> {
    #[derive(Deserialize)]
    struct AnyVersion {
        format: u32,
    }
    let Some(json) = if_present(disk.read(path))? else { return Ok(None) };
    let damaged = |cause| StorageError::damaged(path, cause);
    let AnyVersion { format: found } = serde_json::from_slice(&json).map_err(damaged)?;
    if found != VERSION {
        return Err(StorageError::UnknownFormat { path: path.into(), found, known: VERSION });
    }
    serde_json::from_slice(&json).map_err(damaged)
}

/// Blocks.
pub(super) fn write_json(
    disk: &dyn Disk,
    path: &Path,
    value: &impl Serialize,
) -> Result<(), StorageError> {
    let json = serde_json::to_string(value).map_err(|it| StorageError::io("encode", path, it))?;
    disk.replace(path, format!("{json}\n").as_bytes())
}

/// Every function here blocks.
impl Identity {
    pub fn new(cluster_id: &str, volume_id: i32) -> Self {
        Self { format: VERSION, cluster_id: cluster_id.into(), volume_id }
    }

    pub fn read(disk: &dyn Disk, home: &Home) -> Result<Self, Fault> {
        let path = home.dir.join(IDENTITY_FILE);
        let Some(identity) = read_json::<Self>(disk, &path)? else {
            refuse_kafkas(disk, &home.dir)?;
            let has_topics =
                Copy::of(disk, &home.dir).is_ok_and(|it| it.contents.topics().count() > 0);
            let has_data = has_topics || log::has_logs(disk, &home.dir)?;
            return Err(if has_data {
                Fault::Missing(path)
            } else {
                Fault::Empty(home.dir.clone())
            });
        };
        if identity.volume_id != home.id {
            let (path, found) = (home.dir.clone(), identity.volume_id);
            return Err(Fault::OtherVolume { path, found, wanted: home.id });
        }
        Ok(identity)
    }

    pub fn is_in(disk: &dyn Disk, dir: &Path) -> Result<bool, StorageError> {
        Ok(read_json::<Self>(disk, &dir.join(IDENTITY_FILE))?.is_some())
    }

    pub fn check_cluster(&self, home: &Home, cluster_id: &str) -> Result<(), Fault> {
        if self.cluster_id == cluster_id {
            return Ok(());
        }
        Err(Fault::Foreign { path: home.dir.clone(), cluster_id: self.cluster_id.clone() })
    }

    /// The catalog of a volume that still has all of its files.
    pub fn copy(&self, disk: &dyn Disk, home: &Home) -> Result<Copy, Fault> {
        // Before any is opened, so that a later release's files are refused as they are.
        for check in
            [Volume::check_format, group::check_format, txn::check_format, policy::check_format]
        {
            check(disk, &home.dir)?;
        }
        let present = disk.list(&home.dir)?;
        if let Some(name) = STATE_FILES.iter().find(|&name| !present.iter().any(|it| it == name)) {
            return Err(Fault::Missing(home.dir.join(name)));
        }
        let copy = Copy::of(disk, &home.dir)?;
        // The first start writes the identity before its first commit.
        if ![&*self.cluster_id, ""].contains(&&*copy.contents.cluster_id) {
            return Err(Fault::Mismatched(home.dir.clone()));
        }
        Ok(copy)
    }

    pub fn write(&self, disk: &dyn Disk, home: &Home) -> Result<(), StorageError> {
        write_json(disk, &home.dir.join(IDENTITY_FILE), self)
    }

    pub fn remove(disk: &dyn Disk, dir: &Path) -> Result<(), StorageError> {
        if_present(disk.remove_file(&dir.join(IDENTITY_FILE)))?;
        disk.sync_dir(dir)
    }

    /// Deletes a volume's files, its identity first, and leaves any others.
    pub fn remove_all(disk: &dyn Disk, dir: &Path) -> Result<(), StorageError> {
        Self::remove(disk, dir)?;
        for name in STATE_FILES.into_iter().chain(log::DATA_FILES).chain([policy::MODULES_DIR]) {
            let path = dir.join(name);
            let is_dir = disk.list(&path).is_ok();
            if_present(if is_dir { disk.remove_dir_all(&path) } else { disk.remove_file(&path) })?;
        }
        disk.sync_dir(dir)
    }

    /// The mirrored files, which are about to be written over.
    pub fn set_state_aside(disk: &dyn Disk, home: &Home, label: u64) -> Result<(), StorageError> {
        let names = [
            catalog::FILE_NAME,
            group::FILE_NAME,
            txn::FILE_NAME,
            policy::FILE_NAME,
            policy::MODULES_DIR,
        ];
        names
            .iter()
            .try_for_each(|name| log::set_aside(disk, &home.dir, label, &home.dir.join(name)))
    }

    /// Clears the way for a new volume, and deletes nothing.
    pub fn set_all_aside(disk: &dyn Disk, home: &Home, label: u64) -> Result<(), StorageError> {
        let mut names = [IDENTITY_FILE, CHECKPOINT_FILE].into_iter().chain(log::DATA_FILES);
        names.try_for_each(|name| log::set_aside(disk, &home.dir, label, &home.dir.join(name)))?;
        Self::set_state_aside(disk, home, label)
    }
}

impl Copy {
    pub fn of(disk: &dyn Disk, dir: &Path) -> Result<Self, StorageError> {
        let (contents, Position { stamp, lost }) =
            StateFile::read(disk, &dir.join(catalog::FILE_NAME))?;
        Ok(Self { contents, stamp, lost })
    }

    /// How far the member's own catalog is known to have come.
    pub fn owed_by(&self, member: &Member) -> Stamp {
        match (member.standing, self.lost.get(&member.id), self.stamp.index.checked_sub(1)) {
            (Standing::Online, Some(&held), _) => held.max(member.left_at),
            // It can have missed only the write that a crash cut short.
            (Standing::Online, None, Some(index)) => Stamp { index, ..self.stamp },
            _ => member.left_at,
        }
    }

    /// How it stands to the `newest` catalog, which knows that the volume had come to `owed`.
    pub fn judge(&self, newest: &Contents, owed: Stamp) -> Trust {
        let forks_shared = match self.contents.forks.last() {
            Some(last) => newest.forks.iter().position(|fork| fork == last).map(|index| index + 1),
            None => Some(0),
        };
        match forks_shared.map(|shared| newest.forks.get(shared)) {
            None => Trust::Diverged,
            Some(Some(unknown)) if self.stamp > unknown.at => Trust::Diverged,
            _ if self.stamp < owed => Trust::Stale,
            _ => Trust::Sound,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trust {
    /// It has all that it had when it was last seen.
    Sound,
    /// It may have less: it was restored from an older copy, or its catalog cannot be read.
    Stale,
    /// It went on without us, and we without it.
    Diverged,
    /// It has nothing that can be used.
    Blank,
}
