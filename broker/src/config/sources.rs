//! Gathers what the user has said, from flags, the environment and a file, in any order.

use std::path::Path;

use super::key::{Key, unknown};
use super::notices::Notices;
use super::providers::Providers;
use super::slips::{check_apart, check_no_comment};
use super::tables::{Meaning, meaning, setting_key, split_listener};
use super::units::Unit;
use super::values::{Origin, Values};
use super::{ConfigError, Kind, VOLUMES_MAX, saved};
use crate::text::excerpt;

/// The flags of `ottla serve`, which are also the keys at the top of a file.
pub(super) static OPTIONS: &[Key] = &[
    Key::new(&["data-dir"], Kind::Text),
    Key::new(&["listen"], Kind::Text),
    Key::new(&["advertise"], Kind::Text),
    Key::new(&["http"], Kind::Text),
    Key::new(&["volumes"], Kind::Int(1, VOLUMES_MAX as i32)),
    Key::new(&["tier"], Kind::Text),
    Key::new(&["policy-dir"], Kind::Text),
    Key::new(&["log-format"], Kind::OneOf(&["text", "json"])).default("text"),
    Key::new(&["read-only"], Kind::Bool),
];

/// The keys of a file's `[[volume]]`.
pub(super) static VOLUME_KEYS: &[Key] = &[
    Key::new(&["id"], Kind::int_from(0)),
    Key::new(&["path"], Kind::Text),
    Key::new(&["rack"], Kind::Text),
    Key::new(&["capacity"], Kind::long_from(1)).counted_in(Unit::Bytes),
    Key::new(&["listen"], Kind::Text),
    Key::new(&["advertise"], Kind::Text),
];

/// Where Kafka takes -1 for no limit, and what stands for that here. Memory always has one.
const UNLIMITED: &[(&str, &str)] =
    &[("connections.max.idle.ms", "9223372036854775807"), ("queued.max.request.bytes", "256MiB")];

#[derive(Debug, Default)]
pub(crate) struct Sources {
    pub(super) options: Values,
    pub(super) settings: Values,
    pub(super) volumes: Vec<Values>,
    pub(super) notices: Notices,
    pub(super) providers: Providers,
}

impl Sources {
    /// Takes `--NAME VALUE`.
    pub fn flag(&mut self, name: &'static str, value: &str) -> Result<(), ConfigError> {
        self.add_option(name, value, Origin::Flag(name))
    }

    /// Takes `--set KEY=VALUE`.
    pub fn set(&mut self, assignment: &str) -> Result<(), ConfigError> {
        let origin = Origin::Flag("set");
        // What follows the name is not repeated in a message, as it may be a secret.
        let assignment = assignment.trim_start();
        let end = assignment.find(['=', ':', ' ']).unwrap_or(assignment.len());
        let (name, rest) = assignment.split_at(end);
        match rest.trim_start().strip_prefix('=') {
            Some(value) => self.add_setting(name, value, origin),
            None => Err(origin.error(format!("no value; write {}=VALUE", excerpt(name)))),
        }
    }

    /// Takes Java's properties if the file's name says so, and otherwise TOML.
    pub fn file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let bytes = saved::read(path).map_err(|error| {
            let path = path.display();
            ConfigError(format!(
                "cannot read {path}: {error}; give --config a TOML file or a server.properties"
            ))
        })?;
        if bytes.trim_ascii().is_empty() {
            // As a template that has failed leaves it.
            self.notices.warnings.push(format!("{} is empty, and sets nothing", path.display()));
        }
        self.file_contents(path, &bytes)
    }

    pub(super) fn file_contents(&mut self, path: &Path, bytes: &[u8]) -> Result<(), ConfigError> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.contains("properties") && !name.ends_with(".toml") {
            self.properties_contents(path, bytes)
        } else {
            self.toml_contents(path, bytes)
        }
    }

    pub fn logs_json(&self) -> bool {
        self.options.get("log-format").is_some_and(|it| it.value == "json")
    }

    /// Whether the user has said anything about volumes.
    pub fn names_volumes(&self) -> bool {
        self.options.get("volumes").is_some() || !self.volumes.is_empty()
    }

    pub(super) fn add_option(
        &mut self,
        name: &str,
        value: &str,
        origin: Origin,
    ) -> Result<(), ConfigError> {
        let key = find(OPTIONS, name).map_err(|problem| origin.error(problem))?;
        check_apart(value).map_err(|problem| origin.error(problem))?;
        self.options.add(key, name, unquoted(value), origin)
    }

    pub(super) fn add_setting(
        &mut self,
        name: &str,
        value: &str,
        origin: Origin,
    ) -> Result<(), ConfigError> {
        check_apart(value).map_err(|problem| origin.error(problem))?;
        let ((listener, plain), bare) = (split_listener(name), unquoted(value));
        let key = match meaning(name, bare) {
            Meaning::Setting(key) => key,
            Meaning::Foreign(fate) => {
                let name = excerpt(name);
                let refuse = |reason| origin.error(format!("{name} cannot be honoured: {reason}"));
                return self.notices.pass_over((name, bare), fate, &origin).map_err(refuse);
            }
            Meaning::Unknown => setting_key(plain).map_err(|problem| origin.error(problem))?,
        };
        if listener.is_some() && !key.is_per_listener && key.has_effect {
            return Err(
                origin.error(format!("{plain} cannot be set for one listener; set it for all"))
            );
        }
        let value = match UNLIMITED.iter().find(|it| (it.0, "-1") == (name, bare)) {
            Some((_, instead)) => instead,
            None if matches!(key.kind, Kind::Secret) => value,
            None => bare,
        };
        self.settings.add(key, name, value, origin)
    }

    /// Takes a line of a properties file or a `KAFKA_*` variable, which may refer to a provider.
    pub(super) fn add_from_kafka(
        &mut self,
        name: &str,
        value: &str,
        origin: Origin,
    ) -> Result<(), ConfigError> {
        let option = OPTIONS.iter().find(|key| key.names.contains(&name));
        let key = match (option, meaning(name, value)) {
            (Some(key), _) | (None, Meaning::Setting(key)) => key,
            _ => return self.add_setting(name, value, origin),
        };
        let is_secret = matches!(key.kind, Kind::Secret);
        if !is_secret {
            let checked = saved::check_lookalikes(value).and(check_no_comment(value));
            checked.map_err(|problem| origin.error(problem))?;
        }
        let value = self.providers.fill_in(value, is_secret).map_err(|it| origin.error(it))?;
        match option {
            Some(_) => self.add_option(name, &value, origin),
            None => self.add_setting(name, &value, origin),
        }
    }
}

/// A properties file and Docker's `--env-file` keep the quotes that people put around a value.
pub(super) fn unquoted(value: &str) -> &str {
    let value = value.trim();
    let inside =
        |quote| value.strip_prefix(quote)?.strip_suffix(quote).filter(|it| !it.contains(quote));
    inside('"').or(inside('\'')).map_or(value, str::trim)
}

pub(super) fn find(keys: &'static [Key], name: &str) -> Result<&'static Key, String> {
    keys.iter()
        .find(|key| key.names.contains(&name))
        .ok_or_else(|| unknown("key", name, keys.iter().flat_map(|key| key.names).copied()))
}
