//! Between the SDK's codecs and the broker's own.

use ottla_policy_sdk as sdk;

use crate::record::{Codec, Compression};

impl From<Codec> for sdk::Codec {
    fn from(codec: Codec) -> Self {
        match codec {
            Codec::None => Self::None,
            Codec::Gzip => Self::Gzip,
            Codec::Snappy => Self::Snappy,
            Codec::Lz4 => Self::Lz4,
            Codec::Zstd => Self::Zstd,
        }
    }
}

impl From<sdk::Encoding> for Compression {
    fn from(encoding: sdk::Encoding) -> Self {
        let codec = Codec::ALL.into_iter().find(|&codec| encoding.codec == codec.into());
        Self { codec: codec.unwrap_or(Codec::None), level: encoding.level }
    }
}
