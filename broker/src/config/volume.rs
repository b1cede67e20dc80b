//! Each volume's id, place and address: as given, or following from the first volume's.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::settings::{loopback, path, read};
use super::values::{Given, Origin, Values};
use super::{Advertised, ConfigError, HostPort, Settings};

pub(crate) const VOLUMES_MAX: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VolumeSettings {
    pub id: i32,
    pub path: PathBuf,
    pub rack: String,
    pub capacity: Option<u64>,
    pub listen: HostPort,
    pub advertise: Option<Advertised>,
}

/// A volume that the settings do not name, as an operator describes it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct VolumeWishes {
    pub path: PathBuf,
    pub id: Option<i32>,
    pub rack: Option<String>,
    pub capacity: Option<u64>,
    pub listen: Option<String>,
    pub advertise: Option<String>,
}

impl VolumeSettings {
    /// From the options and the file's `[[volume]]` tables. `--volumes` makes up the number.
    pub(super) fn all(
        options: &Values,
        tables: &[Values],
        data_dir: &Path,
    ) -> Result<Vec<Self>, ConfigError> {
        let count = options.get("volumes").map(|it| (it, it.value.parse().unwrap_or(1)));
        if let Some((given, count)) = count.filter(|&(_, count)| count < tables.len()) {
            let listed = tables.len();
            return Err(given.origin.error(format!(
                "it is {count}, but the config file lists {listed} volumes; leave it out"
            )));
        }
        let count = count.map_or(1, |(_, count)| count).max(tables.len());
        if count > VOLUMES_MAX {
            return Err(ConfigError(format!("there can be {VOLUMES_MAX} volumes, not {count}")));
        }

        let mut volumes: Vec<Self> = Vec::new();
        for index in 0..count {
            let own = |name| tables.get(index)?.get(name);
            let id = own("id").and_then(|id| id.value.parse().ok());
            let mut volume = match volumes.as_slice() {
                [] => Self::first(id.unwrap_or(1), options, own, data_dir)?,
                [first, ..] => {
                    let id = id.unwrap_or(Self::next_id(volumes.iter().map(|it| it.id)));
                    let (listen, advertise) = (own("listen"), own("advertise"));
                    let addresses = (read(listen, str::parse)?, read(advertise, str::parse)?);
                    first.follower(id, index as i64, addresses, data_dir).map_err(ConfigError)?
                }
            };
            volume.path = read(own("path"), path)?.unwrap_or(volume.path);
            volume.rack = read(own("rack"), rack)?.unwrap_or(volume.rack);
            volume.capacity = own("capacity").and_then(|capacity| capacity.value.parse().ok());
            volumes
                .iter()
                .try_for_each(|other| volume.check_apart_from(other))
                .map_err(ConfigError)?;
            volumes.push(volume);
        }
        Ok(volumes)
    }

    /// The path as it was given, if there is no working directory to go by.
    pub fn absolute_path(&self) -> PathBuf {
        std::path::absolute(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    pub fn next_id(ids: impl Iterator<Item = i32>) -> i32 {
        ids.max().map_or(1, |id| id.saturating_add(1))
    }

    pub fn check_apart_from(&self, other: &Self) -> Result<(), String> {
        let shared = if self.id == other.id {
            return Err(format!("two volumes have the id {}; give each its own", self.id));
        } else if self.absolute_path() == other.absolute_path() {
            format!("the path {}", self.path.display())
        } else if self.listen == other.listen && self.listen.port != 0 {
            format!("the address {}", self.listen)
        } else {
            return Ok(());
        };
        Err(format!("volumes {} and {} both have {shared}; give each its own", other.id, self.id))
    }

    fn first<'a>(
        id: i32,
        options: &'a Values,
        own: impl Fn(&'static str) -> Option<&'a Given>,
        data_dir: &Path,
    ) -> Result<Self, ConfigError> {
        // A volume's own address beats the top of the file, but not a flag or a variable.
        let address = |name| match options.get(name) {
            Some(Given { origin: Origin::File { .. }, .. }) | None => {
                own(name).or(options.get(name))
            }
            stronger => stronger,
        };
        let listen = read(address("listen"), str::parse)?.unwrap_or_else(|| loopback(9092));
        Ok(Self::plain(id, listen, read(address("advertise"), str::parse)?, data_dir))
    }

    /// Unless it has addresses of its own, its ports are `step` above this volume's.
    fn follower(
        &self,
        id: i32,
        step: i64,
        (listen, advertise): (Option<HostPort>, Option<Advertised>),
        data_dir: &Path,
    ) -> Result<Self, String> {
        let step_from = |port: u16| match u16::try_from(i64::from(port) + step) {
            _ if port == 0 => Ok(0),
            Ok(port @ 1..) => Ok(port),
            _ => Err(format!("no port follows for volume {id}; give it an address to listen on")),
        };
        let advertise = match (advertise, &self.advertise) {
            (None, Some(Advertised { host, port })) => {
                let port = port.filter(|_| listen.is_none()).map(step_from).transpose()?;
                Some(Advertised { host: host.clone(), port })
            }
            (own, _) => own,
        };
        let listen = match listen {
            Some(own) => own,
            None => HostPort { host: self.listen.host.clone(), port: step_from(self.listen.port)? },
        };
        Ok(Self::plain(id, listen, advertise, data_dir))
    }

    fn plain(id: i32, listen: HostPort, advertise: Option<Advertised>, data_dir: &Path) -> Self {
        let name = format!("volume-{id}");
        Self { id, path: data_dir.join(&name), rack: name, capacity: None, listen, advertise }
    }
}

impl Settings {
    /// Its port goes by its id, so that it stays the same whichever other volumes come and go.
    pub fn further_volume(&self, id: i32, wishes: &VolumeWishes) -> Result<VolumeSettings, String> {
        if id < 0 || wishes.capacity == Some(0) {
            return Err("a volume's id cannot be negative, nor its capacity 0".into());
        }
        let first = &self.volumes[0];
        let listen = wishes.listen.as_deref().map(str::parse).transpose()?;
        let advertise = wishes.advertise.as_deref().map(str::parse).transpose()?;
        let step = i64::from(id) - i64::from(first.id);
        let plain = first.follower(id, step, (listen, advertise), &self.data_dir)?;
        Ok(VolumeSettings {
            path: self.data_dir.join(path(&wishes.path.to_string_lossy())?),
            rack: wishes.rack.as_deref().map(rack).transpose()?.unwrap_or(plain.rack),
            capacity: wishes.capacity,
            ..plain
        })
    }
}

fn rack(text: &str) -> Result<String, String> {
    match text.len() {
        1..=255 => Ok(text.to_owned()),
        _ => Err("a rack's name must have from 1 to 255 bytes".to_owned()),
    }
}
