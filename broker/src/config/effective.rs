//! What a start would go by, and where each value came from. No secret is in it.

use std::path::Path;

use serde::Serialize;

use super::key::Key;
use super::sources::OPTIONS;
use super::tables::all_settings;
use super::values::Given;
use super::{HostPort, Kind, Settings, TierLocation};

#[derive(Serialize)]
pub(crate) struct Effective {
    /// The flags' names first, and then every setting.
    pub settings: Vec<Entry>,
    pub volumes: Vec<Volume>,
    pub passed_over: Vec<PassedOver>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct Entry {
    pub name: String,
    /// In the unit that `name` has. `None` if it is unset or a secret.
    pub value: Option<String>,
    /// The same with a unit, for people.
    #[serde(skip)]
    pub spelt: Option<String>,
    #[serde(skip)]
    pub is_flag: bool,
    pub secret: bool,
    /// The mention that counts. `None` for a default.
    pub given: Option<Mention>,
    pub overridden: Vec<Mention>,
    /// Why it has no effect, if it has none.
    pub no_effect: Option<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Mention {
    pub name: String,
    pub value: Option<String>,
    /// A file and a line, a variable, or a flag.
    pub source: String,
}

#[derive(Serialize)]
pub(crate) struct Volume {
    pub id: i32,
    pub path: String,
    pub rack: String,
    pub capacity: Option<u64>,
    pub listeners: Vec<Listening>,
}

#[derive(Serialize)]
pub(crate) struct Listening {
    pub name: String,
    pub protocol: String,
    pub listen: String,
    /// As far as it is given.
    pub advertise: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct PassedOver {
    pub name: String,
    pub source: String,
    pub reason: &'static str,
}

impl Settings {
    pub fn effective(&self) -> Effective {
        let options = OPTIONS.iter().map(|key| self.option(key));
        let settings = all_settings().flat_map(|key| {
            let common = Entry::new(key.names[0].into(), key, &self.given.ranked(key.names));
            let own = self.given.ranked_by_listener(key);
            [common].into_iter().chain(own.map(move |it| Entry::new(it[0].full_name(), key, &it)))
        });
        let volumes = self.volumes.iter().map(|it| Volume {
            id: it.id,
            path: in_full(&it.path),
            rack: it.rack.clone(),
            capacity: it.capacity,
            listeners: Vec::from_iter(it.addresses.iter().zip(&self.listeners).map(
                |(it, listener)| Listening {
                    name: listener.name.clone(),
                    protocol: listener.protocol.to_string(),
                    listen: it.listen.to_string(),
                    advertise: it.advertise.as_ref().filter(|told| !told.host.is_empty()).map(
                        |told| {
                            HostPort {
                                host: told.host.clone(),
                                port: told.port.unwrap_or(it.listen.port),
                            }
                            .to_string()
                        },
                    ),
                },
            )),
        });
        let passed_over = self.notices.passed_over.iter().map(|(name, origin, reason)| {
            PassedOver { name: name.clone(), source: origin.to_string(), reason }
        });
        Effective {
            settings: options.chain(settings).collect(),
            volumes: volumes.collect(),
            passed_over: passed_over.collect(),
            warnings: [self.warnings(), self.listener_warnings()].concat(),
        }
    }

    /// Most follow from others where they are not given, and some settings can give them too.
    fn option(&self, key: &Key) -> Entry {
        let name = key.names[0];
        let mut ranked = self.options.ranked(key.names);
        let (first, told) =
            (&self.volumes[0].addresses[0], self.given.setting("advertised.listeners"));
        let value = match name {
            "data-dir" => Some(in_full(&self.data_dir)),
            "policy-dir" => Some(in_full(&self.policy_dir)),
            "listen" => {
                if ranked.first().is_none_or(|it| it.value.parse().as_ref() != Ok(&first.listen)) {
                    ranked.splice(..0, self.given.setting("listeners").or(told));
                }
                Some(first.listen.to_string())
            }
            "advertise" => {
                if ranked.first().is_some_and(|it| it.value.parse().ok() != first.advertise) {
                    ranked.splice(..0, told);
                }
                None
            }
            "http" => Some(self.http.to_string()),
            "volumes" => Some(self.volumes.len().to_string()),
            "read-only" => Some(self.read_only.to_string()),
            "tier" => {
                ranked.extend(self.given.setting("confluent.tier.s3.bucket"));
                ranked.sort_by_key(|it| std::cmp::Reverse(it.origin.strength()));
                Some(match &self.tier.location {
                    TierLocation::Directory(path) => format!("file://{}", in_full(path)),
                    TierLocation::S3(s3) => format!("s3://{}/{}", s3.bucket, s3.prefix),
                })
            }
            _ => None,
        };
        let entry = Entry::new(name.into(), key, &ranked);
        Entry { value: value.or(entry.value), is_flag: true, ..entry }
    }
}

impl Entry {
    fn new(name: String, key: &Key, ranked: &[&Given]) -> Self {
        let secret = matches!(key.kind, Kind::Secret);
        let mut mentions = ranked.iter().map(|it| Mention {
            name: it.full_name(),
            // A URL that does not count has not been checked for a password.
            value: Some(it.value.clone())
                .filter(|it| !(secret || it.contains("://") && it.contains('@'))),
            source: it.origin.to_string(),
        });
        let given = ranked.first().map(|it| key.in_own_unit(it.name, &it.value));
        let value = given.or(key.default.map(Into::into)).filter(|_| !secret);
        let spelt = value.as_ref().and_then(|it| key.unit(key.names[0])?.spell(it.parse().ok()?));
        let (given, no_effect) = (mentions.next(), (!key.has_effect).then_some(key.doc));
        Self {
            name,
            value,
            spelt,
            is_flag: false,
            secret,
            given,
            overridden: mentions.collect(),
            no_effect,
        }
    }
}

fn in_full(path: &Path) -> String {
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}
