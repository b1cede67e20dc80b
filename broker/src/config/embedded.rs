//! The settings of a broker inside another program: what its builder says, over defaults of its own.

use std::path::Path;

use super::sources::OPTIONS;
use super::values::Origin;
use super::{ConfigError, Settings, Sources};

/// A test waits for neither a group's first rebalance nor a member's next heartbeat, and it writes
/// too little to be turned away from a disk that is nearly full.
const TEMPORARY_DEFAULTS: [(&str, &str); 3] = [
    ("group.initial.rebalance.delay.ms", "0"),
    ("group.consumer.heartbeat.interval.ms", "100"),
    ("volume.reserve.bytes", "16777216"),
];

impl Sources {
    /// Whatever is added beats these.
    pub fn embedded(is_temporary: bool) -> Result<Self, ConfigError> {
        let mut sources = Self::default();
        sources.add_option("listen", "127.0.0.1:0", Origin::Embedding)?;
        for (name, value) in TEMPORARY_DEFAULTS.into_iter().filter(|_| is_temporary) {
            sources.add_setting(name, value, Origin::Embedding)?;
        }
        Ok(sources)
    }

    /// Takes a setting, or what `ottla serve` has a flag for.
    pub fn built(&mut self, name: &str, value: &str) -> Result<(), ConfigError> {
        if matches!(name, "data-dir" | "log.dirs" | "log.dir") {
            Err(Origin::Builder.error(format!("{name} cannot be set; give it to Broker::builder")))
        } else if OPTIONS.iter().any(|key| key.names.contains(&name)) {
            self.add_option(name, value, Origin::Builder)
        } else {
            self.add_setting(name, value, Origin::Builder)
        }
    }
}

impl Settings {
    /// No source can name another `data_dir`, or have an HTTP port without giving its address.
    pub fn embedded(mut sources: Sources, data_dir: &Path) -> Result<Self, ConfigError> {
        let not_text = || ConfigError(format!("the path {} is not UTF-8", data_dir.display()));
        sources.add_option("data-dir", data_dir.to_str().ok_or_else(not_text)?, Origin::Builder)?;
        let serves_http = sources.options.get("http").is_some();
        Ok(Self { serves_http, ..Self::new(sources)? })
    }

    /// A temporary broker syncs nothing and removes only its own directory.
    pub fn check_temporary(&self) -> Result<(), ConfigError> {
        match self.volumes.iter().find(|volume| !volume.path.starts_with(&self.data_dir)) {
            Some(volume) => Err(ConfigError(format!(
                "a temporary broker cannot have a volume at {}; leave the path out, or give the \
                 broker a data directory",
                volume.path.display()
            ))),
            None => Ok(()),
        }
    }
}
