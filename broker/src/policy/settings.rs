//! What a module is loaded with: which topics it governs, its parameters and its limits.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use ottla_policy_sdk::ByteSize;
use regex_lite::{Regex, RegexBuilder};
use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use toml::{Table, Value};

use crate::config::Toml;

/// They are stored with each version, and with each entry of the decision log.
const PARAMETER_BYTES_MAX: usize = 64 << 10;

/// Matching takes about a compiled pattern's size once more for each of its groups.
const MATCHING_BYTES_MAX: usize = 32 << 20;

pub(crate) type Parameters = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub topics: Scope,
    pub parameters: Parameters,
    pub limits: Limits,
}

/// Settings as they are asked for. What is left out stays as it is for the policy of that name.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Wishes {
    pub topics: Option<Scope>,
    pub parameters: Option<Parameters>,
    pub limits: Option<Limits>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    #[default]
    Active,
    /// Asked beside whatever is active, without effect.
    Shadow,
}

/// `NAME.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    topics: Option<Scope>,
    #[serde(default, deserialize_with = "in_any_case")]
    mode: Mode,
    parameters: Option<Table>,
    limits: Option<Limits>,
}

fn in_any_case<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Mode, D::Error> {
    Mode::deserialize(String::deserialize(deserializer)?.trim().to_lowercase().into_deserializer())
}

/// The limits of a call before they grow with its facts. A unit of fuel is about an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    pub fuel: u64,
    pub batch_fuel: u64,
    pub memory: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 200_000_000, batch_fuel: 100_000, memory: ByteSize::mib(64) }
    }
}

impl Limits {
    /// More would let an endless loop hold up a pass for minutes, or a network thread for long.
    const MAX: Self =
        Self { fuel: 10_000_000_000, batch_fuel: 10_000_000, memory: ByteSize::gib(4) };

    pub(super) fn memory_bytes(&self) -> usize {
        self.memory.as_u64().try_into().unwrap_or(usize::MAX)
    }
}

/// The topics whose whole name matches a pattern. The default is all topics.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Scope {
    pattern: String,
    /// `None` for all topics.
    whole_name: Option<Regex>,
}

impl Scope {
    pub fn new(pattern: String) -> Result<Self, regex_lite::Error> {
        if pattern == Self::default().pattern {
            return Ok(Self::default());
        }
        // On its own first, or `a)|(b` would escape the anchors.
        let groups = Regex::new(&pattern)?.captures_len();
        let mut whole_name = RegexBuilder::new(&format!("^(?:{pattern})$"));
        whole_name.size_limit(MATCHING_BYTES_MAX / (groups + 2));
        Ok(Self { whole_name: Some(whole_name.build()?), pattern })
    }

    pub fn pattern(&self) -> &str {
        &self.pattern
    }

    pub fn contains(&self, topic: &str) -> bool {
        self.whole_name.as_ref().is_none_or(|regex| regex.is_match(topic))
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self { pattern: ".*".into(), whole_name: None }
    }
}

impl PartialEq for Scope {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern
    }
}

impl TryFrom<String> for Scope {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        Self::new(pattern).map_err(|error| format!("`topics` is no regular expression: {error}"))
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.pattern
    }
}

impl Settings {
    pub(super) fn check(&self) -> Result<(), String> {
        let (Limits { fuel, batch_fuel, memory }, max) = (self.limits, Limits::MAX);
        if fuel > max.fuel || batch_fuel > max.batch_fuel || memory > max.memory {
            return Err(format!(
                "the limits go up to fuel = {}, batch_fuel = {} and memory = {}",
                max.fuel, max.batch_fuel, max.memory
            ));
        }
        let parameters = self.parameters.iter().map(|(name, value)| name.len() + value.len());
        if parameters.sum::<usize>() > PARAMETER_BYTES_MAX {
            return Err(format!("its parameters take over {PARAMETER_BYTES_MAX} bytes"));
        }
        Ok(())
    }
}

impl Wishes {
    /// The settings that stand beside `module`. Without them it would govern every topic, so
    /// the names that Windows gives count too, and so does a link that leads nowhere. Blocks.
    pub fn file_beside(module: &Path) -> Option<PathBuf> {
        let is_absent =
            |it: &Path| it.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
        let names = ["toml", "TOML", "toml.txt"].into_iter().map(|it| module.with_extension(it));
        names.filter(|it| it != module).find(|it| !is_absent(it))
    }

