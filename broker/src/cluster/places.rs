//! Turns a volume's settings into what the catalog keeps of them, and back.

use std::path::absolute;

use crate::catalog::Place;
use crate::config::{Settings, VolumeSettings, VolumeWishes};

/// A path inside the data directory moves with it.
pub(super) fn of(volume: &VolumeSettings, settings: &Settings) -> Place {
    let [path, data_dir] =
        [&volume.path, &settings.data_dir].map(|it| absolute(it).unwrap_or_else(|_| it.clone()));
    let path =
        path.strip_prefix(data_dir).map_or(path.clone(), |it| std::path::Path::new(".").join(it));
    Place {
        path,
        rack: volume.rack.clone(),
        capacity: volume.capacity,
        listen: None,
        advertise: None,
    }
}

pub(super) fn settings(id: i32, place: &Place, all: &Settings) -> Result<VolumeSettings, String> {
    let Place { path, rack, capacity, listen, advertise } = place.clone();
    let [listen, advertise] = [listen, advertise].map(|it| all.still_listened_for(&it?));
    all.further_volume(
        id,
        &VolumeWishes { path, id: None, rack: Some(rack), capacity, listen, advertise },
    )
}
