//! Checks the settings against what their directories hold. It only reads, and all of it blocks.

use std::collections::BTreeSet;

use super::ground;
use super::identity::{self, Fault, Identity};
use super::witness::Testimony;
use crate::config::Settings;
use crate::disk::Disk;

/// For `ottla config`, and so without a lock. Gives how many volumes a start would have.
pub(crate) fn preflight(disk: &dyn Disk, settings: &Settings) -> Result<usize, Fault> {
    let mut dirs =
        [&settings.data_dir].into_iter().chain(settings.volumes.iter().map(|it| &it.path));
    dirs.try_for_each(|dir| identity::refuse_kafkas(disk, dir))?;
    let known = read_data_dir(disk, settings)?.into_iter().flat_map(|it| it.volumes.into_keys());
    Ok(BTreeSet::from_iter(known.chain(settings.volumes.iter().map(|it| it.id))).len())
}

pub(super) fn read_data_dir(
    disk: &dyn Disk,
    settings: &Settings,
) -> Result<Option<Testimony>, Fault> {
    let dir = &settings.data_dir;
    ground::check_finished(disk, dir)?;
    let testimony = Testimony::read(disk, dir)?;
    match &testimony {
        Some(Testimony { volumes, .. }) => {
            let volumes = Vec::from_iter(volumes.iter().map(|(&id, place)| (id, &*place.path)));
            settings.check_node_id(&volumes).map_err(|error| Fault::Settings(error.to_string()))?;
        }
        // As when `log.dirs` has been put in another order. A new cluster would be founded in it.
        None if settings.volumes.iter().all(|it| it.path != *dir)
            && Identity::is_in(disk, dir)? =>
        {
            return Err(Fault::Settings(format!(
                "{} is a volume, not a data directory; name the directory that has cluster.json, \
                 and put it first in log.dirs",
                dir.display()
            )));
        }
        None => {}
    }
    Ok(testimony)
}
