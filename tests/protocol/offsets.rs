//! ListOffsets, and leader epochs.

use bytes::{Buf, BufMut};
use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::*;

use crate::harness::*;

/// An array of one topic, `events`, with an array of one partition, whose fields follow.
const ONE_PARTITION: &[u8] = b"\0\0\0\x01\0\x06events\0\0\0\x01";

/// The offset and timestamp that a lookup finds.
fn find(client: &mut Client, topic: &str, timestamp: i64) -> (i64, i64) {
    let found = client.list_offset(topic, timestamp);
    assert_eq!(error(found.error_code), None);
    (found.offset, found.timestamp)
}

fn leader_epoch(client: &mut Client) -> i32 {
    client.describe("events").partitions[0].leader_epoch
}

fn epoch_request(current: i32, asked: i32) -> OffsetForLeaderEpochRequest {
    let partition = OffsetForLeaderPartition::default()
        .with_current_leader_epoch(current)
        .with_leader_epoch(asked);
    let topic =
        OffsetForLeaderTopic::default().with_topic(text("events")).with_partitions(vec![partition]);
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}

#[test]
fn every_version_lists_both_ends_and_finds_a_time() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let now = now_ms();
    client.append("events", &Batch::of(["a", "b", "c"]).timestamps(now..));
    let epoch = leader_epoch(&mut client);
    for (asked, offset, timestamp) in [(EARLIEST, 0, -1), (LATEST, 3, -1), (now + 1, 1, now + 1)] {
        for version in 1..=10 {
            let request =
                list_offsets_request("events", asked).with_isolation_level((version > 5).into());
            let found = &client.call(version, &request).topics[0].partitions[0];
            assert_eq!((error(found.error_code), found.offset), (None, offset));
            assert_eq!(found.timestamp, timestamp);
            assert_eq!(found.leader_epoch, if version >= 4 { epoch } else { -1 });
        }
        assert_eq!(find(&mut client, "events", asked), (offset, timestamp));
    }
}

#[test]
fn version_0_answers_with_a_list_of_offsets() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of(["a", "b", "c"]));
    for (asked, offset) in [(EARLIEST, 0), (LATEST, 3)] {
        let mut body = [b"\xff\xff\xff\xff", ONE_PARTITION].concat();
        body.put_i32(0);
        body.put_i64(asked);
        body.put_i32(1);
        let mut reply =
            client.call_raw::<ListOffsetsRequest>(0, &body).split_off(ONE_PARTITION.len());
        assert_eq!((reply.get_i32(), error(reply.get_i16())), (0, None));
        assert_eq!((reply.get_i32(), reply.get_i64(), reply.len()), (1, offset, 0));
    }
}

#[test]
fn an_empty_log_has_ends_but_no_record_to_find() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let asked = [
        LATEST,
        EARLIEST,
        EARLIEST_LOCAL,
        MAX_TIMESTAMP,
        LATEST_TIERED,
        EARLIEST_PENDING_UPLOAD,
        0,
    ];
    assert_eq!(asked.map(|asked| client.offset("events", asked)), [0, 0, 0, -1, -1, -1, -1]);
    let missing = client.list_offset("missing", LATEST);
    assert_eq!((error(missing.error_code), missing.offset), (Some(UnknownTopicOrPartition), -1));
}

#[test]
fn a_special_timestamp_needs_the_version_that_introduced_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    for (asked, too_old) in [
        (MAX_TIMESTAMP, 6),
        (EARLIEST_LOCAL, 7),
        (LATEST_TIERED, 8),
        (EARLIEST_PENDING_UPLOAD, 10),
        (-7, 10),
    ] {
        let response = client.call(too_old, &list_offsets_request("events", asked));
        assert_eq!(
            error(response.topics[0].partitions[0].error_code),
            Some(UnsupportedVersion),
            "{asked}"
        );
    }
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it_however_unordered_the_log() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("segment.bytes", "1048576")]);
    let start = now_ms() - 100_000;
    let mut random = fastrand::Rng::with_seed(1);
    let timestamps: Vec<_> = (0..600).map(|n| start + n * 10 + random.i64(0..400)).collect();
    for (chunk, codec) in timestamps.chunks(5).zip(Codec::ALL.into_iter().cycle()) {
        let values = chunk.iter().map(|&seed| noise(seed as u64, 4000));
        client.append("events", &Batch::of(values).timestamps(chunk.to_vec()).codec(codec));
    }
    assert!(broker.setup.segments("events").len() > 1);

    let check = |broker: &Broker| {
        let mut client = broker.client();
        let first_from = |time| (0..).zip(timestamps.clone()).find(|&(_, actual)| actual >= time);
        for time in (start - 50..start + 6500).step_by(37).chain([0, i64::MAX]) {
            assert_eq!(find(&mut client, "events", time), first_from(time).unwrap_or((-1, -1)));
        }
        let largest = *timestamps.iter().max().unwrap();
        assert_eq!(Some(find(&mut client, "events", MAX_TIMESTAMP)), first_from(largest));
    };
    check(&broker);
    let broker = broker.kill().start();
    check(&broker);
    check(&broker.stop().start());
}

#[test]
fn the_times_of_one_batch_may_lie_decades_apart() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let now = now_ms();
    client.append("events", &Batch::of(["a", "b"]).timestamps([1, now]));
    assert_eq!(find(&mut client, "events", 2), (1, now));
}

