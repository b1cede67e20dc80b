//! Gathers a broker's settings for the commands that take them.

use std::env;
use std::path::PathBuf;

use crate::config::{ConfigError, Sources};

/// From the `config` file, the environment, the `flags` that have a value, and each `--set`.
pub(super) fn gather(
    config: Option<PathBuf>,
    flags: impl IntoIterator<Item = (&'static str, Option<String>)>,
    assignments: &[String],
) -> Result<Sources, ConfigError> {
    let mut sources = Sources::default();
    let variable = env::var_os("OTTLA_CONFIG").filter(|path| !path.is_empty());
    if let Some(path) = config.or(variable.map(PathBuf::from)) {
        sources.file(&path)?;
    }
    sources.environment(|name| env::var_os(name))?;
    for (name, value) in flags {
        if let Some(value) = value {
            sources.flag(name, &value)?;
        }
    }
    assignments.iter().try_for_each(|assignment| sources.set(assignment))?;
    Ok(sources)
}
