//! Kafka's config providers (KIP-297): `${env:NAME}`, `${file:PATH:KEY}` and `${dir:PATH:FILE}`.
//!
//! Only a properties file and `KAFKA_*` variables may use them. What a client sets is never looked
//! at, so no client can have the broker read a file. What is found is as secret as its setting.

use std::io;
use std::path::Path;

use super::{properties, saved};
use crate::text::excerpt;

/// Of a value with its references filled in.
const VALUE_BYTES_MAX: usize = 1 << 20;

/// Where references lead.
#[derive(Clone, Copy, Debug)]
pub(super) struct Providers {
    pub variable: fn(&str) -> Option<String>,
    pub file: fn(&Path) -> io::Result<Vec<u8>>,
}

impl Default for Providers {
    fn default() -> Self {
        Self { variable: |name| std::env::var(name).ok(), file: saved::read }
    }
}

impl Providers {
    /// What a provider gives is not searched for references in turn.
    pub fn fill_in(self, mut value: &str, is_secret: bool) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = value.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            filled += before;
            filled += &match reference.split_once(':') {
                Some((provider, place)) => self.look_up(provider, place)?,
                // Kafka leaves this as it is, and a password may well look so.
                None if is_secret => format!("${{{reference}}}"),
                None => {
                    let name = excerpt(reference);
                    return Err(format!("nothing has replaced ${{{name}}}; write ${{env:{name}}}"));
                }
            };
            if filled.len() > VALUE_BYTES_MAX {
                return Err("the value comes to over 1 MiB".into());
            }
            value = after;
        }
        Ok(filled + value)
    }

    fn look_up(self, provider: &str, place: &str) -> Result<String, String> {
        match (provider, place.split_once(':')) {
            ("env", None) => (self.variable)(place)
                .ok_or_else(|| format!("the variable {} is not set", excerpt(place))),
            ("file", Some((path, key))) => {
                let all = properties::parse(&self.read(path.as_ref())?);
                let all = all.map_err(|error| format!("{}, {error}", excerpt(path)))?;
                let last = all.into_iter().rfind(|it| it.name == key).map(|it| it.value);
                last.ok_or_else(|| format!("{} has no key {}", excerpt(path), excerpt(key)))
            }
            ("dir" | "directory", Some((dir, file))) => self.text(&Path::new(dir).join(file)),
            _ => Err("the value refers to a config provider that Ottla lacks; write ${env:NAME}, \
                      ${file:PATH:KEY} or ${dir:PATH:FILE}"
                .into()),
        }
    }

    pub fn text(self, path: &Path) -> Result<String, String> {
        saved::decode(&self.read(path)?).map_err(|error| format!("{}, {error}", path.display()))
    }

    fn read(self, path: &Path) -> Result<Vec<u8>, String> {
        (self.file)(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}
