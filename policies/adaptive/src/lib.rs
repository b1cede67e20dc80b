//! Compresses where the broker's samples show a gain and there is time for it: quickly on append,
//! and hard for the tier.

use ottla_policy_sdk::{
    Batch, ByteSize, Codec, Compression, CompressionAnswer, Encoding, Samples, Share, Topic,
    UploadFacts, export,
};

/// The level at which the broker samples gzip and zstd.
const FAST: i32 = 1;

/// The policy and its parameters.
#[derive(Clone, Debug, serde::Deserialize)]
#[serde(default)]
pub struct Adaptive {
    /// Data that stays larger than this share of its size is left alone. 90% by default.
    pub max_ratio: Share,
    /// The same on append to a tiered topic. It is stricter, since the tier does better with whole
    /// chunks and gains little on what is compressed already. 25% by default.
    pub max_tiered_ratio: Share,
    /// What a codec must get through in a second to be used on append, counting only the share of
    /// the time that the broker has to spare. 100 MB by default.
    pub min_speed: ByteSize,
    /// A smaller batch is left alone, since it has too little to repeat. 1 KiB by default.
    pub min_batch: ByteSize,
    /// The level of zstd in the tier. 8 by default: on logs, higher ones gain little and cost much.
    pub level: Level,
    /// From this load on, uploads get level 1 instead. 70% by default.
    pub busy: Share,
}

impl Default for Adaptive {
    fn default() -> Self {
        Self {
            max_ratio: Share::percent(90),
            max_tiered_ratio: Share::percent(25),
            min_speed: ByteSize::new(100_000_000),
            min_batch: ByteSize::kib(1),
            level: Level(8),
            busy: Share::percent(70),
        }
    }
}

/// A level of zstd from 1 to 22. A type of its own has a wrong one refused when the policy loads.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(try_from = "i32")]
pub struct Level(i32);

impl TryFrom<i32> for Level {
    type Error = &'static str;

    fn try_from(level: i32) -> Result<Self, Self::Error> {
        (FAST..=22).contains(&level).then_some(Self(level)).ok_or("a level is from 1 to 22")
    }
}

export!(Adaptive: Compression);

impl Compression for Adaptive {
    fn on_append(&self, topic: &Topic, batch: &Batch) -> CompressionAnswer {
        if let Some(codec) = Codec::of_topic(topic) {
            return as_configured(topic, codec, batch).standing();
        }
        if batch.codec != Codec::None {
            return CompressionAnswer::keep("compressed already").standing();
        }
        if batch.allowed.iter().all(|codec| codec == Codec::None) {
            return CompressionAnswer::keep("compression.allowed.types is empty").standing();
        }
        if batch.samples == Samples::default() {
            // Not standing: samples are on their way, and a burst may be over in a second.
            return CompressionAnswer::keep("no samples yet");
        }
        match self.best_codec(topic, batch) {
            Err(reason) => CompressionAnswer::keep(reason).standing(),
            // Neither of these may stand, or it would be used for batches of the other size.
            Ok(_) if batch.bytes < self.min_batch => CompressionAnswer::keep("under min_batch"),
            Ok(best) => CompressionAnswer::encode(best, "the best ratio that there is time for"),
        }
    }

    fn on_upload(&self, facts: &UploadFacts) -> CompressionAnswer {
        let Some(sample) = facts.samples.get(Codec::Zstd) else {
            return if facts.segment.bytes - facts.compressed_bytes < facts.compressed_bytes {
                CompressionAnswer::keep("no sample, and mostly compressed already")
            } else {
                CompressionAnswer::encode(Codec::Zstd.at_level(FAST), "no sample")
            };
        };
        let (ratio, load) = (sample.ratio, facts.load);
        if ratio > self.max_ratio {
            return CompressionAnswer::keep(format!("a sample keeps {ratio} of its size"));
        }
        let level = if load < self.busy { self.level.0 } else { FAST };
        let reason = format!("a sample shrinks to {ratio}, and the load is {load}");
        CompressionAnswer::encode(Codec::Zstd.at_level(level), reason)
    }
}

