//! A module's `NAME.toml`: which topics it governs, its parameters and its limits.

use ottla_policy_sdk::ByteSize;
use regex_lite::Regex;
use serde::Deserialize;
use toml::{Table, Value};

#[derive(Default)]
pub(super) struct Settings {
    pub topics: Scope,
    pub parameters: Vec<(String, String)>,
    pub limits: Limits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    topics: Option<String>,
    #[serde(default)]
    parameters: Table,
    #[serde(default)]
    limits: Limits,
}

/// The limits of a call before they grow with its facts. A unit of fuel is about an instruction.
#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Limits {
    pub fuel: u64,
    pub batch_fuel: u64,
    memory: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { fuel: 200_000_000, batch_fuel: 100_000, memory: ByteSize::mib(64) }
    }
}

impl Limits {
    pub fn memory_bytes(&self) -> usize {
        self.memory.as_u64().try_into().unwrap_or(usize::MAX)
    }
}

/// The topics whose whole name matches a pattern. The default is all topics.
#[derive(Clone, Default)]
pub(super) struct Scope(Option<Regex>);

impl Scope {
    fn parse(pattern: &str) -> Result<Self, String> {
        // On its own first, or `a)|(b` would escape the anchors.
        let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        whole.map(|regex| Self(Some(regex))).map_err(|error| format!("`topics`: {error}"))
    }

    pub fn contains(&self, topic: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(topic))
    }
}

impl Settings {
    pub fn parse(text: &str) -> Result<Self, String> {
        let file: File = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.split('\n').count(), error.message())
        })?;
        let parameters = file.parameters.into_iter().map(|(name, value)| match as_text(&value) {
            Some(text) => Ok((name, text)),
            None => Err(format!(
                "parameter `{name}` must be a string, number or boolean, or a list of those \
                 without commas"
            )),
        });
        Ok(Self {
            topics: file.topics.as_deref().map(Scope::parse).transpose()?.unwrap_or_default(),
            parameters: parameters.collect::<Result<_, _>>()?,
            limits: file.limits,
        })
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

    #[test]
    fn a_pattern_must_match_the_whole_name() {
        let topics = Settings::parse("topics = 'logs|audit-.*'").unwrap().topics;
        assert!(topics.contains("logs") && topics.contains("audit-eu"));
        assert!(!topics.contains("logs-2") && !topics.contains("my-audit-eu"));
    }

    #[test]
    fn parameters_become_text() {
        let settings = Settings::parse("[parameters]\na = 1\nb = ['x', 2.5]\nc = true").unwrap();
        let values = Vec::from_iter(settings.parameters.iter().map(|(_, value)| value.as_str()));
        assert_eq!(values, ["1", "x,2.5", "true"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            ("topic = 'a'", "line 1: unknown field `topic`"),
            ("[limits]\nfule = 1", "line 2: unknown field `fule`"),
            ("[limits]\nmemory = 'lots'", "`lots` is not a size"),
            ("topics = 'a)|(b'", "`topics`"),
            ("[parameters]\ngroups = ['a,b']", "parameter `groups`"),
            ("[parameters.nested]\na = 1", "parameter `nested`"),
        ] {
            let error = Settings::parse(text).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
