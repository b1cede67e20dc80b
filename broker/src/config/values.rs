//! Checked values, each with its origin, and the rule for which of them counts.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt::{self, Debug, Display};
use std::path::PathBuf;
use std::str::FromStr;

use super::key::Key;
use super::tables::{LISTENER_PREFIX, setting_key, split_listener};
use super::{ConfigError, Source, Synonym};

#[derive(Clone, Debug)]
pub(super) enum Origin {
    File {
        path: PathBuf,
        line: usize,
    },
    Variable(String),
    Flag(&'static str),
    /// A call in the program that embeds the broker, which counts as a flag does.
    Builder,
    /// A default of an embedded broker. It is added first, and so a file beats it.
    Embedding,
    /// A client has set it while the broker ran, like the next.
    AllBrokers,
    OneBroker,
}

impl Origin {
    /// Clients beat flags, which beat the environment, which beats the file.
    pub fn strength(&self) -> u8 {
        match self {
            Self::File { .. } | Self::Embedding => 0,
            Self::Variable(_) => 1,
            Self::Flag(_) | Self::Builder => 2,
            Self::AllBrokers => 3,
            Self::OneBroker => 4,
        }
    }

    pub fn is_client(&self) -> bool {
        self.source() != Source::Broker
    }

    fn source(&self) -> Source {
        match self {
            Self::File { .. }
            | Self::Variable(_)
            | Self::Flag(_)
            | Self::Builder
            | Self::Embedding => Source::Broker,
            Self::AllBrokers => Source::AllBrokersAtRunTime,
            Self::OneBroker => Source::OneBrokerAtRunTime,
        }
    }

    pub fn error(&self, problem: impl Display) -> ConfigError {
        ConfigError(format!("{self}: {problem}"))
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, line } => write!(f, "{}, line {line}", path.display()),
            Self::Variable(name) => f.write_str(name),
            Self::Flag(name) => write!(f, "--{name}"),
            Self::Builder => f.write_str("the builder"),
            Self::Embedding => f.write_str("the defaults of an embedded broker"),
            Self::AllBrokers => f.write_str("the default config of all brokers"),
            Self::OneBroker => f.write_str("a broker's config"),
        }
    }
}

#[derive(Clone)]
pub(super) struct Given {
    pub name: &'static str,
    /// The listener that it is for, in upper case, if it is for only one.
    pub listener: Option<String>,
    pub value: String,
    pub origin: Origin,
}

impl Given {
    /// With the prefix of its listener, as Kafka spells it.
    pub fn full_name(&self) -> String {
        match &self.listener {
            Some(listener) => format!("{LISTENER_PREFIX}{}.{}", listener.to_lowercase(), self.name),
            None => self.name.to_owned(),
        }
    }

    /// Reads the value further, and blames its origin if that fails.
    pub fn read<T>(&self, read: impl Fn(&str) -> Result<T, String>) -> Result<T, ConfigError> {
        read(&self.value).map_err(|problem| self.origin.error(problem))
    }
}

/// Leaves the value out, as it may be a secret.
impl Debug for Given {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} from {}", self.full_name(), self.origin)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Values(Vec<Given>);

impl Values {
    /// Checks a value that was given under `name`: one of `key`'s, or that for a listener.
    pub fn add(
        &mut self,
        key: &Key,
        name: &str,
        value: &str,
        origin: Origin,
    ) -> Result<(), ConfigError> {
        let value = key.check(name, value).map_err(|problem| origin.error(problem))?;
        let (listener, name) = split_listener(name);
        let name = key.names.iter().find(|known| **known == name).expect("a name of this key");
        self.0.push(Given { name, listener: listener.map(str::to_uppercase), value, origin });
        Ok(())
    }

    /// The values as one listener has them. As in Kafka, its own beat those for all listeners,
    /// whatever their sources.
    pub fn for_listener(&self, listener: &str) -> Self {
        let listener = listener.to_uppercase();
        let own = self.0.iter().filter(|given| given.listener.as_ref() == Some(&listener));
        let is_beaten = |name| own.clone().any(|own| known(own.name).names.contains(&name));
        let common = self.0.iter().filter(|it| it.listener.is_none() && !is_beaten(it.name));
        let all = common.chain(own.clone());
        Self(all.map(|given| Given { listener: None, ..given.clone() }).collect())
    }

    /// What was given for single listeners, each with the name of its listener.
    pub fn of_listeners(&self) -> impl Iterator<Item = (&str, &Given)> {
        self.0.iter().filter_map(|given| Some((given.listener.as_deref()?, given)))
    }

    /// What was given for `key` on each listener that has its own, the one that counts first.
    pub fn ranked_by_listener(&self, key: &Key) -> impl Iterator<Item = Vec<&Given>> {
        let own = self.of_listeners().filter(|(_, given)| key.names.contains(&given.name));
        let listeners = BTreeSet::from_iter(own.map(|(listener, _)| listener));
        listeners.into_iter().map(|listener| self.ranked_for(Some(listener), key.names))
    }

    /// What was given under any of `names`, the one that counts first: by the stronger source,
    /// then by the earlier name, then by the later mention.
    pub fn ranked(&self, names: &[&str]) -> Vec<&Given> {
        self.ranked_for(None, names)
    }

    fn ranked_for(&self, listener: Option<&str>, names: &[&str]) -> Vec<&Given> {
        let all = self.0.iter().rev().filter(|given| given.listener.as_deref() == listener);
        let named = |name| all.clone().filter(move |given| given.name == name);
        let mut ranked: Vec<_> = names.iter().copied().flat_map(named).collect();
        ranked.sort_by_key(|given| Reverse(given.origin.strength()));
        ranked
    }

    /// Those of a key's broker-wide names, the one that counts first.
    pub fn synonyms(&self, key: &Key) -> impl Iterator<Item = Synonym> {
        let ranked = self.ranked(key.names).into_iter();
        ranked.map(|given| Synonym::new(given.name, &given.value, given.origin.source()))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|given| given.name)
    }

    pub fn get(&self, name: &str) -> Option<&Given> {
        self.ranked(&[name]).first().copied()
    }

    /// What was given for a broker setting under any of its names.
    pub fn setting(&self, name: &str) -> Option<&Given> {
        self.ranked(known(name).names).first().copied()
    }

    /// A broker setting that has a default, as a type that holds every value of its kind.
    pub fn typed<T: FromStr<Err: Debug>>(&self, name: &str) -> T {
        let value = self.setting(name).map(|given| given.value.as_str()).or(known(name).default);
        value.expect("a setting with a default").parse().expect("a value of the setting's kind")
    }
}

fn known(name: &str) -> &'static Key {
    setting_key(name).expect("a name from the table")
}