#[test]
fn each_partition_is_answered_in_request_order_and_errors_keep_their_index() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[]);
    let unknown = Some(UnknownTopicOrPartition);
    let expected = [(2, None), (9, unknown), (0, None), (-1, unknown)];

    let (mut list, mut ends) = (list_offsets_request("events", LATEST), epoch_request(-1, 0));
    let (time, end) = (list.topics[0].partitions.remove(0), ends.topics[0].partitions.remove(0));
    for (index, _) in expected {
        list.topics[0].partitions.push(time.clone().with_partition_index(index));
        ends.topics[0].partitions.push(end.clone().with_partition(index));
    }
    let listed = client.call(7, &list).topics.remove(0).partitions;
    assert!(listed.iter().map(|it| (it.partition_index, error(it.error_code))).eq(expected));
    let ended = client.call(4, &ends).topics.remove(0).partitions;
    assert!(ended.iter().map(|it| (it.partition, error(it.error_code))).eq(expected));
}

/// Older releases of sarama leave it at -1.
#[test]
fn a_wrong_max_timestamp_in_the_header_is_corrected() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let mut time = now_ms() - 100_000;
    for codec in Codec::ALL {
        for claimed in [-1, time + 50_000] {
            time += 10;
            let batch =
                Batch::of(["a", "b", "c"]).timestamps([time, time + 5, time + 1]).codec(codec);
            let base =
                client.append("events", &batch.forge(field::MAX_TIMESTAMP, claimed.to_be_bytes()));
            assert_eq!(find(&mut client, "events", time + 2), (base + 1, time + 5));
            assert_eq!(find(&mut client, "events", MAX_TIMESTAMP), (base + 1, time + 5));
        }
    }
    assert_eq!(client.values("events").len(), 36);
}

#[test]
fn an_unclean_start_begins_a_new_epoch_where_the_old_one_ends() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of(["a", "b"]));
    let old = leader_epoch(&mut client);

    let broker = broker.kill().start();
    let mut client = broker.client();
    let new = leader_epoch(&mut client);
    assert!(new > old);
    client.append("events", &Batch::of(["c"]));

    let broker = broker.stop().start();
    let mut client = broker.client();
    assert_eq!(leader_epoch(&mut client), new);
    let stamped = client.consume("events", 0, 0).into_iter().map(|r| r.partition_leader_epoch);
    assert_eq!(stamped.collect::<Vec<_>>(), [old, old, new]);
    assert_eq!(client.list_offset("events", EARLIEST).leader_epoch, old);
    assert_eq!(client.list_offset("events", LATEST).leader_epoch, new);

    for (asked, expected) in [(old, (old, 2)), (new, (new, 3)), (new + 1, (-1, -1))] {
        for version in 2..=4 {
            let end = &client.call(version, &epoch_request(new, asked)).topics[0].partitions[0];
            assert_eq!(
                (error(end.error_code), (end.leader_epoch, end.end_offset)),
                (None, expected)
            );
        }
        for version in 0..=1 {
            let body = [ONE_PARTITION, &[0; 4], &asked.to_be_bytes()].concat();
            let mut reply = client
                .call_raw::<OffsetForLeaderEpochRequest>(version, &body)
                .split_off(ONE_PARTITION.len());
            assert_eq!((error(reply.get_i16()), reply.get_i32()), (None, 0));
            assert!(version == 0 || reply.get_i32() == expected.0);
            assert_eq!((reply.get_i64(), reply.len()), (expected.1, 0));
        }
    }
}

/// Too low an answer looks like truncation, and rewinds consumers.
#[test]
fn an_epoch_without_records_ends_no_earlier_than_the_records_before_it() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[]);
    broker.client().append("events", &Batch::of(["a", "b"]));
    let broker = broker.kill().start().kill().start();
    let mut client = broker.client();
    for asked in 0..=leader_epoch(&mut client) {
        let end = &client.call(4, &epoch_request(-1, asked)).topics[0].partitions[0];
        assert_eq!(end.end_offset, 2, "epoch {asked}");
    }
}

#[test]
fn a_request_from_another_epoch_is_fenced() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[]);
    let broker = broker.kill().start();
    let mut client = broker.client();
    let epoch = leader_epoch(&mut client);
    for (claimed, expected) in [
        (-1, None),
        (epoch, None),
        (epoch - 1, Some(FencedLeaderEpoch)),
        (-2, Some(FencedLeaderEpoch)),
        (epoch + 1, Some(UnknownLeaderEpoch)),
    ] {
        let mut fetch = fetch_request("events", &[(0, 0)]);
        fetch.topics[0].partitions[0].current_leader_epoch = claimed;
        let mut list = list_offsets_request("events", LATEST);
        list.topics[0].partitions[0].current_leader_epoch = claimed;
        let codes = [
            client.call(FETCH_VERSION, &fetch).responses[0].partitions[0].error_code,
            client.call(7, &list).topics[0].partitions[0].error_code,
            client.call(4, &epoch_request(claimed, epoch)).topics[0].partitions[0].error_code,
        ];
        assert_eq!(codes.map(error), [expected.filter(|_| claimed >= 0), expected, expected]);
    }
}
