//! What a start makes of damaged files: it cuts a torn tail, and nothing else.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use kafka_protocol::ResponseError::{KafkaStorageError, NotLeaderOrFollower};

use crate::harness::*;

/// Without checkpoints, so that a start after `kill -9` has every batch to check.
fn start() -> Broker {
    let broker = Setup::new().set("log.flush.offset.checkpoint.interval.ms", 3_600_000).start();
    broker.client().create_topic("events", 1, &[]);
    broker
}

/// Flips a bit in the first record of a segment. A second call flips it back.
fn flip_a_bit(segment: &Path) {
    let mut bytes = fs::read(segment).unwrap();
    bytes[field::RECORDS + 10] ^= 1;
    fs::write(segment, bytes).unwrap();
}

/// The broker must name the file, leave it as it is, refuse its partition and serve the others.
fn assert_set_aside(setup: Setup, segment: &Path) -> Broker {
    let before = fs::read(segment).ok();
    let broker = setup.start();
    assert!(broker.log().contains(segment.to_str().unwrap()));
    let mut client = broker.client();
    let codes = [
        client.produce("events", 0, &Batch::of(["a"])).error_code,
        client.fetch("events", 0, 0).error_code,
        client.list_offset("events", LATEST).error_code,
    ];
    assert_eq!(codes.map(error), [Some(KafkaStorageError); 3]);
    client.call(12, &metadata_request(&["other"]));
    client.append("other", &Batch::of(["a"]));
    assert!(fs::read(segment).ok() == before);
    broker
}

#[test]
fn a_torn_tail_is_cut_and_the_log_goes_on_from_there() {
    let next =
        |offset: i64| Batch::of([noise(0, 1000)]).forge(field::BASE_OFFSET, offset.to_be_bytes());
    let tails = [
        next(1).encode()[..20].to_vec(),
        next(2).encode()[..500].to_vec(),
        vec![0; 8192],
        // A power cut can keep a later page and drop an earlier one.
        [next(4).forge(field::CRC, [0; 4]).encode(), next(5).encode()].concat(),
    ];
    let mut broker = start();
    for (offset, tail) in (0..).zip(tails) {
        assert_eq!(broker.client().append("events", &Batch::of([offset.to_string()])), offset);
        let setup = broker.kill();
        let segment = OpenOptions::new().append(true).open(&setup.segments("events")[0]);
        segment.unwrap().write_all(&tail).unwrap();
        broker = setup.start();
    }
    assert_eq!(broker.client().values("events"), ["0", "1", "2", "3"]);
    let stored = fs::read(&broker.stop().segments("events")[0]).unwrap();
    assert_eq!(records(&Some(stored.into())).len(), 4);
}

#[test]
fn indexes_are_rebuilt_from_the_segments() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[("segment.bytes", "1048576")]);
    let values = broker.client().fill("events", 5);
    let setup = broker.stop();
    let indexes = files(&setup.data_dir(), "index");
    fs::remove_file(&indexes[0]).unwrap();
    fs::write(&indexes[1], noise(0, 100)).unwrap();

    let broker = setup.start();
    assert!(broker.client().values("events") == values);
    assert_eq!(broker.client().offset("events", 0), 0);
}

#[test]
fn small_appends_that_a_power_cut_took_from_their_segment_are_restored() {
    let broker = start();
    for value in ["a", "b", "c"] {
        broker.client().append("events", &Batch::of([value]));
    }
    let setup = broker.kill();
    fs::write(&setup.segments("events")[0], "").unwrap();
    assert_eq!(setup.start().client().values("events"), ["a", "b", "c"]);
}

#[test]
fn damage_in_synced_data_is_reported_at_every_start_and_never_cut() {
    let broker = start();
    let values = broker.client().fill("events", 3);
    let setup = broker.kill();
    let segment = setup.segments("events").remove(0);
    flip_a_bit(&segment);

    let setup = assert_set_aside(setup, &segment).kill();
    let setup = assert_set_aside(setup, &segment).stop();
    let setup = assert_set_aside(setup, &segment).stop();
    flip_a_bit(&segment);
    assert!(setup.start().client().values("events") == values);
}

#[test]
fn a_client_too_old_for_the_storage_error_gets_one_that_it_retries() {
    let broker = start();
    broker.client().fill("events", 3);
    let setup = broker.kill();
    flip_a_bit(&setup.segments("events")[0]);

    let broker = setup.start();
    let mut client = broker.client();
    let produce = produce_request("events", 0, Batch::of(["a"]).encode());
    let fetch = fetch_request("events", &[(0, 0)]);
    for (produce_version, fetch_version, expected) in
        [(3, 5, NotLeaderOrFollower), (4, 6, KafkaStorageError)]
    {
        let codes = [
            client.call(produce_version, &produce).responses[0].partition_responses[0].error_code,
            client.call(fetch_version, &fetch).responses[0].partitions[0].error_code,
        ];
        assert_eq!(codes.map(error), [Some(expected); 2]);
    }
}

#[test]
fn a_segment_that_has_shrunk_or_gone_is_not_taken_for_a_shorter_log() {
    let broker = start();
    broker.client().append("events", &Batch::of(["a"]));
    broker.client().append("events", &Batch::of(["b"]));
    let setup = broker.stop();
    let segment = setup.segments("events").remove(0);
    let whole = fs::read(&segment).unwrap();

    fs::write(&segment, &whole[..whole.len() / 2]).unwrap();
    let setup = assert_set_aside(setup, &segment).stop();
    fs::remove_file(&segment).unwrap();
    let setup = assert_set_aside(setup, &segment).stop();
    fs::write(&segment, whole).unwrap();
    assert_eq!(setup.start().client().values("events"), ["a", "b"]);
}

#[test]
fn a_damaged_segment_is_not_uploaded_or_evicted() {
    let broker = start();
    broker.client().set_topic_config("events", "segment.bytes", "1048576");
    broker.client().fill("events", 3);
    let setup = broker.stop();
    let segment = setup.segments("events").remove(0);
    flip_a_bit(&segment);

    let broker = setup.tiered().brisk().start();
    let mut client = broker.client();
    client.set_topic_config("events", "remote.storage.enable", "true");
    client.set_topic_config("events", "local.retention.bytes", "1");
    eventually("the partition is offline", || {
        error(client.list_offset("events", LATEST).error_code) == Some(KafkaStorageError)
    });
    assert!(broker.log().contains("restart with --set log.accept.lost.offsets=events-0:0-0"));
    assert!(segment.exists() && broker.setup.objects().is_empty());
}
