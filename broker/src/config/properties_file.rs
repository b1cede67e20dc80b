//! Reads a Kafka `server.properties`. Beside the settings, it may have the flags' names.

use std::collections::BTreeMap;
use std::path::Path;

use super::properties::{Property, parse};
use super::saved::check_lookalikes;
use super::sources::{OPTIONS, find};
use super::tables::{Meaning, meaning, suggestion};
use super::values::Origin;
use super::{ConfigError, Sources};
use crate::text::excerpt;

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
            check_name(name, value).map_err(|problem| origin.error(problem))?;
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

/// What is no name is not quoted, since it may be a part of a secret.
fn check_name(name: &str, value: &str) -> Result<(), &'static str> {
    let is_known = !matches!(meaning(name, value), Meaning::Unknown) || find(OPTIONS, name).is_ok();
    if is_known || looks_like_a_setting(name, value) {
        return Ok(());
    }
    check_lookalikes(name)?;
    Err(
        "not a setting; write NAME=VALUE, start a comment with #, and end a line that goes on with \\",
    )
}

fn looks_like_a_setting(name: &str, value: &str) -> bool {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-".contains(&byte);
    !value.is_empty() && name.contains('.') && name.bytes().all(is_plain)
        || suggestion(name).is_some()
}
