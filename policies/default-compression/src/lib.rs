//! Kafka's `compression.type` and its levels on append, and a cheap codec for the tier.

use ottla_policy_sdk::{Batch, Codec, Compression, CompressionAnswer, Topic, UploadFacts, export};

/// It has no parameters.
#[derive(serde::Deserialize)]
pub struct KafkaCompression;

export!(KafkaCompression: Compression);

impl Compression for KafkaCompression {
    fn on_append(&self, topic: &Topic, batch: &Batch) -> CompressionAnswer {
        let Some(codec) = Codec::of_topic(topic).filter(|&codec| codec != batch.codec) else {
            return CompressionAnswer::keep("compression.type accepts the producer's codec")
                .standing();
        };
        let level = match codec {
            Codec::Gzip => topic.configs.parse("compression.gzip.level"),
            Codec::Lz4 => topic.configs.parse("compression.lz4.level"),
            Codec::Zstd => topic.configs.parse("compression.zstd.level"),
            _ => None,
        };
        CompressionAnswer::encode(codec.at_level(level), "compression.type names another codec")
            .standing()
    }

    fn on_upload(&self, facts: &UploadFacts) -> CompressionAnswer {
        let uncompressed = facts.segment.bytes - facts.compressed_bytes;
        if uncompressed < facts.compressed_bytes {
            CompressionAnswer::keep("mostly compressed already")
        } else {
            CompressionAnswer::encode(Codec::Zstd.at_level(1), "mostly uncompressed")
        }
    }
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::{ByteSize, Encoding, Segment, Timestamp};

    use super::*;

    fn on_append(compression_type: &str, sent: Codec) -> Option<Encoding> {
        let topic = Topic::new("t").with_configs([
            ("compression.type", compression_type),
            ("compression.gzip.level", "-1"),
            ("compression.lz4.level", "9"),
            ("compression.zstd.level", "12"),
        ]);
        let answer = KafkaCompression.on_append(&topic, &Batch::new(sent, ByteSize::kib(1), 1));
        assert!(answer.standing, "no answer depends on the batch's size");
        answer.encoding
    }

    #[test]
    fn a_batch_that_the_topic_accepts_is_kept() {
        assert_eq!(on_append("producer", Codec::Gzip), None);
        assert_eq!(on_append("producer", Codec::None), None);
        assert_eq!(on_append("zstd", Codec::Zstd), None);
        assert_eq!(on_append("uncompressed", Codec::None), None);
    }

    #[test]
    fn any_other_batch_gets_the_topics_codec_and_level() {
        assert_eq!(on_append("gzip", Codec::None), Some(Codec::Gzip.at_level(-1)));
        assert_eq!(on_append("lz4", Codec::Zstd), Some(Codec::Lz4.at_level(9)));
        assert_eq!(on_append("zstd", Codec::Lz4), Some(Codec::Zstd.at_level(12)));
        assert_eq!(on_append("snappy", Codec::Lz4), Some(Codec::Snappy.into()));
        assert_eq!(on_append("uncompressed", Codec::Lz4), Some(Codec::None.into()));
    }

    #[test]
    fn an_upload_is_compressed_unless_most_of_it_already_is() {
        let segment = Segment::new(0..10, ByteSize::new(100));
        let facts = UploadFacts::new(Timestamp::EPOCH, Topic::new("t"), 0, segment);
        let choice = |compressed| {
            let facts = facts.clone().with_compressed_bytes(ByteSize::new(compressed));
            KafkaCompression.on_upload(&facts).encoding
        };
        assert_eq!(choice(50), Some(Codec::Zstd.at_level(1)));
        assert_eq!(choice(51), None);
    }
}
