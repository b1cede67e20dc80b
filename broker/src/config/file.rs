//! Reads the TOML file: the flags' names at the top, a `[settings]` table and `[[volume]]` tables.
//!
//! A message names the line but never quotes it, since it may hold a secret.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::key::unknown;
use super::saved::{Toml, line_at};
use super::sources::{OPTIONS, VOLUME_KEYS, find};
use super::tables::{Meaning, meaning};
use super::values::{Origin, Values};
use super::{ConfigError, Sources};

const AS_PROPERTIES: &str = "a file in Kafka's form needs a name that ends in .properties";

impl Sources {
    pub(super) fn toml_contents(&mut self, path: &Path, bytes: &[u8]) -> Result<(), ConfigError> {
        let toml = Toml::decode(bytes).map_err(|error| ConfigError::in_file(path, error))?;
        let file = File { path, toml };
        for (name, value) in &file.parse()? {
            match (name.get_ref().as_ref(), value.get_ref()) {
                ("settings", DeValue::Table(table)) => self.add_settings(&file, table)?,
                ("volume", DeValue::Table(_)) => self.volumes.push(file.volume(value)?),
                ("volume", DeValue::Array(volumes)) => {
                    for volume in volumes {
                        self.volumes.push(file.volume(volume)?);
                    }
                }
                (name, _) => {
                    for entry in file.entries(name, value)? {
                        self.add_top_level(name, entry)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_top_level(&mut self, first_word: &str, entry: Entry) -> Result<(), ConfigError> {
        let Entry { name, value, origin } = entry;
        if find(OPTIONS, &name).is_ok() {
            self.add_option(&name, &value, origin)
        } else if !matches!(meaning(&name, &value), Meaning::Unknown) {
            Err(origin
                .error(format!("{name} belongs under [settings]; move it there ({AS_PROPERTIES})")))
        } else {
            let options = OPTIONS.iter().flat_map(|key| key.names).copied();
            let known = options.chain(["settings", "volume"]).filter(|known| *known != first_word);
            let is_known = matches!(first_word, "settings" | "volume" | "volumes" | "tier");
            Err(origin.error(unknown("key", if is_known { &name } else { first_word }, known)))
        }
    }

    fn add_settings(&mut self, file: &File, table: &DeTable) -> Result<(), ConfigError> {
        let mut seen = BTreeSet::new();
        ConfigError::of_all(file.table_entries("", table)?.into_iter().map(|entry| {
            let Entry { name, value, origin } = entry;
            if find(OPTIONS, &name).is_ok() {
                return Err(origin.error(format!("{name} belongs above [settings]; move it there")));
            }
            // TOML takes `a.b` and `"a.b"` for two keys.
            if !seen.insert(name.clone()) {
                return Err(origin.error(format!("{name} is set twice; keep one")));
            }
            self.add_setting(&name, &value, origin)
        }))
    }
}

struct Entry {
    name: String,
    value: String,
    origin: Origin,
}

struct File<'a> {
    path: &'a Path,
    toml: Toml,
}

impl File<'_> {
    fn parse(&self) -> Result<DeTable<'_>, ConfigError> {
        DeTable::parse(&self.toml.0).map(Spanned::into_inner).map_err(|error| {
            let remedy = format!(
                "the file is TOML, with lines such as listen = \"127.0.0.1:9092\" ({AS_PROPERTIES})"
            );
            ConfigError::in_file(self.path, self.toml.explain(&error, &remedy))
        })
    }

    fn origin(&self, span: Range<usize>) -> Origin {
        Origin::File { path: self.path.to_owned(), line: line_at(&self.toml.0, span.start) }
    }

    fn volume(&self, volume: &Spanned<DeValue>) -> Result<Values, ConfigError> {
        let DeValue::Table(table) = volume.get_ref() else {
            return Err(self
                .origin(volume.span())
                .error("write each volume as a [[volume]] table"));
        };
        let mut values = Values::default();
        for Entry { name, value, origin } in self.table_entries("", table)? {
            let key = find(VOLUME_KEYS, &name).map_err(|problem| origin.error(problem))?;
            values.add(key, &name, &value, origin)?;
        }
        Ok(values)
    }

    fn table_entries(&self, prefix: &str, table: &DeTable) -> Result<Vec<Entry>, ConfigError> {
        let mut entries = Vec::new();
        for (name, value) in table {
            entries.extend(self.entries(&format!("{prefix}{}", name.get_ref().trim()), value)?);
        }
        Ok(entries)
    }

    /// Kafka's dotted names are nested tables to TOML. This flattens them again.
    fn entries(&self, name: &str, value: &Spanned<DeValue>) -> Result<Vec<Entry>, ConfigError> {
        if let DeValue::Table(table) = value.get_ref() {
            return self.table_entries(&format!("{name}."), table);
        }
        let origin = self.origin(value.span());
        match as_text(value.get_ref()) {
            Some(value) => Ok(vec![Entry { name: name.to_owned(), value, origin }]),
            None => Err(origin.error(format!(
                "{name} cannot hold tables or dates; only [[volume]] is a list of tables"
            ))),
        }
    }
}

/// The value as `--set` would give it.
fn as_text(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(integer) => Some(
            i64::from_str_radix(integer.as_str(), integer.radix())
                .map_or_else(|_| integer.to_string(), |number| number.to_string()),
        ),
        DeValue::Float(float) => Some(float.to_string()),
        DeValue::Boolean(boolean) => Some(boolean.to_string()),
        DeValue::Array(items) => {
            let items: Option<Vec<_>> = items.iter().map(|item| as_text(item.get_ref())).collect();
            Some(items?.join(","))
        }
        DeValue::Datetime(_) | DeValue::Table(_) => None,
    }
}
