//! A topic as the embedding program describes it.

use super::Error;
use crate::api::Node;
use crate::config::Overrides;
use crate::lifecycle;

/// A topic to be created. What it leaves out follows the broker's settings.
///
/// A name alone will do wherever one is taken.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    pub(super) name: String,
    partitions: Option<u32>,
    replication_factor: Option<u16>,
    configs: Overrides,
}

impl NewTopic {
    /// A topic with the broker's defaults.
    pub fn new(name: impl Into<String>) -> Self {
        let (partitions, replication_factor, configs) = Default::default();
        Self { name: name.into(), partitions, replication_factor, configs }
    }

    /// How many partitions it has, in place of `num.partitions`.
    pub fn partitions(self, count: u32) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// How many [volumes](crate::Builder::volumes) hold each partition, in place of
    /// `default.replication.factor`.
    pub fn replication_factor(self, factor: u16) -> Self {
        Self { replication_factor: Some(factor), ..self }
    }

    /// Sets a topic config by Kafka's name, such as `retention.ms` or `cleanup.policy`.
    pub fn config(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.configs.insert(name.into(), value.to_string());
        self
    }

    pub(super) async fn create(self, node: &Node) -> Result<(), Error> {
        // The broker refuses the largest numbers, and says what it allows.
        let new = lifecycle::NewTopic {
            name: self.name.clone(),
            partitions: self.partitions.map(|count| count.try_into().unwrap_or(i32::MAX)),
            replication_factor: self.replication_factor.map(|it| it.try_into().unwrap_or(i16::MAX)),
            overrides: self.configs,
            ..Default::default()
        };
        let created = node.topics.create(new, false).await.map(drop);
        created.map_err(|it| Error::refusal(it).during(format_args!("create topic {}", self.name)))
    }
}

impl From<&str> for NewTopic {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<&String> for NewTopic {
    fn from(name: &String) -> Self {
        Self::new(name)
    }
}

impl From<String> for NewTopic {
    fn from(name: String) -> Self {
        Self::new(name)
    }
}
