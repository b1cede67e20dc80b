//! The directories in which a restore builds a broker: finds them vacant, and hands them over whole.
//!
//! The data directory has a file `restoring` from before the first change until after the last. No
//! broker starts while it is there, and it tells the next attempt which volumes it may clear.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf, absolute};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::identity::{self, Copy, Fault, Identity, VERSION, read_json, write_json};
use super::places;
use super::witness::Testimony;
use crate::catalog::{Catalog, Member, Right, Standing};
use crate::config::{Settings, VolumeSettings};
use crate::disk::{Disk, Home, Lock, Quorum, Stamp, StorageError, if_present};
use crate::log;

const FILE_NAME: &str = "restoring";

#[derive(Serialize, Deserialize)]
struct Unfinished {
    format: u32,
    volumes: Vec<PathBuf>,
}

/// Every method blocks.
pub(crate) struct Ground {
    pub quorum: Arc<Quorum>,
    pub members: Vec<Member>,
    homes: Vec<Home>,
    data_dir: PathBuf,
    _locks: Vec<Lock>,
}

impl Ground {
    /// Locks and clears the data directory and the `volumes`. If any holds something that the bucket
    /// of this cluster cannot give back, nothing is touched.
    pub fn claim(
        disk: &Arc<dyn Disk>,
        settings: &Settings,
        volumes: &[VolumeSettings],
        cluster_id: &str,
    ) -> Result<Self, Fault> {
        let data_dir = &settings.data_dir;
        vacant_dirs(&**disk, data_dir, volumes, cluster_id)?;
        let mut locks = vec![identity::lock(&**disk, data_dir)?];
        // A broker may have come and gone before the lock was ours.
        let dirs = vacant_dirs(&**disk, data_dir, volumes, cluster_id)?;
        for dir in dirs.iter().filter(|&dir| *dir != in_full(data_dir)) {
            locks.push(identity::lock(&**disk, dir)?);
        }
        let unfinished = Unfinished { format: VERSION, volumes: dirs };
        write_json(&**disk, &data_dir.join(FILE_NAME), &unfinished)?;
        unfinished.volumes.iter().try_for_each(|dir| Identity::remove_all(&**disk, dir))?;

        let homes = Vec::from_iter(volumes.iter().map(|it| Home::new(it.id, &it.path)));
        let members = volumes.iter().map(|it| Member {
            id: it.id,
            place: places::of(it, settings),
            standing: Standing::Online,
            left_at: Stamp::default(),
        });
        let voters = homes.iter().map(|it| it.id).collect();
        Ok(Self {
            quorum: Quorum::new(disk.clone(), voters, homes.clone()),
            members: members.collect(),
            homes,
            data_dir: data_dir.clone(),
            _locks: locks,
        })
    }

    /// Once every volume has all of its files.
    pub fn hand_over(self, catalog: &Catalog) -> Result<(), StorageError> {
        let (disk, stamp, catalog) = (&*self.quorum.disk, catalog.status().held, catalog.read());
        for home in &self.homes {
            // A mirror goes on without a minority.
            home.fuse.failure().cloned().map_or(Ok(()), Err)?;
            Identity::new(&catalog.cluster_id, home.id).write(disk, home)?;
        }
        Testimony::of(&catalog, stamp).write(disk, &self.data_dir)?;
        disk.remove_file(&self.data_dir.join(FILE_NAME))?;
        disk.sync_dir(&self.data_dir)
    }
}

/// Blocks.
pub(super) fn check_finished(disk: &dyn Disk, data_dir: &Path) -> Result<(), Fault> {
    match if_present(disk.open(&data_dir.join(FILE_NAME)))? {
        Some(_) => Err(Fault::HalfRestored(data_dir.into())),
        None => Ok(()),
    }
}

/// Those of `volumes`, and any other that a broker in this data directory would find.
fn vacant_dirs(
    disk: &dyn Disk,
    data_dir: &Path,
    volumes: &[VolumeSettings],
    cluster_id: &str,
) -> Result<Vec<PathBuf>, Fault> {
    let unfinished = read_json::<Unfinished>(disk, &data_dir.join(FILE_NAME))?;
    let begun = unfinished.map_or(Vec::new(), |it| it.volumes);
    let witnessed = Testimony::read(disk, data_dir)?.map_or(BTreeMap::new(), |it| it.volumes);
    let inside = if_present(disk.list(data_dir))?.unwrap_or_default();
    let is_volume =
        |name: &&String| name.strip_prefix("volume-").is_some_and(|id| id.parse::<u32>().is_ok());

    let mut dirs = Vec::from_iter(volumes.iter().map(VolumeSettings::absolute_path));
    let others = (witnessed.values().map(|it| data_dir.join(&it.path)))
        .chain(inside.iter().filter(is_volume).map(|name| data_dir.join(name)))
        .chain(begun.iter().cloned());
    for dir in others.map(|it| in_full(&it)) {
        if !dirs.contains(&dir) && if_present(disk.list(&dir))?.is_some() {
            dirs.push(dir);
        }
    }
    for dir in &dirs {
        if !is_vacant(disk, dir, begun.contains(dir), cluster_id)? {
            return Err(Fault::Occupied(dir.clone()));
        }
    }
    Ok(dirs)
}

fn is_vacant(
    disk: &dyn Disk,
    dir: &Path,
    is_begun: bool,
    cluster_id: &str,
) -> Result<bool, StorageError> {
    let (has_identity, has_logs) = (Identity::is_in(disk, dir)?, log::has_logs(disk, dir)?);
    if is_begun && !has_identity {
        return Ok(true);
    }
    let Copy { contents, stamp, .. } = match if_present(Copy::of(disk, dir)) {
        Ok(Some(copy)) => copy,
        Ok(None) => return Ok(!has_identity && !has_logs),
        Err(StorageError::Damaged { .. }) => return Ok(false),
        Err(error) => return Err(error),
    };
    // As a first start leaves it that learned only later whose the tier is.
    let is_unused = contents.topics().next().is_none() && contents.store.is_none() && !has_logs;
    // Each start begins a term, and the first was the restore's.
    let is_unserved = is_begun && stamp.term <= 1;
    let is_drill = contents.tenancy.right == Right::Drill;
    Ok(is_unused || is_unserved || is_drill && contents.cluster_id == cluster_id)
}

fn in_full(path: &Path) -> PathBuf {
    absolute(path).unwrap_or_else(|_| path.into())
}
