//! A module on the command line, with the settings that flags and its `NAME.toml` give it.

use std::error::Error;
use std::fmt::Display;
use std::path::PathBuf;

use crate::http::wishes::add_parameter;
use crate::policy::{Wishes, read_file};

/// Settings come from these flags, then from a NAME.toml beside the file. What both leave out stays
/// as it is in the broker's policy of that name.
#[derive(clap::Args)]
pub(in crate::cli) struct ModuleFile {
    /// The .wasm file
    file: PathBuf,
    /// The policy's name [default: the file's stem]
    #[arg(long)]
    name: Option<String>,
    /// The topics that it is for, by their whole name [default: as loaded before, or else all]
    #[arg(long, value_name = "REGEX")]
    topics: Option<String>,
    /// A parameter; may be repeated [default: as loaded before]
    #[arg(long, value_name = "KEY=VALUE")]
    param: Vec<String>,
}

impl ModuleFile {
    /// The policy's name, the module and its settings.
    pub(super) fn read(&self) -> Result<(String, Vec<u8>, Wishes), Box<dyn Error>> {
        let wasm = read_file(&self.file).map_err(|cause| self.blame(cause))?;
        let mut wishes = Wishes::default();
        if let Some(settings) = Wishes::file_beside(&self.file) {
            let read = read_file(&settings).and_then(|contents| Wishes::from_file(&contents));
            wishes = read.map_err(|cause| format!("{}: {cause}", settings.display()))?;
        }
        if let Some(topics) = &self.topics {
            wishes.topics = Some(topics.clone().try_into()?);
        }
        for parameter in &self.param {
            add_parameter(wishes.parameters.get_or_insert_default(), parameter)?;
        }
        let stem = || self.file.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok((self.name.clone().unwrap_or_else(stem), wasm, wishes))
    }

    pub(super) fn blame(&self, cause: impl Display) -> Box<dyn Error> {
        format!("{}: {cause}", self.file.display()).into()
    }
}
