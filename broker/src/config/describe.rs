//! Describes the configuration of a topic or of the broker: each value, and where it came from.

use std::borrow::Cow;

use super::key::Key;
use super::node::is_node_key;
use super::tables::broker_configs;
use super::topic_keys::{POLICY_PARAMETER, TOPIC_KEYS};
use super::{Altered, Kind, Overrides, Settings, TopicConfig};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Topic,
    OneBrokerAtRunTime,
    AllBrokersAtRunTime,
    /// The settings that the broker was started with.
    Broker,
    Default,
}

/// A value that a config has been given, under the name it was given by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Synonym {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

impl Synonym {
    pub(super) fn new(name: &'static str, value: impl Into<String>, source: Source) -> Self {
        Self { name, value: value.into(), source }
    }

    pub(super) fn is_confluent(&self) -> bool {
        self.name.starts_with("confluent.")
    }
}

#[derive(Debug)]
pub(crate) struct Description {
    pub name: Cow<'static, str>,
    /// `None` for a secret, and for a setting that is unset and has no default.
    pub value: Option<String>,
    pub source: Source,
    /// The one that counts comes first. Empty for a secret.
    pub synonyms: Vec<Synonym>,
    pub is_read_only: bool,
    pub(super) key: &'static Key,
}

impl Description {
    pub fn kind(&self) -> Kind {
        self.key.kind
    }

    pub fn documentation(&self) -> String {
        self.key.documentation()
    }
}

impl TopicConfig {
    /// Every config under Kafka's name, and those of Confluent's names that the topic sets.
    ///
    /// Exactly the topic's overrides have [`Source::Topic`], with the values they were given:
    /// tools read those, compare them with what they want, and write them back.
    pub fn describe(&self) -> Vec<Description> {
        let mut descriptions = Vec::new();
        for key in TOPIC_KEYS {
            let synonyms = self.merged.synonyms(key);
            let (own, inherited): (Vec<_>, Vec<_>) =
                synonyms.iter().partition(|synonym| synonym.source == Source::Topic);
            for &name in key.topic_names {
                let (value, source) = match own.iter().find(|own| own.name == name) {
                    Some(own) => (own.value.clone(), Source::Topic),
                    None if name.starts_with("confluent.") => continue,
                    None => (self.merged.value(key), inherited[0].source),
                };
                let (value, synonyms) = (Some(value), synonyms.clone());
                let (name, is_read_only) = (name.into(), false);
                descriptions.push(Description { name, value, source, synonyms, is_read_only, key });
            }
        }
        descriptions.extend(self.policy_parameters().map(|(name, value)| Description {
            name: name.to_owned().into(),
            value: Some(value.to_owned()),
            source: Source::Topic,
            synonyms: Vec::new(),
            is_read_only: false,
            key: &POLICY_PARAMETER,
        }));
        descriptions
    }
}

impl Settings {
    /// What the broker was started with, but for secrets and for what holds only on its machine.
    pub fn given_openly(&self) -> Overrides {
        let open =
            broker_configs().filter(|key| !matches!(key.kind, Kind::Secret) && !is_node_key(key));
        let ranked = open.flat_map(|key| {
            self.given.ranked_by_listener(key).chain([self.given.ranked(key.names)])
        });
        let given = ranked.filter_map(|all| all.first().copied());
        given.map(|it| (it.full_name(), it.value.clone())).collect()
    }

    /// Every config of a broker under its first name, and under the other names that it was given
    /// by. With `None`, they are those of a broker that has set none of its own.
    pub fn describe(&self, altered: &Altered, broker: Option<i32>) -> Vec<Description> {
        let own = broker.map(|id| altered.of(Some(id))).unwrap_or_default();
        let values = altered.over(&self.given, &own);
        let mut descriptions = Vec::new();
        let is_first = broker == Some(self.volumes[0].id);
        for key in broker_configs().filter(|key| is_first || !is_node_key(key)) {
            let default = key.default.map(|it| Synonym::new(key.names[0], it, Source::Default));
            let synonyms = Vec::from_iter(values.synonyms(key).chain(default));
            let shown = !matches!(key.kind, Kind::Secret);
            let mut describe = |name: &'static str, value: Option<String>, source| {
                let value = value.filter(|_| shown);
                let synonyms = if shown { synonyms.clone() } else { Vec::new() };
                let (name, is_read_only) = (name.into(), !key.is_alterable_as(name));
                descriptions.push(Description { name, value, source, synonyms, is_read_only, key });
            };
            let winner = synonyms.first();
            let value = winner.map(|winner| key.in_own_unit(winner.name, &winner.value));
            describe(key.names[0], value, winner.map_or(Source::Default, |winner| winner.source));
            for given in key.names[1..].iter().filter_map(|name| self.given.get(name)) {
                describe(given.name, Some(given.value.clone()), Source::Broker);
            }
        }
        descriptions
    }
}
