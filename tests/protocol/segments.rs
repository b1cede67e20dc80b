//! Segments on the local disk: rolling and retention.

use std::fs;
use std::path::Path;

use kafka_protocol::ResponseError::OffsetOutOfRange;

use crate::harness::*;

const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");

fn base_offsets(setup: &Setup) -> Vec<i64> {
    let base_offset = |path: &Path| path.file_stem()?.to_str()?.parse().ok();
    setup.segments("events").iter().map(|path| base_offset(path).unwrap()).collect()
}

#[test]
fn a_segment_rolls_before_it_would_outgrow_its_size() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[SMALL_SEGMENTS]);
    let values = client.fill("events", 5);
    assert!(client.values("events") == values);

    let setup = broker.stop();
    assert_eq!(base_offsets(&setup), [0, 2, 4]);
    let stored = setup.segments("events").into_iter().map(|path| fs::read(path).unwrap());
    let stored = stored.flat_map(|bytes| records(&Some(bytes.into())));
    assert!(stored.map(|record| record.value.unwrap()).eq(values));
}

#[test]
fn a_segment_rolls_when_it_is_old() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("segment.ms", "100")]);
    eventually("a second segment begins", || {
        client.append("events", &Batch::of(["tick"]));
        base_offsets(&broker.setup).len() > 1
    });
    assert_eq!(client.values("events").len() as i64, client.offset("events", LATEST));
}

#[test]
fn retention_by_size_deletes_whole_segments_and_never_goes_below_the_limit() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[SMALL_SEGMENTS, ("retention.bytes", "1500000")]);
    let values = client.fill("events", 9);
    eventually("two segments are gone", || base_offsets(&broker.setup) == [4, 6, 8]);
    assert!(broker.metric("ottla_policy_calls_total", &[r#"decision="retention""#]) > 0.0);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert!(client.values("events") == values[4..]);
    assert_eq!(client.fetch("events", 0, 4).log_start_offset, 4);
    assert_eq!(error(client.fetch("events", 0, 3).error_code), Some(OffsetOutOfRange));
}

#[test]
fn retention_by_time_follows_the_records_timestamps() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[SMALL_SEGMENTS]);
    let (now, yesterday) = (now_ms(), now_ms() - 86_400_000);
    for time in [yesterday, yesterday, yesterday, now, yesterday, yesterday] {
        client.append("events", &Batch::of([noise(0, FILLER_BYTES)]).timestamps([time]));
    }
    client.set_topic_config("events", "retention.ms", "3600000");
    eventually("the first segment expires", || client.offset("events", EARLIEST) > 0);
    assert_eq!(client.offset("events", EARLIEST), 2);
}

#[test]
fn retention_goes_by_the_brokers_time_on_a_topic_that_stamps_it() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    let (an_hour, stamping) = (("retention.ms", "3600000"), "message.timestamp.type");
    client.create_topic("stamped", 1, &[an_hour, (stamping, "LogAppendTime")]);
    client.create_topic("control", 1, &[an_hour]);
    let old = Batch::of(["a"]).timestamps([now_ms() - 86_400_000]);
    client.append("stamped", &old);
    // The second expiry takes a pass that began after the first append.
    for end in 1..=2 {
        client.append("control", &old);
        eventually("the other topic expires", || client.offset("control", EARLIEST) == end);
    }
    assert_eq!(client.values("stamped"), ["a"]);
}

#[test]
fn offsets_go_on_after_everything_has_expired() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("retention.ms", "1")]);
    client.append("events", &Batch::of(["a", "b", "c"]));
    eventually("the active segment expires", || client.offset("events", EARLIEST) == 3);

    let broker = broker.kill().start();
    assert_eq!(broker.client().append("events", &Batch::of(["d"])), 3);
}

#[test]
fn deleting_a_topic_frees_its_files() {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[SMALL_SEGMENTS]);
    client.fill("events", 3);
    assert_eq!(base_offsets(&broker.setup), [0, 2]);
    client.delete_topic("events");
    eventually("the files are gone", || broker.setup.segments("events").is_empty());
}
