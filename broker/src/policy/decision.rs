//! The four decisions, and the topics that each is about.

use ottla_policy_sdk::Topic;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    Hotset,
    Retention,
    Compression,
    Placement,
}

impl Decision {
    pub const ALL: [Self; 4] = [Self::Hotset, Self::Retention, Self::Compression, Self::Placement];

    pub fn name(self) -> &'static str {
        &self.topic_config()["policy.".len()..]
    }

    pub(super) fn topic_config(self) -> &'static str {
        match self {
            Self::Hotset => "policy.hotset",
            Self::Retention => "policy.retention",
            Self::Compression => "policy.compression",
            Self::Placement => "policy.placement",
        }
    }

    /// The name under which a module exports it.
    pub(super) fn interface(self) -> String {
        format!("ottla:policy/{}@1.0.0", self.name())
    }

    /// The policy that a topic asks for by name.
    pub(super) fn named_by(self, topic: &Topic) -> Option<&str> {
        topic.configs.get(self.topic_config()).filter(|name| !name.is_empty())
    }

    /// Whether any module may be asked this about a topic.
    pub(super) fn concerns(self, topic: &Topic) -> bool {
        let cleans_by = |way| topic.configs.list("cleanup.policy").any(|it| it == way);
        match self {
            Self::Hotset => topic.configs.parse("remote.storage.enable") == Some(true),
            Self::Retention => cleans_by("delete") || !cleans_by("compact"),
            Self::Compression | Self::Placement => true,
        }
    }
}
