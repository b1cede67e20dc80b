//! What the broker has measured of each codec, on the data that a question is about.

use serde::{Deserialize, Serialize};

use crate::{ByteSize, Codec, Share};

/// How one codec did on a piece of the data, at a fast level: 1 for gzip and zstd, and LZ4's
/// default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The output's size as a share of the input's. About 100% means incompressible.
    pub ratio: Share,
    /// How much input one core got through in a second.
    pub per_second: ByteSize,
}

impl Sample {
    /// A sample with these facts.
    pub fn new(ratio: Share, per_second: ByteSize) -> Self {
        Self { ratio, per_second }
    }
}

/// A [`Sample`] for each codec that has been tried. None has when a topic's first batches arrive,
/// and the slow ones are not tried on data that zstd cannot shrink.
///
/// ```
/// # use ottla_policy_sdk::{ByteSize, Codec, Sample, Samples, Share};
/// let zstd = Sample::new(Share::percent(20), ByteSize::mib(400));
/// let samples = Samples::default().with(Codec::Zstd, zstd);
/// assert_eq!((samples.get(Codec::Zstd), samples.get(Codec::Gzip)), (Some(zstd), None));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Samples {
    gzip: Option<Sample>,
    snappy: Option<Sample>,
    lz4: Option<Sample>,
    zstd: Option<Sample>,
}

impl Samples {
    /// How a codec did. There is nothing for [`Codec::None`].
    pub fn get(mut self, codec: Codec) -> Option<Sample> {
        *self.place(codec)?
    }

    /// Sets a codec's sample.
    #[must_use]
    pub fn with(mut self, codec: Codec, sample: Sample) -> Self {
        if let Some(place) = self.place(codec) {
            *place = Some(sample);
        }
        self
    }

    #[inline]
    fn place(&mut self, codec: Codec) -> Option<&mut Option<Sample>> {
        match codec {
            Codec::None => None,
            Codec::Gzip => Some(&mut self.gzip),
            Codec::Snappy => Some(&mut self.snappy),
            Codec::Lz4 => Some(&mut self.lz4),
            Codec::Zstd => Some(&mut self.zstd),
        }
    }

    /// By codec number, from 1.
    #[inline]
    pub(crate) fn from_array([gzip, snappy, lz4, zstd]: [Option<Sample>; 4]) -> Self {
        Self { gzip, snappy, lz4, zstd }
    }

    #[inline]
    pub(crate) fn to_array(self) -> [Option<Sample>; 4] {
        [self.gzip, self.snappy, self.lz4, self.zstd]
    }
}
