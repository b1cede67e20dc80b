//! A topic and its configs.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ParameterError;
use crate::parameters::from_text;

/// A topic, as every decision sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Topic {
    /// The name that clients use.
    pub name: String,
    /// The configs in effect: the topic's own, over the broker's defaults.
    pub configs: Configs,
}

impl Topic {
    /// A topic without configs.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), configs: Configs::default() }
    }

    /// Sets configs, and keeps those that are not named.
    #[must_use]
    pub fn with_configs<N: Into<String>, V: Into<String>>(
        mut self,
        configs: impl IntoIterator<Item = (N, V)>,
    ) -> Self {
        let added = configs.into_iter().map(|(name, value)| (name.into(), value.into()));
        self.configs = self.configs.0.iter().cloned().chain(added).collect();
        self
    }

    /// The topic's config `policy.param.NAME`, read as a [parameter](crate::from_parameters) is.
    ///
    /// This is for what topics that are decided together may differ in, so the policy should have
    /// no field of this name.
    ///
    /// ```
    /// # use ottla_policy_sdk::Topic;
    /// let topic = Topic::new("orders").with_configs([("policy.param.priority", "7")]);
    /// assert_eq!(topic.parameter("priority"), Ok(Some(7)));
    /// assert_eq!(topic.parameter::<u8>("weight"), Ok(None));
    /// assert!(topic.parameter::<bool>("priority").is_err());
    /// ```
    pub fn parameter<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, ParameterError> {
        let text = self.configs.get(&["policy.param.", name].concat());
        text.map(|text| from_text(name, text)).transpose()
    }
}

/// Topic configs under Kafka's names, as `kafka-configs` prints them. Clones share their data.
///
/// ```
/// # use ottla_policy_sdk::Configs;
/// let configs = Configs::from_iter([("retention.ms", "-1"), ("cleanup.policy", "compact,delete")]);
/// assert_eq!(configs.parse::<i64>("retention.ms"), Some(-1));
/// assert!(configs.list("cleanup.policy").any(|policy| policy == "delete"));
/// assert_eq!(configs.get("colour"), None);
/// # assert_eq!([configs.get("Retention.ms"), configs.get("retention.mS")], [None, None]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Configs(Arc<Vec<(String, String)>>);

impl Configs {
    /// The value of a config.
    pub fn get(&self, name: &str) -> Option<&str> {
        let as_long = &self.0[self.0.partition_point(|(other, _)| other.len() < name.len())..];
        let mut as_long = as_long.iter().take_while(|(other, _)| other.len() == name.len());
        as_long.find(|(other, _)| is_same(other, name)).map(|(_, value)| value.as_str())
    }

    /// The value of a config, if it has one and that is a `T`.
    pub fn parse<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name)?.parse().ok()
    }

    /// The items of a config that is a list.
    pub fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        let items = self.get(name).unwrap_or_default().split(',');
        items.map(str::trim_ascii).filter(|item| !item.is_empty())
    }

    /// Every name with its value, in no promised order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// For texts of one length. In WebAssembly `==` goes byte by byte, and this is asked for each batch.
fn is_same(a: &str, b: &str) -> bool {
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    let (Some(a_end), Some(b_end)) = (a.last_chunk(), b.last_chunk()) else { return a == b };
    word(a_end) == word(b_end)
        && a.as_chunks().0.iter().zip(b.as_chunks().0).all(|(a, b)| word(a) == word(b))
}

/// Names are sorted by length first, so that a search compares the bytes of few of them.
fn position(configs: &[(String, String)], name: &str) -> Result<usize, usize> {
    configs.binary_search_by(|(other, _)| (other.len(), other.as_str()).cmp(&(name.len(), name)))
}

/// Of two values for one name, the later counts.
impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Configs {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(configs: I) -> Self {
        let mut sorted = Vec::new();
        for (name, value) in configs {
            let config = (name.into(), value.into());
            match position(&sorted, &config.0) {
                Ok(found) => sorted[found] = config,
                Err(gap) => sorted.insert(gap, config),
            }
        }
        Self(Arc::new(sorted))
    }
}

impl Serialize for Configs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Configs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, String>::deserialize(deserializer).map(Self::from_iter)
    }
}
