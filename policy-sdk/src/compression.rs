//! The compression decision.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{ByteSize, Codec, Codecs, Encoding, Samples, Segment, Share, Timestamp, Topic};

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
///         CompressionAnswer::keep("producers know best").standing()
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
    /// Asked for every produced batch while the producer waits, unless an answer is
    /// [standing](CompressionAnswer::standing).
    ///
    /// Not every consumer has every codec, so the choice is among [`Batch::allowed`]. Choosing the
    /// batch's own codec compresses it afresh.
    fn on_append(&self, topic: &Topic, batch: &Batch) -> CompressionAnswer;

    /// Asked before a segment is uploaded. Any codec will do: consumers get the original batches.
    fn on_upload(&self, facts: &UploadFacts) -> CompressionAnswer;
}

/// A batch as its producer sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Batch {
    /// The producer's codec.
    pub codec: Codec,
    /// Its size with that codec.
    pub bytes: ByteSize,
    /// How many records it holds.
    pub records: u32,
    /// What it may be stored with: its own codec, and [the topic's](Codecs::of_topic).
    pub allowed: Codecs,
    /// How much of its cores' time the broker has used over the last few seconds.
    pub load: Share,
    /// How each codec did on the uncompressed records of one of the topic's recent batches.
    pub samples: Samples,
}

impl Batch {
    /// A batch for an idle broker and a topic that allows no further codec, with no samples.
    pub fn new(codec: Codec, bytes: ByteSize, records: u32) -> Self {
        let allowed = Codecs::default().and(Codec::None).and(codec);
        Self { codec, bytes, records, allowed, load: Share::default(), samples: Samples::default() }
    }

    /// Adds to `allowed`.
    #[must_use]
    pub fn with_allowed(self, codecs: impl IntoIterator<Item = Codec>) -> Self {
        Self { allowed: codecs.into_iter().fold(self.allowed, Codecs::and), ..self }
    }

    /// Sets `load`.
    #[must_use]
    pub fn with_load(self, load: Share) -> Self {
        Self { load, ..self }
    }

    /// Sets `samples`.
    #[must_use]
    pub fn with_samples(self, samples: Samples) -> Self {
        Self { samples, ..self }
    }
}

/// A segment that is about to be uploaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// How much of its cores' time the broker has used over the last few seconds.
    pub load: Share,
    /// How each codec did on a piece of this segment, as it is stored.
    pub samples: Samples,
}

impl UploadFacts {
    /// The upload of a segment without compressed batches or samples, by an idle broker.
    pub fn new(
        now: Timestamp,
        topic: impl Into<Arc<Topic>>,
        partition: i32,
        segment: Segment,
    ) -> Self {
        let (compressed_bytes, load, samples) = Default::default();
        Self { now, topic: topic.into(), partition, segment, compressed_bytes, load, samples }
    }

    /// Sets `compressed_bytes`.
    #[must_use]
    pub fn with_compressed_bytes(self, compressed_bytes: ByteSize) -> Self {
        Self { compressed_bytes, ..self }
    }

    /// Sets `load`.
    #[must_use]
    pub fn with_load(self, load: Share) -> Self {
        Self { load, ..self }
    }

    /// Sets `samples`.
    #[must_use]
    pub fn with_samples(self, samples: Samples) -> Self {
        Self { samples, ..self }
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
    /// Whether the answer is [standing](Self::standing()).
    pub standing: bool,
}

impl CompressionAnswer {
    /// Leaves the data as it is.
    pub fn keep(reason: impl Into<Cow<'static, str>>) -> Self {
        Self { encoding: None, reason: reason.into(), standing: false }
    }

    /// Stores the data with a [`Codec`], or with one [at a level](Codec::at_level).
    pub fn encode(encoding: impl Into<Encoding>, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { encoding: Some(encoding.into()), ..Self::keep(reason) }
    }

    /// Lets the broker use this answer, for up to a second, for the topic's further batches with
    /// the same codec. That saves the call, and suits any answer that does not depend on a batch's
    /// size or record count.
    #[must_use]
    pub fn standing(self) -> Self {
        Self { standing: true, ..self }
    }
}
