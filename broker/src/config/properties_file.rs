//! Reads a Kafka `server.properties`. Beside the settings, it may have the flags' names.

use std::collections::BTreeMap;
use std::path::Path;

use super::key::excerpt;
use super::properties::{Property, parse};
use super::saved::check_lookalikes;
use super::sources::{OPTIONS, find};
use super::tables::{Meaning, all_settings, meaning, suggestion};
use super::values::Origin;
use super::{ConfigError, Kind, Sources};

impl Sources {
    pub(super) fn properties_contents(
        &mut self,
        path: &Path,
        bytes: &[u8],
    ) -> Result<(), ConfigError> {
        let properties = parse(bytes).map_err(|error| ConfigError::in_file(path, error))?;
        let mut earlier = BTreeMap::new();
        ConfigError::of_all(properties.iter().map(|Property { line, name, value }| {
            let (name, value) = (name.trim(), value.trim());
            let origin = Origin::File { path: path.to_owned(), line: *line };
            check(name, value).map_err(|problem| origin.error(problem))?;
            // Kafka's images append to the file, and Java lets the last one count.
            if let Some((first, _)) = earlier.insert(name, (line, value)).filter(|it| it.1 != value)
            {
                let name = excerpt(name);
                self.notices
                    .warnings
                    .push(format!("{origin}: {name} replaces the value on line {first}"));
            }
            self.add_from_kafka(name, value, origin)
        }))
    }
}

/// Finds what Java would read without a word, though not as it was meant.
fn check(name: &str, value: &str) -> Result<(), &'static str> {
    let kind = match meaning(name, value) {
        Meaning::Setting(key) => key.kind,
        Meaning::Foreign(_) => return Ok(()),
        Meaning::Unknown => match find(OPTIONS, name) {
            Ok(key) => key.kind,
            Err(_) if looks_like_a_setting(name, value) => return Ok(()),
            // It is not named, since it may be a part of a secret.
            Err(_) => {
                check_lookalikes(name)?;
                return Err("not a setting; write NAME=VALUE, start a comment with #, and end a \
                            line that goes on with \\");
            }
        },
    };
    if matches!(kind, Kind::Secret) {
        return Ok(());
    }
    check_lookalikes(value)?;
    // That one may be a secret, which a message about this value would show.
    let names = all_settings().flat_map(|key| key.names);
    let mut heads = value.match_indices('=').map(|(at, _)| value[..at].trim_end());
    if heads.any(|head| names.clone().any(|name| head.ends_with(name))) {
        return Err("the value has another setting in it; take the \\ off the end of the line");
    }
    match value.contains(" #") || value.contains("\t#") {
        true => Err("a # after a value would be a part of it; give the comment a line of its own"),
        false => Ok(()),
    }
}

fn looks_like_a_setting(name: &str, value: &str) -> bool {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte);
    !value.is_empty() && name.contains('.') && name.bytes().all(is_plain)
        || suggestion(name).is_some()
}
