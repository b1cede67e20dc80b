//! Kafka's codecs and their levels.

use serde::{Deserialize, Serialize};

use crate::Topic;

/// One of Kafka's compression codecs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Codec {
    /// No compression.
    None = 0,
    /// Levels 1 to 9, or -1 for the default.
    Gzip = 1,
    /// It has no levels.
    Snappy = 2,
    /// Levels 1 to 17.
    Lz4 = 3,
    /// Levels -131072 to 22.
    Zstd = 4,
}

impl Codec {
    /// The codec with this number in a batch's attributes.
    pub fn from_id(id: u8) -> Option<Self> {
        [Self::None, Self::Gzip, Self::Snappy, Self::Lz4, Self::Zstd].get(usize::from(id)).copied()
    }

    /// Its number in a batch's attributes.
    pub fn id(self) -> u8 {
        self as u8
    }

    /// The codec that a topic's `compression.type` names, unless that is `producer`.
    pub fn of_topic(topic: &Topic) -> Option<Self> {
        Self::named(topic.configs.get("compression.type")?)
    }

    fn named(name: &str) -> Option<Self> {
        match name {
            "uncompressed" => Some(Self::None),
            "gzip" => Some(Self::Gzip),
            "snappy" => Some(Self::Snappy),
            "lz4" => Some(Self::Lz4),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// This codec at a level, or at its default for `None`.
    pub fn at_level(self, level: impl Into<Option<i32>>) -> Encoding {
        Encoding { codec: self, level: level.into() }
    }
}

/// A codec and how hard it works. A [`Codec`] converts into one at its default level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Encoding {
    /// The codec.
    pub codec: Codec,
    /// A level that the codec has, or `None` for its default.
    pub level: Option<i32>,
}

impl From<Codec> for Encoding {
    fn from(codec: Codec) -> Self {
        codec.at_level(None)
    }
}

/// A set of codecs.
///
/// ```
/// # use ottla_policy_sdk::{Codec, Codecs};
/// let codecs = Codecs::from_iter([Codec::Zstd, Codec::Lz4]);
/// assert!(codecs.contains(Codec::Lz4) && !codecs.contains(Codec::Gzip));
/// assert_eq!(Vec::from_iter(codecs.iter()), [Codec::Lz4, Codec::Zstd]);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Codecs(pub(crate) u8);

impl Codecs {
    /// Those that any of a topic's batches may be stored with: none, that of `compression.type`,
    /// and those in `compression.allowed.types`.
    pub fn of_topic(topic: &Topic) -> Self {
        let allowed = topic.configs.list("compression.allowed.types").filter_map(Codec::named);
        allowed.chain(Codec::of_topic(topic)).chain([Codec::None]).collect()
    }

    /// These and one more.
    #[must_use]
    pub fn and(self, codec: Codec) -> Self {
        Self(self.0 | 1 << codec.id())
    }

    /// Whether `codec` is among them.
    pub fn contains(self, codec: Codec) -> bool {
        self.and(codec) == self
    }

    /// Each of them, by number.
    pub fn iter(self) -> impl Iterator<Item = Codec> {
        (0..).map_while(Codec::from_id).filter(move |&codec| self.contains(codec))
    }
}

impl FromIterator<Codec> for Codecs {
    fn from_iter<I: IntoIterator<Item = Codec>>(codecs: I) -> Self {
        codecs.into_iter().fold(Self::default(), Self::and)
    }
}
