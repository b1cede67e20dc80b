//! Finds every volume at start-up, and reads what each has.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use tokio::time::timeout;

use super::identity::{self, Copy, Fault, Identity};
use super::places;
use super::witness::Testimony;
use crate::catalog::Place;
use crate::config::{Settings, VolumeSettings};
use crate::disk::{self, Disk, Home, Lock, Stamp, StorageError};

pub(super) struct Sighting {
    pub settings: Arc<VolumeSettings>,
    pub place: Place,
    pub home: Home,
    pub lock: Option<Lock>,
    pub role: Role,
    /// How far its catalog is known to have come.
    pub owed: Stamp,
    pub found: Result<(Identity, Copy), Fault>,
}

pub(super) enum Role {
    /// The broker starts from it.
    Founder,
    /// It is taken in once the broker stands, as by `ottla volume online`.
    Latecomer,
    /// The catalog has never heard of it.
    Newcomer,
    Absent(String),
}

impl Sighting {
    pub fn copy(&self) -> Option<&Copy> {
        self.found.as_ref().ok().map(|(_, copy)| copy)
    }

    /// Whether no catalog can be ahead of its own.
    pub fn is_at(&self, stamp: Stamp) -> bool {
        self.copy().is_some_and(|copy| copy.stamp >= stamp)
    }
}

/// Those of the settings, and all that the data directory or any catalog knows of.
pub(super) async fn sight_all(
    settings: &Arc<Settings>,
    disk: &Arc<dyn Disk>,
    testimony: Option<&Testimony>,
) -> Result<BTreeMap<i32, Sighting>, Fault> {
    let mut sightings = BTreeMap::<_, Sighting>::new();
    let mut heard_of = testimony.map(|it| it.volumes.clone()).unwrap_or_default();
    let mut next =
        Vec::from_iter(settings.volumes.iter().map(|it| (it.clone(), places::of(it, settings))));
    loop {
        heard_of
            .retain(|id, _| !sightings.contains_key(id) && next.iter().all(|it| it.0.id != *id));
        for (id, place) in std::mem::take(&mut heard_of) {
            next.push((places::settings(id, &place, settings).map_err(Fault::Settings)?, place));
        }
        if next.is_empty() {
            return Ok(sightings);
        }
        let is_alone = sightings.len() + next.len() == 1;
        for sighting in join_all(next.drain(..).map(|it| sight(settings, disk, it, is_alone))).await
        {
            let sighting = sighting?;
            sightings.insert(sighting.home.id, sighting);
        }
        // Those of another cluster are never looked for.
        let ours =
            |copy: &&Copy| testimony.is_none_or(|it| it.cluster_id == copy.contents.cluster_id);
        let newest =
            sightings.values().filter_map(Sighting::copy).filter(ours).max_by_key(|it| it.stamp);
        let members = newest.into_iter().flat_map(|copy| copy.contents.members.values());
        heard_of.extend(members.map(|member| (member.id, member.place.clone())));
    }
}

async fn sight(
    settings: &Arc<Settings>,
    disk: &Arc<dyn Disk>,
    (volume, place): (VolumeSettings, Place),
    is_alone: bool,
) -> Result<Sighting, Fault> {
    let home = Home::new(volume.id, &volume.path);
    let (disk, seen, is_locked) = (disk.clone(), home.clone(), volume.path == settings.data_dir);
    let looking = disk::run(move || {
        let identity = Identity::read(&*disk, &seen)?;
        let lock = (!is_locked).then(|| identity::lock(&*disk, &seen.dir)).transpose()?;
        identity.copy(&*disk, &seen).map(|copy| (lock, (identity, copy)))
    });
    let outcome = if is_alone {
        looking.await
    } else {
        let silent = |_| Err(Fault::Silent(home.dir.clone()));
        timeout(settings.replication.lag_time_max * 3, looking).await.unwrap_or_else(silent)
    };
    let (lock, found) = match outcome {
        Err(fault @ (Fault::Locked(_) | Fault::Storage(StorageError::UnknownFormat { .. }))) => {
            return Err(fault);
        }
        Err(fault) => (None, Err(fault)),
        Ok((lock, found)) => (lock, Ok(found)),
    };
    let (settings, role, owed) = (volume.into(), Role::Newcomer, Stamp::default());
    Ok(Sighting { settings, place, home, lock, role, owed, found })
}
