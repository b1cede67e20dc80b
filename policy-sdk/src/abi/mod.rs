//! How facts and answers cross the sandbox's wall, as `wit/policy.wit` lays down.
//!
//! This is for the broker and the `export!` macro. It is no part of the SDK's stable interface.

mod decode;
pub mod encode;
pub mod guest;

wit_bindgen::generate!({ world: "policy", generate_unused_types: true });

pub(crate) use ottla::policy::host;
pub use ottla::policy::types::{self, Column, Values};

/// Stands for an integer that is not there.
const ABSENT: i64 = i64::MIN;

const SEGMENT_COLUMNS: [&str; 8] = [
    "segment.base-offset",
    "segment.end-offset",
    "segment.bytes",
    "segment.largest-timestamp",
    "segment.first-write",
    "segment.last-write",
    "segment.last-read",
    "segment.flags",
];

// The bits of `segment.flags`.
const ACTIVE: i64 = 1;
const LOCAL: i64 = 2;
const REMOTE: i64 = 4;

/// The interface's `batch`.
pub type FlatBatch = (i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64);

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_millis(millis)
    }

    fn topic(name: &str, retention: &str) -> Arc<Topic> {
        Topic::new(name).with_configs([("retention.ms", retention), ("cleanup.policy", "")]).into()
    }

    fn volumes() -> [Volume; 2] {
        [
            Volume::new(1, "a").with_usage(ByteSize::mib(3), ByteSize::gib(1)).with_draining(true),
            Volume::new(7, "b").with_online(false).with_traffic(ByteSize::mib(2), ByteSize::mib(9)),
        ]
    }

    fn segment() -> Segment {
        Segment::new(10..20, ByteSize::kib(2))
            .with_largest_timestamp(at(5))
            .with_writes(at(6), at(7))
            .with_last_read(at(8))
            .with_tier(TierState::Both)
    }

    fn log_facts() -> LogFacts {
        let segments = [
            Segment::new(0..10, ByteSize::kib(1)).with_tier(TierState::Remote),
            segment(),
            Segment::new(20..30, ByteSize::kib(3)).with_active(true),
        ];
        let mut busy = Partition::new(topic("a", "1"), 4)
            .with_segments(segments)
            .with_log_start_offset(3)
            .with_last_stable_offset(22)
            .with_replicas([7, 1])
            .with_commits([
                Commit::new("g", 12).with_time(at(3)),
                Commit::new("h", -1).with_alive(false),
            ])
            .with_readers([Reader::new(25, at(98)), Reader::new(4, at(90))]);
        busy.high_watermark = 25;
        LogFacts::new(at(99)).with_volumes(volumes()).with_partitions([
            Partition::new(topic("a", "1"), 0),
            busy,
            Partition::new(topic("b", "2"), 0)
                .with_segments([segment()])
                .with_commits([Commit::new("g", 19)]),
            Partition::new(topic("c", "1"), 0),
        ])
    }

    #[test]
    fn log_facts_arrive_as_they_were_sent() {
        let facts = log_facts();
        let columns = encode::logs(&facts);
        assert_eq!(decode::logs(columns), facts);
    }

    #[test]
    fn equal_configs_are_sent_once() {
        let facts = log_facts();
        let columns = encode::logs(&facts);
        let values = columns.iter().find(|column| column.name == "config.value").unwrap();
        assert!(matches!(&values.values, Values::Texts(values) if values == &["1", "", "2", ""]));
    }

    #[test]
    fn placement_facts_arrive_as_they_were_sent() {
        let measured = Assignment::new("a", 0, [7, 1])
            .with_out_of_sync([7])
            .with_leader(1)
            .with_local_bytes(ByteSize::mib(3))
            .with_traffic(ByteSize::ZERO);
        let facts = PlacementFacts::new(at(1), volumes())
            .with_destinations([7])
            .with_keep_replicas(true)
            .with_assignments([measured, Assignment::new("b", 3, [1])])
            .with_requests(topic("a", "1"), 0..2, 2)
            .with_requests(topic("c", "2"), [5], 1)
            .with_goals(["RackAwareGoal"]);
        let columns = encode::placement(&facts);
        assert_eq!(decode::placement(columns), facts);
    }

    #[test]
    fn compression_facts_arrive_as_they_were_sent() {
        let samples = Samples::default()
            .with(Codec::Gzip, Sample::new(Share::thousandths(1003), ByteSize::mib(30)))
            .with(Codec::Zstd, Sample::new(Share::percent(12), ByteSize::gib(2)));
        let facts = UploadFacts::new(at(1), topic("a", "1"), 3, segment())
            .with_load(Share::percent(40))
            .with_samples(samples)
            .with_compressed_bytes(ByteSize::new(17));
        assert_eq!(decode::upload(encode::upload(&facts)), facts);
        assert_eq!(decode::topic(encode::topic(&facts.topic)), *facts.topic);
        let batch = Batch::new(Codec::Lz4, ByteSize::new(900), 12)
            .with_allowed([Codec::Zstd])
            .with_load(Share::percent(7))
            .with_samples(samples);
        assert_eq!(decode::batch(encode::batch(&batch)), Some(batch));
    }

    #[test]
    #[should_panic(expected = "needs the fact `segment.bytes`")]
    fn a_fact_that_an_older_broker_lacks_is_named() {
        let mut columns = encode::logs(&log_facts());
        columns.retain(|column| column.name != "segment.bytes");
        decode::logs(columns);
    }
}
