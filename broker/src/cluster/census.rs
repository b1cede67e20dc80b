//! What a data directory's volumes say of themselves, read without a lock and without a change.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::identity::{self, Copy, Fault, Identity, Trust};
use super::witness::{self, Testimony};
use crate::catalog::Contents;
use crate::disk::{Disk, Home, StorageError};

pub(crate) struct Census {
    /// The newest, or an empty one if none can be read.
    pub catalog: Contents,
    pub volumes: BTreeMap<i32, Counted>,
    pub is_running: bool,
    /// What is wrong with the data directory's own record of its volumes.
    pub witness_fault: Option<StorageError>,
}

pub(crate) struct Counted {
    pub dir: PathBuf,
    pub fault: Option<Fault>,
    /// It is an older copy of itself, or has gone on alone.
    pub is_astray: bool,
}

impl Census {
    /// It finds no volume in what is no data directory. Blocks.
    pub fn take(disk: &dyn Disk, data_dir: &Path) -> Result<Self, Fault> {
        super::ground::check_finished(disk, data_dir)?;
        let numbered =
            |name: String| Some((name.strip_prefix("volume-")?.parse().ok()?, name.into()));
        let mut heard_of = BTreeMap::<i32, PathBuf>::from_iter(
            disk.list(data_dir)?.into_iter().filter_map(numbered),
        );
        let is_running = disk.try_lock(&data_dir.join(identity::LOCK_FILE))?.is_none();
        let testimony = identity::read_json::<Testimony>(disk, &data_dir.join(witness::FILE_NAME));
        let witness_fault = testimony.as_ref().err().cloned();
        let testimony = testimony.ok().flatten();
        let places = testimony.iter().flat_map(|it| &it.volumes);
        heard_of.extend(places.map(|(&id, place)| (id, place.path.clone())));

        let read = |home: &Home| {
            let identity = Identity::read(disk, home)?;
            testimony.iter().try_for_each(|it| identity.check_cluster(home, &it.cluster_id))?;
            identity.copy(disk, home)
        };
        let mut found = BTreeMap::new();
        while let Some((id, path)) = heard_of.pop_first() {
            let home = Home::new(id, &data_dir.join(path).components().collect::<PathBuf>());
            let copy = read(&home);
            let members = copy.iter().flat_map(|it| it.contents.members.values());
            for member in members.filter(|it| it.id != id && !found.contains_key(&it.id)) {
                heard_of.entry(member.id).or_insert_with(|| member.place.path.clone());
            }
            found.insert(id, (home.dir, copy));
        }

        let copies = found.iter().filter_map(|(&id, (_, copy))| Some((id, copy.as_ref().ok()?)));
        let newest = copies.clone().max_by_key(|it| it.1.stamp);
        let is_astray = |&(id, copy): &(i32, &Copy)| {
            let owed =
                |(_, newest): (_, &Copy)| Some(newest.owed_by(newest.contents.members.get(&id)?));
            let trust = newest
                .zip(newest.and_then(owed))
                .map(|(it, owed)| copy.judge(&it.1.contents, owed));
            // A broker that runs has judged its volumes, and commits between two reads.
            !is_running && trust.is_some_and(|it| it != Trust::Sound)
        };
        let astray = Vec::from_iter(copies.filter(is_astray).map(|it| it.0));
        let newest = newest.map(|it| it.0);
        let (mut catalog, mut volumes) = (Contents::default(), BTreeMap::new());
        for (id, (dir, copy)) in found {
            let fault = copy.map(|it| (Some(id) == newest).then(|| catalog = it.contents)).err();
            volumes.insert(id, Counted { dir, fault, is_astray: astray.contains(&id) });
        }
        volumes.retain(|id, _| catalog.members.is_empty() || catalog.members.contains_key(id));
        Ok(Self { catalog, volumes, is_running, witness_fault })
    }
}