impl Adaptive {
    /// The codec for an uncompressed batch, at the level that was sampled, or why there is none.
    fn best_codec(&self, topic: &Topic, batch: &Batch) -> Result<Encoding, &'static str> {
        let is_tiered = topic.configs.get("remote.storage.enable") == Some("true");
        let max_ratio = if is_tiered { self.max_tiered_ratio } else { self.max_ratio };
        let sampled = batch.allowed.iter().filter_map(|it| Some((it, batch.samples.get(it)?)));
        let mut gainful = sampled.filter(|(_, sample)| sample.ratio <= max_ratio).peekable();
        gainful.peek().ok_or("no allowed codec shrinks it enough")?;

        let spare = Share::thousandths(1000_u16.saturating_sub(batch.load.as_thousandths()));
        let (codec, _) = gainful
            .filter(|(_, sample)| spare.of(sample.per_second) >= self.min_speed)
            .min_by_key(|(_, sample)| sample.ratio)
            .ok_or("no allowed codec is fast enough at this load")?;
        Ok(codec.at_level(matches!(codec, Codec::Gzip | Codec::Zstd).then_some(FAST)))
    }
}

/// What Kafka does for a topic whose `compression.type` names a codec.
fn as_configured(topic: &Topic, codec: Codec, batch: &Batch) -> CompressionAnswer {
    let level = match codec {
        _ if codec == batch.codec => return CompressionAnswer::keep("as compression.type says"),
        Codec::Gzip => topic.configs.parse("compression.gzip.level"),
        Codec::Lz4 => topic.configs.parse("compression.lz4.level"),
        Codec::Zstd => topic.configs.parse("compression.zstd.level"),
        _ => None,
    };
    CompressionAnswer::encode(codec.at_level(level), "compression.type names another codec")
}

#[cfg(test)]
mod tests {
    use ottla_policy_sdk::Codec::{Gzip, Lz4, Snappy, Zstd};
    use ottla_policy_sdk::{Sample, Segment, Timestamp, from_parameters};

    use super::*;

    /// Each codec's ratio in percent, and its MiB a second.
    const LOGS: &[(Codec, u16, u64)] =
        &[(Gzip, 25, 90), (Snappy, 35, 600), (Lz4, 33, 700), (Zstd, 20, 300)];
    const RANDOM: &[(Codec, u16, u64)] = &[(Lz4, 100, 9000), (Zstd, 100, 2000)];

    fn samples(measured: &[(Codec, u16, u64)]) -> Samples {
        measured.iter().fold(Samples::default(), |samples, &(codec, ratio, speed)| {
            samples.with(codec, Sample::new(Share::percent(ratio), ByteSize::mib(speed)))
        })
    }

    /// Uncompressed logs, for a topic that allows these codecs.
    fn batch(allowed: &[Codec]) -> Batch {
        let batch = Batch::new(Codec::None, ByteSize::kib(16), 50);
        batch.with_allowed(allowed.to_vec()).with_samples(samples(LOGS))
    }

    /// The encoding, and whether the answer stands.
    fn on_append(configs: &[(&str, &str)], batch: Batch) -> (Option<Encoding>, bool) {
        let topic = Topic::new("t").with_configs(configs.iter().copied());
        let answer = Adaptive::default().on_append(&topic, &batch);
        (answer.encoding, answer.standing)
    }

    fn upload(measured: &[(Codec, u16, u64)]) -> UploadFacts {
        let segment = Segment::new(0..10, ByteSize::mib(100));
        UploadFacts::new(Timestamp::EPOCH, Topic::new("t"), 0, segment)
            .with_samples(samples(measured))
    }

    fn on_upload(facts: UploadFacts) -> Option<Encoding> {
        Adaptive::default().on_upload(&facts).encoding
    }

