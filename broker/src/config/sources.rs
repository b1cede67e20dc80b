//! Gathers what the user has said, from flags, the environment and a file, in any order.

use std::ffi::OsString;

use super::key::{Key, excerpt, unknown};
use super::tables::{all_settings, setting_key, split_listener};
use super::values::{Origin, Values};
use super::{ConfigError, Kind, VOLUMES_MAX};

/// The flags of `ottla serve`, which are also the keys at the top of a file.
pub(super) static OPTIONS: &[Key] = &[
    Key::new(&["data-dir"], Kind::Text),
    Key::new(&["listen"], Kind::Text),
    Key::new(&["advertise"], Kind::Text),
    Key::new(&["http"], Kind::Text),
    Key::new(&["volumes"], Kind::Int(1, VOLUMES_MAX as i32)),
    Key::new(&["tier"], Kind::Text),
    Key::new(&["policy-dir"], Kind::Text),
    Key::new(&["read-only"], Kind::Bool),
];

/// The keys of a file's `[[volume]]`.
pub(super) static VOLUME_KEYS: &[Key] = &[
    Key::new(&["id"], Kind::int_from(0)),
    Key::new(&["path"], Kind::Text),
    Key::new(&["rack"], Kind::Text),
    Key::new(&["capacity"], Kind::long_from(1)),
    Key::new(&["listen"], Kind::Text),
    Key::new(&["advertise"], Kind::Text),
];

#[derive(Debug, Default)]
pub(crate) struct Sources {
    pub(super) options: Values,
    pub(super) settings: Values,
    pub(super) volumes: Vec<Values>,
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

    /// Takes the `OTTLA_*` and `AWS_*` variables that `lookup` finds. An empty one is unset.
    pub fn environment(
        &mut self,
        lookup: impl Fn(&str) -> Option<OsString>,
    ) -> Result<(), ConfigError> {
        let read = |variable: &str| {
            let origin = Origin::Variable(variable.to_owned());
            match lookup(variable).unwrap_or_default().into_string() {
                Ok(value) => Ok((!value.trim().is_empty()).then_some((value, origin))),
                Err(_) => Err(origin.error("the value must be UTF-8 text")),
            }
        };
        for name in OPTIONS.iter().flat_map(|key| key.names) {
            if let Some((value, origin)) = read(&variable_for(name))? {
                self.add_option(name, &value, origin)?;
            }
        }
        for key in all_settings() {
            for variable in key.variables.iter().rev() {
                if let Some((value, origin)) = read(variable)? {
                    self.add_setting(key.names[0], &value, origin)?;
                }
            }
        }
        Ok(())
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
        self.options.add(key, name, value, origin)
    }

    pub(super) fn add_setting(
        &mut self,
        name: &str,
        value: &str,
        origin: Origin,
    ) -> Result<(), ConfigError> {
        let (listener, plain) = split_listener(name);
        let key = setting_key(plain).map_err(|problem| origin.error(problem))?;
        if listener.is_some() && !key.is_per_listener {
            return Err(
                origin.error(format!("{plain} cannot be set for one listener; set it for all"))
            );
        }
        self.settings.add(key, name, value, origin)
    }
}

pub(super) fn variable_for(option: &str) -> String {
    format!("OTTLA_{}", option.to_uppercase().replace('-', "_"))
}

pub(super) fn find(keys: &'static [Key], name: &str) -> Result<&'static Key, String> {
    keys.iter()
        .find(|key| key.names.contains(&name))
        .ok_or_else(|| unknown("key", name, keys.iter().flat_map(|key| key.names).copied()))
}
