//! What Kafka's settings say about one node, in terms of the data directory and the first volume.

use std::path::{Path, PathBuf};

use super::Kind::{self, Text};
use super::key::Key;
use super::settings::{path, read};
use super::sources::{OPTIONS, VOLUME_KEYS, find};
use super::values::{Given, Origin, Values};
use super::{ConfigError, Settings, Sources};
use crate::text::excerpt;

pub(super) const CLUSTER_ID: &str = "cluster.id";

pub(super) static NODE_KEYS: &[Key] = &[
    Key::new(&["log.dirs", "log.dir"], Text).doc(
        "The data directory. Any further directories become volumes, if `volumes` counts them all.",
    ),
    Key::new(&["node.id", "broker.id"], Kind::int_from(-1))
        .doc("The first volume's id; -1 for the default. It cannot change after the first start."),
    Key::new(&["broker.rack"], Text).doc("The first volume's rack."),
    Key::new(&[CLUSTER_ID], Text)
        .doc("The id that a new data directory takes. One that has an id keeps it."),
];

/// Whether its value would be wrong for another volume, or on another machine.
pub(super) fn is_node_key(key: &Key) -> bool {
    NODE_KEYS.iter().any(|it| it.names == key.names)
}

impl Sources {
    /// Gives the data directory.
    pub fn place_node(&mut self) -> Result<PathBuf, ConfigError> {
        let given = |name| self.settings.setting(name).cloned();
        let (dirs, id, rack) = (given("log.dirs"), given("node.id"), given("broker.rack"));
        if let Some(dirs) = dirs {
            self.place_dirs(&dirs)?;
        }
        for (name, given) in [("id", id.filter(|it| it.value != "-1")), ("rack", rack)] {
            if let Some(given) = given.filter(|it| !it.value.is_empty()) {
                self.volumes.resize_with(self.volumes.len().max(1), Values::default);
                say_again(&mut self.volumes[0], VOLUME_KEYS, name, &given.value, &given)?;
            }
        }
        Ok(read(self.options.get("data-dir"), path)?.unwrap_or_else(|| "ottla-data".into()))
    }

    fn place_dirs(&mut self, given: &Given) -> Result<(), ConfigError> {
        let (Given { name, origin, .. }, mut dirs) = (given, Kind::items(&given.value));
        let first = dirs.next().unwrap_or_default();
        say_again(&mut self.options, OPTIONS, "data-dir", first, given)?;
        let data_dir = self.options.get("data-dir").expect("just added");
        if Path::new(&data_dir.value) != Path::new(first) {
            let winner = &data_dir.origin;
            let warning =
                format!("{origin}: {name} does not count, since {winner} gives the data directory");
            self.notices.warnings.push(warning);
            return Ok(());
        }
        self.check_meant_for_data(given, first)?;
        if ["/tmp", "/var/tmp"].iter().any(|it| Path::new(first).starts_with(it)) {
            // As in the file that comes with Kafka.
            self.notices.warnings.push(format!(
                "{origin}: {name} is a temporary place, which a reboot may empty, and systemd's \
                 PrivateTmp at every stop; for data that must last, name another"
            ));
        }
        let further = Vec::from_iter(dirs);
        if further.is_empty() {
            return Ok(());
        }
        // Clients see a volume as a broker with a port of its own, which must come as no surprise.
        let count = further.len() + 1;
        let volumes = self.options.get("volumes").and_then(|it| it.value.parse().ok());
        if volumes != Some(count) || !self.volumes.is_empty() {
            return Err(origin.error(format!(
                "{name} lists {count} directories. Each would be a volume, which clients see as a \
                 broker with a port of its own; to have that, add --volumes {count} and no \
                 [[volume]] tables, or else list one directory"
            )));
        }
        self.volumes.resize_with(count, Values::default);
        let mut further = self.volumes[1..].iter_mut().zip(further);
        further.try_for_each(|(volume, dir)| say_again(volume, VOLUME_KEYS, "path", dir, given))
    }

    /// `KAFKA_LOG_DIR` often names the place of text logs, and in Kafka any `log.dirs` beats it.
    fn check_meant_for_data(&self, given: &Given, dir: &str) -> Result<(), ConfigError> {
        if given.name != "log.dir" || !matches!(given.origin, Origin::Variable(_)) {
            return Ok(());
        }
        let mut others = self.options.ranked(&["data-dir"]);
        others.extend(self.settings.get("log.dirs"));
        match others.into_iter().find(|it| Path::new(&it.value) != Path::new(dir)) {
            Some(Given { name, origin, .. }) => Err(given.origin.error(format!(
                "it would move the data away from {name} ({origin}); unset it if it is meant for \
                 text logs, or else call it KAFKA_LOG_DIRS"
            ))),
            None => Ok(()),
        }
    }
}

/// Gives `value` under Ottla's `name`, from where Kafka's was `given`. One source may not say two things.
fn say_again(
    values: &mut Values,
    keys: &'static [Key],
    name: &str,
    value: &str,
    given: &Given,
) -> Result<(), ConfigError> {
    if let Some(Given { value: other, origin, .. }) = values.get(name)
        && origin.strength() == given.origin.strength()
        && Path::new(other) != Path::new(value)
    {
        return Err(given.origin.error(format!(
            "{} is {:?}, but {origin} gives {name} as {:?}; keep one",
            given.name,
            excerpt(value),
            excerpt(other)
        )));
    }
    values.add(find(keys, name).expect("a name from the table"), name, value, given.origin.clone())
}

/// It names a folder in the tier.
pub(super) fn check_cluster_id(id: &str) -> Result<String, String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    let problem = "a cluster id must be up to 64 letters, digits, '-' and '_'";
    let is_valid = (1..=64).contains(&id.len()) && id.bytes().all(is_plain);
    is_valid.then(|| id.to_owned()).ok_or_else(|| problem.to_owned())
}

impl Settings {
    /// Checks the first volume's id against the `volumes` that the data directory has had, by id
    /// and path. Under another id it would be added as a new one, and take the old one's port.
    pub fn check_node_id(&self, volumes: &[(i32, &Path)]) -> Result<(), ConfigError> {
        let (wanted, dir) = (self.volumes[0].id, self.data_dir.display());
        let Some(&(id, path)) = volumes.first() else { return Ok(()) };
        if volumes.iter().any(|it| it.0 == wanted) {
            return Ok(());
        }
        let problem = format!("{dir} belongs to broker {id}, not {wanted}; set node.id={id}");
        let is_plain = volumes.len() == 1 && path == Path::new(&format!("./volume-{id}"));
        match self.given.setting("node.id") {
            Some(given) => Err(given.origin.error(problem)),
            None if is_plain && self.volumes.iter().all(|it| it.id != id) => {
                Err(ConfigError(problem))
            }
            None => Ok(()),
        }
    }
}
