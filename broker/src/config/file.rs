//! Reads the TOML file: the flags' names at the top, a `[settings]` table and `[[volume]]` tables.
//!
//! A message names the line but never quotes it, since it may hold a secret.

use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::key::unknown;
use super::sources::{OPTIONS, VOLUME_KEYS, find};
use super::tables::setting_key;
use super::values::{Origin, Values};
use super::{ConfigError, Sources};

impl Sources {
    pub fn file(&mut self, path: &Path) -> Result<(), ConfigError> {
        let bytes = std::fs::read(path).map_err(|error| {
            let path = path.display();
            ConfigError(format!("cannot read {path}: {error}; give --config a readable TOML file"))
        })?;
        self.file_contents(path, &bytes)
    }

    pub(super) fn file_contents(&mut self, path: &Path, bytes: &[u8]) -> Result<(), ConfigError> {
        let file = File::decode(path, bytes)?;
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
        } else if setting_key(&name).is_ok() {
            Err(origin.error(format!("{name} belongs under [settings]; move it there")))
        } else {
            let options = OPTIONS.iter().flat_map(|key| key.names).copied();
            let known = options.chain(["settings", "volume"]).filter(|known| *known != first_word);
            let is_known = matches!(first_word, "settings" | "volume" | "volumes" | "tier");
            Err(origin.error(unknown("key", if is_known { &name } else { first_word }, known)))
        }
    }

    fn add_settings(&mut self, file: &File, table: &DeTable) -> Result<(), ConfigError> {
        let mut seen = Vec::new();
        for Entry { name, value, origin } in file.table_entries("", table)? {
            if find(OPTIONS, &name).is_ok() {
                return Err(origin.error(format!("{name} belongs above [settings]; move it there")));
            }
            // TOML takes `a.b` and `"a.b"` for two keys.
            if seen.contains(&name) {
                return Err(origin.error(format!("{name} is set twice; keep one")));
            }
            self.add_setting(&name, &value, origin)?;
            seen.push(name);
        }
        Ok(())
    }
}

struct Entry {
    name: String,
    value: String,
    origin: Origin,
}

struct File<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> File<'a> {
    fn decode(path: &'a Path, bytes: &[u8]) -> Result<Self, ConfigError> {
        let mut text = String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = line_at(bytes, error.utf8_error().valid_up_to());
            Origin::File { path: path.to_owned(), line }.error("not UTF-8; save the file as UTF-8")
        })?;
        // TOML has no `True`, but people write it. The parser says where it is not in a string.
        let (_, errors) = DeTable::parse_recoverable(&text);
        for span in errors.iter().filter_map(toml::de::Error::span) {
            if let Some(word) = text.get_mut(span)
                && (word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false"))
            {
                word.make_ascii_lowercase();
            }
        }
        Ok(Self { path, text })
    }

    fn parse(&self) -> Result<DeTable<'_>, ConfigError> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = self.text.lines().nth(line_at(self.text.as_bytes(), span.start) - 1);
            // Text from a web page or a word processor looks right, so the parser's words mislead.
            let is_lookalike = |c: char| !c.is_ascii() && (c.is_whitespace() || "‘’“”".contains(c));
            let remedy = if line.is_some_and(|line| line.contains(is_lookalike)) {
                "the line has a no-break space or curly quotes: type it again"
            } else {
                "the file is TOML, with lines such as listen = \"127.0.0.1:9092\""
            };
            self.origin(span).error(format!("{}; {remedy}", error.message()))
        })
    }

    fn origin(&self, span: Range<usize>) -> Origin {
        Origin::File { path: self.path.to_owned(), line: line_at(self.text.as_bytes(), span.start) }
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

fn line_at(bytes: &[u8], offset: usize) -> usize {
    1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}
