//! The compression decision.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{ByteSize, Segment, Timestamp, Topic};

/// Decides with which codec a batch is stored, and a segment uploaded.
///
/// If it fails, the default decides.
///
/// ```
/// use ottla_policy_sdk::{Batch, Codec, Compression, CompressionAnswer, Topic, UploadFacts, export};
///
/// /// Spends no time on the way in, and a lot on the way to the bucket.
/// #[derive(serde::Deserialize)]
/// struct Archive {
///     level: i32,
/// }
///
/// impl Compression for Archive {
///     fn on_append(&self, _: &Topic, _: &Batch) -> CompressionAnswer {
///         CompressionAnswer::keep("producers know best")
///     }
///
///     fn on_upload(&self, _: &UploadFacts) -> CompressionAnswer {
///         CompressionAnswer::encode(Codec::Zstd.at_level(self.level), "kept for years")
///     }
/// }
///
/// export!(Archive: Compression);
/// ```
pub trait Compression {
    /// Asked for every produced batch, while the producer waits.
    ///
    /// Not every consumer has every codec, so the choice is between the batch's own codec, that of
    /// the topic's `compression.type`, and none. Choosing the batch's own compresses it afresh.
    fn on_append(&self, topic: &Topic, batch: &Batch) -> CompressionAnswer;

    /// Asked before a segment is uploaded. Any codec will do: consumers get the original batches.
    fn on_upload(&self, facts: &UploadFacts) -> CompressionAnswer;
}

/// One of Kafka's compression codecs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
        match topic.configs.get("compression.type")? {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// A batch as its producer sent it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// The producer's codec.
    pub codec: Codec,
    /// Its size with that codec.
    pub bytes: ByteSize,
    /// How many records it holds.
    pub records: u32,
}

impl Batch {
    /// A batch with these facts.
    pub fn new(codec: Codec, bytes: ByteSize, records: u32) -> Self {
        Self { codec, bytes, records }
    }
}

/// A segment that is about to be uploaded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UploadFacts {
    /// The broker's clock.
    pub now: Timestamp,
    /// The segment's topic.
    pub topic: Arc<Topic>,
    /// The index of the segment's partition.
    pub partition: i32,
    /// The segment.
    pub segment: Segment,
    /// How much of the segment is in batches that are compressed already.
    pub compressed_bytes: ByteSize,
}

impl UploadFacts {
    /// The upload of a segment without compressed batches.
    pub fn new(
        now: Timestamp,
        topic: impl Into<Arc<Topic>>,
        partition: i32,
        segment: Segment,
    ) -> Self {
        Self { now, topic: topic.into(), partition, segment, compressed_bytes: ByteSize::ZERO }
    }

    /// Sets `compressed_bytes`.
    #[must_use]
    pub fn with_compressed_bytes(self, compressed_bytes: ByteSize) -> Self {
        Self { compressed_bytes, ..self }
    }
}

/// What a [`Compression`] policy wants done.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CompressionAnswer {
    /// `None` keeps the data as it is.
    pub encoding: Option<Encoding>,
    /// A few words for the operator. A literal costs nothing.
    pub reason: Cow<'static, str>,
}

impl CompressionAnswer {
    /// Leaves the data as it is.
    pub fn keep(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { encoding: None, reason: reason.into() }
    }

    /// Stores the data with a [`Codec`], or with one [at a level](Codec::at_level).
    pub fn encode(encoding: impl Into<Encoding>, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { encoding: Some(encoding.into()), reason: reason.into() }
    }
}
