//! Remembers a topic's standing answers, each in one word, so that using one takes no lock.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use ottla_policy_sdk::{Codec, Encoding};

// From the top: the epoch in 32 bits, a level in 24, three flags and a codec.
const IS_SET: u64 = 1 << 7;
const ENCODES: u64 = 1 << 6;
const HAS_LEVEL: u64 = 1 << 5;
const CODEC: u64 = HAS_LEVEL - 1;

/// By the producer's codec.
#[derive(Default)]
pub(super) struct Standing([AtomicU64; 5]);

impl Standing {
    /// The answer for batches with `codec`, if it was given in this `epoch`.
    #[inline]
    pub fn get(&self, codec: Codec, epoch: u32) -> Option<Option<Encoding>> {
        let word = self.0.get(usize::from(codec.id()))?.load(Relaxed);
        (word >> 32 == u64::from(epoch) && word & IS_SET != 0).then(|| {
            let codec = (word & ENCODES != 0).then(|| Codec::from_id((word & CODEC) as u8))??;
            Some(codec.at_level((word & HAS_LEVEL != 0).then_some(word as i32 >> 8)))
        })
    }

    /// The level must be one that its codec has.
    pub fn set(&self, codec: Codec, epoch: u32, answer: Option<Encoding>) {
        let answer = answer.map_or(0, |Encoding { codec, level, .. }| {
            let level = level.map_or(0, |level| HAS_LEVEL | u64::from((level << 8) as u32));
            ENCODES | level | u64::from(codec.id())
        });
        if let Some(word) = self.0.get(usize::from(codec.id())) {
            word.store(u64::from(epoch) << 32 | IS_SET | answer, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_comes_back_only_for_its_codec_and_epoch() {
        let standing = Standing::default();
        assert_eq!(standing.get(Codec::Lz4, 0), None);
        let levels = [None, Some(0), Some(22), Some(-131_072)].map(|it| Codec::Zstd.at_level(it));
        for answer in levels.map(Some).into_iter().chain([None, Some(Codec::None.into())]) {
            standing.set(Codec::Lz4, u32::MAX, answer);
            assert_eq!(standing.get(Codec::Lz4, u32::MAX), Some(answer));
            assert_eq!(standing.get(Codec::Lz4, 0), None);
            assert_eq!(standing.get(Codec::Gzip, u32::MAX), None);
        }
    }
}
