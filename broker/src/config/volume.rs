//! Each volume's id, place and addresses: as given, or following from the first volume's.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::address::{Address, named};
use super::settings::{path, read};
use super::values::{Given, Origin, Values};
use super::{Advertised, ConfigError, HostPort, Kind, Settings};

pub(crate) const VOLUMES_MAX: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct VolumeSettings {
    pub id: i32,
    pub path: PathBuf,
    pub rack: String,
    pub capacity: Option<u64>,
    /// One for each listener, in their order.
    pub addresses: Vec<Address>,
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
        first_addresses: &[Address],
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
            let id = id.unwrap_or(Self::next_id(volumes.iter().map(|it| it.id)));
            let mut addresses = match volumes.first() {
                None => first_addresses.to_vec(),
                Some(first) => first.addresses.clone(),
            };
            let listen =
                read(own("listen"), |it| own_addresses(it, &addresses, HostPort::of_listener))?;
            let advertise = read(own("advertise"), |it| {
                own_addresses(it, &addresses, Advertised::of_listener)
            })?;
            let (mut listen, mut advertise) =
                (listen.unwrap_or_default(), advertise.unwrap_or_default());
            if index == 0 {
                // Its own addresses beat the top of the file, but not a flag or a variable.
                let stands = |name| {
                    matches!(
                        options.get(name),
                        None | Some(Given { origin: Origin::File { .. } | Origin::Embedding, .. })
                    )
                };
                listen.retain(|&(listener, _)| listener > 0 || stands("listen"));
                advertise.retain(|&(listener, _)| listener > 0 || stands("advertise"));
                listen.into_iter().for_each(|(listener, own)| addresses[listener].listen = own);
                advertise
                    .into_iter()
                    .for_each(|(listener, own)| addresses[listener].advertise = Some(own));
            } else {
                addresses = following(&addresses, id, index as i64, (listen, advertise))
                    .map_err(ConfigError)?;
            }
            let mut volume = Self::plain(id, addresses, data_dir).map_err(ConfigError)?;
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
        } else if let Some((own, others)) = overlap(&self.addresses, &other.addresses) {
            if own.listener != others.listener {
                return Err(format!(
                    "listener {} of volume {} and listener {} of volume {} both have port {}, since \
                     further volumes take the following ports; leave room between the listeners, \
                     as with 9092 and 19092",
                    others.listener, other.id, own.listener, self.id, own.listen.port
                ));
            }
            format!("the address {}", own.listen)
        } else {
            return Ok(());
        };
        Err(format!("volumes {} and {} both have {shared}; give each its own", other.id, self.id))
    }

    fn plain(id: i32, addresses: Vec<Address>, data_dir: &Path) -> Result<Self, String> {
        let mut splits = (1..addresses.len()).map(|index| addresses.split_at(index));
        if let Some((one, other)) = splits.find_map(|(before, rest)| overlap(before, rest)) {
            return Err(format!(
                "listeners {} and {} of volume {id} both have port {}; give each its own",
                one.listener, other.listener, one.listen.port
            ));
        }
        let name = format!("volume-{id}");
        Ok(Self { id, path: data_dir.join(&name), rack: name, capacity: None, addresses })
    }
}

impl Settings {
    /// Its port goes by its id, so that it stays the same whichever other volumes come and go.
    pub fn further_volume(&self, id: i32, wishes: &VolumeWishes) -> Result<VolumeSettings, String> {
        if id < 0 || wishes.capacity == Some(0) {
            return Err("a volume's id cannot be negative, nor its capacity 0".into());
        }
        let first = &self.volumes[0];
        let listen = wishes
            .listen
            .as_deref()
            .map(|it| own_addresses(it, &first.addresses, HostPort::of_listener));
        let advertise = wishes
            .advertise
            .as_deref()
            .map(|it| own_addresses(it, &first.addresses, Advertised::of_listener));
        let own =
            (listen.transpose()?.unwrap_or_default(), advertise.transpose()?.unwrap_or_default());
        let step = i64::from(id) - i64::from(first.id);
        let plain =
            VolumeSettings::plain(id, following(&first.addresses, id, step, own)?, &self.data_dir)?;
        Ok(VolumeSettings {
            path: self.data_dir.join(path(&wishes.path.to_string_lossy())?),
            rack: wishes.rack.as_deref().map(rack).transpose()?.unwrap_or(plain.rack),
            capacity: wishes.capacity,
            ..plain
        })
    }

    /// A volume's stored addresses, without those of listeners that have been dropped since.
    pub fn still_listened_for(&self, addresses: &str) -> Option<String> {
        let is_listener =
            |name: &str| self.listeners.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        let is_kept =
            |item: &&str| item.split_once("://").is_none_or(|(name, _)| is_listener(name));
        Some(Vec::from_iter(Kind::items(addresses).filter(is_kept)).join(","))
            .filter(|it| !it.is_empty())
    }
}

/// Addresses that a volume has of its own, each with the index of its listener.
type Own<T> = Vec<(usize, T)>;

/// A bare address is for the first listener. Others are written as in `listeners`.
fn own_addresses<T: FromStr<Err = String>>(
    text: &str,
    all: &[Address],
    of_listener: fn(&str) -> Result<T, String>,
) -> Result<Own<T>, String> {
    if !text.contains("://") {
        return Ok(vec![(0, text.parse()?)]);
    }
    let indexed = |(name, own): (String, T)| Ok((Address::position(all, &name)?, own));
    named(text, of_listener)?.into_iter().map(indexed).collect()
}

/// Where volume `id` has no address of its own, its port is `step` above that in `first`.
fn following(
    first: &[Address],
    id: i32,
    step: i64,
    (listen, advertise): (Own<HostPort>, Own<Advertised>),
) -> Result<Vec<Address>, String> {
    let step_from = |port: u16| match u16::try_from(i64::from(port) + step) {
        _ if port == 0 => Ok(0),
        Ok(port @ 1..) => Ok(port),
        _ => Err(format!("no port follows for volume {id}; give it an address to listen on")),
    };
    let follower = |(index, first): (usize, &Address)| {
        let listen = listen.iter().find(|it| it.0 == index).map(|it| it.1.clone());
        let advertise = advertise.iter().find(|it| it.0 == index).map(|it| it.1.clone());
        let advertise = match (advertise, &first.advertise) {
            (None, Some(Advertised { host, port })) => {
                let port = port.filter(|_| listen.is_none()).map(step_from).transpose()?;
                Some(Advertised { host: host.clone(), port })
            }
            (own, _) => own,
        };
        let listen = match listen {
            Some(own) => own,
            None => HostPort { port: step_from(first.listen.port)?, ..first.listen.clone() },
        };
        Ok(Address { listener: first.listener.clone(), listen, advertise })
    };
    first.iter().enumerate().map(follower).collect()
}

fn overlap<'a>(some: &'a [Address], others: &'a [Address]) -> Option<(&'a Address, &'a Address)> {
    let mut pairs = some.iter().flat_map(|one| others.iter().map(move |other| (one, other)));
    pairs.find(|(one, other)| one.listen.overlaps(&other.listen))
}

fn rack(text: &str) -> Result<String, String> {
    match text.len() {
        1..=255 => Ok(text.to_owned()),
        _ => Err("a rack's name must have from 1 to 255 bytes".to_owned()),
    }
}
