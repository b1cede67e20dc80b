//! Made-up facts, for trying a module with no broker at hand.

use std::sync::Arc;
use std::time::Duration;

use ottla_policy_sdk::{
    Assignment, Batch, ByteSize, Codec, Commit, LogFacts, Partition, PlacementFacts, Reader,
    Sample, Samples, Segment, Share, TierState, Timestamp, Topic, UploadFacts, Volume,
};

use crate::config::{Overrides, TopicDefaults};
use crate::policy::ask::{AppendFacts, Question};

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const RECORDS_PER_SEGMENT: i64 = 100_000;
const PARTITIONS_PER_TOPIC: usize = 10;
/// Every log reaches this far back, so that the default retention has something to do.
const LOG_AGE: Duration = Duration::from_hours(8 * 24);

/// Tiered, with a hotset of a day, and otherwise with the default configs.
fn topic(number: usize) -> Arc<Topic> {
    let overrides = [("local.retention.ms", "86400000"), ("compression.allowed.types", "lz4,zstd")];
    let overrides = Overrides::from(overrides.map(|(name, value)| (name.into(), value.into())));
    let config = TopicDefaults::default().resolve(&overrides, true);
    Topic::new(format!("topic-{number}")).with_configs(config.entries()).into()
}

fn volumes() -> impl Iterator<Item = Volume> {
    (1..=3).map(|id| {
        let volume = Volume::new(id, format!("rack-{id}"));
        let used = ByteSize::gib(250 * id as u64);
        volume
            .with_usage(used, ByteSize::gib(1000))
            .with_traffic(ByteSize::mib(20), ByteSize::mib(60))
    })
}

/// The older half is only in the tier, and the newest two are only local.
fn segment(position: usize, count: usize) -> Segment {
    let written = |position| NOW - LOG_AGE.mul_f64(1.0 - position as f64 / count as f64);
    let tier = match count - position {
        ..=2 => TierState::Local,
        _ if position < count / 2 => TierState::Remote,
        _ => TierState::Both,
    };
    let base = position as i64 * RECORDS_PER_SEGMENT;
    Segment::new(base..base + RECORDS_PER_SEGMENT, ByteSize::mib(100))
        .with_writes(written(position), written(position + 1))
        .with_largest_timestamp(written(position + 1))
        .with_tier(tier)
        .with_active(position + 1 == count)
}

/// Partitions with eight days of segments. Group `live` has caught up, and `lagging` is halfway.
fn log_facts(partitions: usize, segments_each: usize) -> LogFacts {
    let topics = Vec::from_iter((0..partitions.div_ceil(PARTITIONS_PER_TOPIC)).map(topic));
    let segments = Vec::from_iter((0..segments_each).map(|it| segment(it, segments_each)));
    let end = segments_each as i64 * RECORDS_PER_SEGMENT;
    let commits =
        [("live", end), ("lagging", end / 2)].map(|(id, at)| Commit::new(id, at).with_time(NOW));
    let partitions = (0..partitions).map(|number| {
        let (topic, index) = (number / PARTITIONS_PER_TOPIC, number % PARTITIONS_PER_TOPIC);
        Partition::new(topics[topic].clone(), index as i32)
            .with_segments(segments.iter().cloned())
            .with_replicas([number as i32 % 3 + 1])
            .with_commits(commits.clone())
            .with_readers(commits.iter().map(|commit| Reader::new(commit.offset, NOW)))
    });
    LogFacts::new(NOW).with_volumes(volumes()).with_partitions(partitions)
}

/// What JSON logs come to, roughly.
fn samples() -> Samples {
    let figures = [
        (Codec::Gzip, 22, 150),
        (Codec::Snappy, 30, 900),
        (Codec::Lz4, 30, 900),
        (Codec::Zstd, 17, 450),
    ];
    figures.into_iter().fold(Samples::default(), |samples, (codec, percent, speed)| {
        samples.with(codec, Sample::new(Share::percent(percent), ByteSize::mib(speed)))
    })
}

fn append(codec: Codec) -> AppendFacts {
    let batch = Batch::new(codec, ByteSize::kib(16), 100).with_allowed([Codec::Lz4, Codec::Zstd]);
    AppendFacts {
        topic: topic(0),
        batch: batch.with_load(Share::percent(20)).with_samples(samples()),
    }
}

fn upload() -> Question {
    let facts = UploadFacts::new(NOW, topic(0), 0, segment(8, 10));
    Question::Upload(facts.with_load(Share::percent(20)).with_samples(samples()))
}

/// A new topic with two replicas, beside as many partitions as it has.
fn placement(partitions: i32) -> Question {
    let placed = (0..partitions).map(|index| Assignment::new("topic-0", index, [index % 3 + 1]));
    let facts = PlacementFacts::new(NOW, volumes()).with_assignments(placed);
    Question::Placement(facts.with_requests(topic(1), 0..partitions, 2))
}

type Example = (&'static str, Question);

fn about_logs(name: &'static str, facts: LogFacts) -> [Example; 2] {
    [(name, Question::Hotset(facts.clone())), (name, Question::Retention(facts))]
}

/// Ordinary cases, and the corners in which a first draft tends to panic.
pub(super) fn for_checking() -> impl Iterator<Item = Example> {
    let empty = Segment::new(0..0, ByteSize::ZERO).with_writes(NOW, NOW).with_active(true);
    let unused = Partition::new(topic(0), 0).with_segments([empty]).with_replicas([1]);
    let unsampled =
        AppendFacts { topic: topic(0), batch: Batch::new(Codec::None, ByteSize::new(70), 1) };
    let others = [
        ("an uncompressed batch", Question::Append(append(Codec::None))),
        ("an LZ4 batch", Question::Append(append(Codec::Lz4))),
        ("a topic's first batch", Question::Append(unsampled)),
        ("a segment", upload()),
        ("a new topic", placement(6)),
    ];
    (about_logs("30 partitions of 16 segments", log_facts(30, 16)).into_iter())
        .chain(about_logs("an empty partition", log_facts(0, 0).with_partitions([unused])))
        .chain(others)
}

pub(super) fn for_timing() -> impl Iterator<Item = Example> {
    let others = [
        ("a batch", Question::Append(append(Codec::None))),
        ("a segment", upload()),
        ("1,000 partitions", placement(1000)),
    ];
    (about_logs("1,000 segments", log_facts(10, 100)).into_iter())
        .chain(about_logs("100,000 segments", log_facts(1000, 100)))
        .chain(others)
}