    #[test]
    fn a_busier_broker_takes_a_faster_codec_and_at_last_none() {
        for (load, expected) in
            [(0, Some(Zstd.at_level(1))), (75, Some(Lz4.into())), (90, None), (150, None)]
        {
            let batch = batch(&[Gzip, Snappy, Lz4, Zstd]).with_load(Share::percent(load));
            assert_eq!(on_append(&[], batch).0, expected, "{load}");
        }
    }

    #[test]
    fn only_an_allowed_codec_is_chosen() {
        assert_eq!(on_append(&[], batch(&[Gzip, Snappy])).0, Some(Snappy.into()));
        assert_eq!(on_append(&[], batch(&[])), (None, true));
    }

    #[test]
    fn what_is_random_or_compressed_is_left_alone_without_further_calls() {
        assert_eq!(on_append(&[], batch(&[Zstd]).with_samples(samples(RANDOM))), (None, true));
        let mut compressed = batch(&[Snappy, Zstd]);
        compressed.codec = Snappy;
        assert_eq!(on_append(&[], compressed), (None, true));
    }

    #[test]
    fn an_answer_that_depends_on_the_size_or_awaits_samples_does_not_stand() {
        assert_eq!(on_append(&[], batch(&[Zstd]).with_samples(samples(&[]))), (None, false));
        let mut batch = batch(&[Zstd]);
        assert_eq!(on_append(&[], batch.clone()), (Some(Zstd.at_level(1)), false));
        batch.bytes = ByteSize::new(1023);
        assert_eq!(on_append(&[], batch), (None, false));
    }

    #[test]
    fn a_tiered_topic_leaves_a_modest_gain_to_the_upload() {
        let tiered = [("remote.storage.enable", "true")];
        assert_eq!(on_append(&tiered, batch(&[Snappy, Lz4])), (None, true));
        assert_eq!(on_append(&tiered, batch(&[Lz4, Zstd])).0, Some(Zstd.at_level(1)));
    }

    #[test]
    fn an_explicit_compression_type_is_obeyed() {
        let gzip = [("compression.type", "gzip"), ("compression.gzip.level", "6")];
        assert_eq!(on_append(&gzip, batch(&[Gzip, Zstd])), (Some(Gzip.at_level(6)), true));
        let uncompressed = [("compression.type", "uncompressed")];
        assert_eq!(on_append(&uncompressed, batch(&[Zstd])), (None, true));
        let sent = Batch::new(Lz4, ByteSize::kib(1), 1);
        assert_eq!(on_append(&uncompressed, sent), (Some(Codec::None.into()), true));
    }

    #[test]
    fn an_upload_is_compressed_hard_unless_the_broker_is_busy() {
        assert_eq!(on_upload(upload(LOGS).with_load(Share::percent(69))), Some(Zstd.at_level(8)));
        assert_eq!(on_upload(upload(LOGS).with_load(Share::percent(70))), Some(Zstd.at_level(1)));
    }

    #[test]
    fn the_sample_decides_whether_an_upload_is_compressed() {
        assert_eq!(on_upload(upload(RANDOM)), None);
        let weakly_compressed =
            upload(&[(Zstd, 90, 500)]).with_compressed_bytes(ByteSize::mib(100));
        assert_eq!(on_upload(weakly_compressed), Some(Zstd.at_level(8)));
    }

    #[test]
    fn without_a_sample_an_upload_is_treated_as_by_default() {
        assert_eq!(on_upload(upload(&[])), Some(Zstd.at_level(1)));
        assert_eq!(on_upload(upload(&[]).with_compressed_bytes(ByteSize::mib(51))), None);
    }

    #[test]
    fn a_level_is_checked_when_the_policy_loads() {
        let policy: Adaptive = from_parameters(&[("level", "19")]).unwrap();
        assert_eq!(policy.on_upload(&upload(LOGS)).encoding, Some(Zstd.at_level(19)));
        let error = from_parameters::<Adaptive>(&[("level", "23")]).unwrap_err();
        assert_eq!(error.to_string(), "parameter `level`: a level is from 1 to 22");
    }
}