    pub fn from_file(contents: &[u8]) -> Result<Self, String> {
        let toml = Toml::decode(contents).map_err(|error| error.to_string())?;
        // A write that failed or has just begun leaves this, and it would mean every topic.
        if toml.0.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
            return Err(r#"it is empty; topics = ".*" stands for no settings"#.into());
        }
        let file: File =
            toml::from_str(&toml.0).map_err(|error| toml.explain(&error, "").to_string())?;
        let as_parameter = |(name, value): (String, _)| match as_text(&value) {
            // It could not be told from its value, or from another, once it is sent as `NAME=VALUE`.
            _ if name.contains('=') || name.trim() != name => {
                Err(format!("parameter `{name}` has `=` in its name, or space around it"))
            }
            Some(text) => Ok((name, text)),
            None => Err(format!(
                "parameter `{name}` must be a string, number or boolean, or a list of those \
                 without commas"
            )),
        };
        let parameters = file.parameters.map(|table| table.into_iter().map(as_parameter).collect());
        let File { topics, mode, limits, .. } = file;
        Ok(Self { topics, parameters: parameters.transpose()?, limits, mode })
    }

    /// With defaults for what is left out, so that nothing stays as it is.
    pub(super) fn completed(self) -> Self {
        let Settings { topics, parameters, limits } = self.clone().over(Settings::default());
        Self { topics: Some(topics), parameters: Some(parameters), limits: Some(limits), ..self }
    }

    pub(super) fn over(self, present: Settings) -> Settings {
        Settings {
            topics: self.topics.unwrap_or(present.topics),
            parameters: self.parameters.unwrap_or(present.parameters),
            limits: self.limits.unwrap_or(present.limits),
        }
    }
}

/// Parameters reach a module as text, and a list as its items between commas.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Some(value.to_string()),
        Value::Array(items) => {
            let items = items.iter().map(|item| as_text(item).filter(|text| !text.contains(',')));
            Some(items.collect::<Option<Vec<_>>>()?.join(","))
        }
        Value::Datetime(_) | Value::Table(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        let settings = Wishes::from_file(text.as_bytes())?.over(Settings::default());
        settings.check().map(|()| settings)
    }

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        let topics = parse("\u{feff}topics = 'logs|audit-.*'\r\n").unwrap().topics;
        assert!(topics.contains("logs") && topics.contains("audit-eu"));
        assert!(!topics.contains("logs-2") && !topics.contains("my-audit-eu"));
        assert!(!parse("topics = ''").unwrap().topics.contains("logs"));
    }

    #[test]
    fn parameters_become_text() {
        let settings = parse("[parameters]\na = 1\nb = ['x', 2.5]\nc = true").unwrap();
        assert_eq!(Vec::from_iter(settings.parameters.values()), ["1", "x,2.5", "true"]);
    }

    #[test]
    fn a_file_as_people_save_it_is_understood() {
        let text = "\u{feff}mode = 'Shadow'\r\n[parameters]\r\na = True\r\nb = 10m\r\n\
                    [limits]\r\nmemory = 32MiB";
        let file = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        let Wishes { parameters, limits, mode, .. } = Wishes::from_file(&file).unwrap();
        assert_eq!(Vec::from_iter(parameters.unwrap().values()), ["true", "10m"]);
        assert_eq!((mode, limits.unwrap().memory), (Mode::Shadow, ByteSize::mib(32)));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("topic = 'a'", "line 1: unknown field `topic`"),
            ("mode = 'shadwo'", "expected `active` or `shadow`"),
            ("# The first line of many\n", "it is empty"),
            ("[limits]\nfule = 1", "line 2: unknown field `fule`"),
            ("[limits]\nmemory = 'lots'", "`lots` is not a size"),
            ("[limits]\nbatch_fuel = 10_000_001", "batch_fuel = 10000000"),
            ("\ntopics = 'a)|(b'", "line 2: `topics`"),
            ("[parameters]\ngroups = ['a,b']", "parameter `groups`"),
            ("[parameters.nested]\na = 1", "parameter `nested`"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
