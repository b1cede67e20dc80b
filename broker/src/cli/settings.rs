//! Gathers a broker's settings, in one way for every command that takes them.

use std::env;
use std::path::PathBuf;

use crate::config::{ConfigError, Sources};

#[derive(clap::Args, Default)]
pub(super) struct Common {
    /// The broker's TOML file, or its Kafka server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A broker setting under Kafka's name, such as log.retention.ms=10m; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl Common {
    /// From the file, the environment, the `flags` that have a value, and each `--set`.
    pub fn gather(
        &self,
        flags: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) -> Result<Sources, ConfigError> {
        let mut sources = Sources::default();
        let variable = env::var_os("OTTLA_CONFIG").filter(|path| !path.is_empty());
        if let Some(path) = self.config.clone().or(variable.map(PathBuf::from)) {
            sources.file(&path)?;
        }
        sources.environment(env::vars_os())?;
        for (name, value) in flags {
            if let Some(value) = value {
                sources.flag(name, &value)?;
            }
        }
        self.set.iter().try_for_each(|assignment| sources.set(assignment))?;
        Ok(sources)
    }
}
