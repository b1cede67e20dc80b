//! Spends no more time than it must on the way in, and a good deal on the way to the tier.

use ottla_policy_sdk::{
    Batch, Codec, Compression, CompressionAnswer, Share, Topic, UploadFacts, export,
};

/// The fields are the policy's parameters: `--param level=12`.
#[derive(serde::Deserialize)]
struct Archive {
    /// The level of zstd in the tier, 9 by default.
    level: Option<i32>,
}

export!(Archive: Compression);

impl Compression for Archive {
    fn on_append(&self, topic: &Topic, batch: &Batch) -> CompressionAnswer {
        // A standing answer is reused for the next batches, which saves the calls.
        match Codec::of_topic(topic).filter(|&codec| codec != batch.codec) {
            Some(codec) => CompressionAnswer::encode(codec, "compression.type says so").standing(),
            None => CompressionAnswer::keep("the producer's codec will do").standing(),
        }
    }

    fn on_upload(&self, facts: &UploadFacts) -> CompressionAnswer {
        if facts.samples.get(Codec::Zstd).is_some_and(|sample| sample.ratio > Share::percent(90)) {
            return CompressionAnswer::keep("it hardly shrinks");
        }
        CompressionAnswer::encode(Codec::Zstd.at_level(self.level.unwrap_or(9)), "kept for long")
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Sample, Samples, Segment, Timestamp};

    use super::*;

    #[test]
    fn only_a_segment_that_shrinks_is_compressed() {
        let choice = |ratio| {
            let sample = Sample::new(Share::percent(ratio), ByteSize::mib(400));
            let segment = Segment::new(0..500, ByteSize::mib(1));
            let facts = UploadFacts::new(Timestamp::EPOCH, Topic::new("clicks"), 0, segment)
                .with_samples(Samples::default().with(Codec::Zstd, sample));
            Archive { level: None }.on_upload(&facts).encoding
        };

        assert_eq!(choice(20), Some(Codec::Zstd.at_level(9)));
        assert_eq!(choice(100), None);
    }
}
