//! Produce: acknowledgements, timestamps, and the batches that are refused.

use bytes::{Buf, BufMut, Bytes};
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::*;
use kafka_protocol::records::TimestampType;

use crate::harness::*;
use crate::transactions::{Flow, Producer, TOPIC};

const HOUR_MS: i64 = 3_600_000;

#[track_caller]
fn refusal(client: &mut Client, topic: &str, records: Bytes) -> Option<ResponseError> {
    let response = client.call(PRODUCE_VERSION, &produce_request(topic, 0, records));
    let partition = &response.responses[0].partition_responses[0];
    assert_eq!(partition.base_offset, -1, "{partition:?}");
    error(partition.error_code)
}

#[test]
fn every_version_from_3_appends() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let id = client.describe("events").topic_id;
    let versions = 3..=*client.versions::<ProduceRequest>().end();
    for (offset, version) in (0..).zip(versions.clone()) {
        let mut request = produce_request("events", 0, Batch::of([version.to_string()]).encode());
        request.topic_data[0].topic_id = id;
        let topic = &client.call(version, &request).responses[0];
        assert!(if version < 13 { topic.name.as_str() == "events" } else { topic.topic_id == id });
        let partition = &topic.partition_responses[0];
        assert_eq!((error(partition.error_code), partition.base_offset), (None, offset));
        assert_eq!(partition.log_append_time_ms, -1);
        assert_eq!(partition.log_start_offset, if version >= 5 { 0 } else { -1 });
    }
    assert_eq!(client.values("events"), versions.map(|v| v.to_string()).collect::<Vec<_>>());
}

#[test]
fn versions_before_3_are_refused_in_their_own_layout() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let batch = Batch::of(["old"]).encode();
    let one_partition = b"\0\0\0\x01\0\x06events\0\0\0\x01\0\0\0\0";
    let mut body = [b"\0\x01\0\0\x03\xe8", &one_partition[..]].concat();
    body.put_i32(batch.len() as i32);
    body.extend(batch);

    // Version 1 adds the throttle time, and version 2 the append time.
    for (version, trailing_bytes) in [(0, 0), (1, 4), (2, 12)] {
        let mut reply = client.call_raw::<ProduceRequest>(version, &body);
        assert_eq!(reply.split_to(one_partition.len()), one_partition[..]);
        assert_eq!((error(reply.get_i16()), reply.get_i64()), (Some(UnsupportedVersion), -1));
        assert_eq!(reply.len(), trailing_bytes);
    }
    assert_eq!(client.offset("events", LATEST), 0);
}

#[test]
fn a_batch_is_stored_as_sent_but_for_its_offset_and_leader_epoch() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let epoch = client.describe("events").partitions[0].leader_epoch;
    let first = Batch::of(["a", "b"]).forge(field::LEADER_EPOCH, 77_i32.to_be_bytes());
    let second = Batch::of(["c"]).key("key").header("twice", "1").header("twice", "2");
    assert_eq!([client.append("events", &first), client.append("events", &second)], [0, 2]);

    let stamp = |batch: Batch, offset: i64| {
        let batch = batch.forge(field::BASE_OFFSET, offset.to_be_bytes());
        batch.forge(field::LEADER_EPOCH, epoch.to_be_bytes()).encode()
    };
    let stored = [stamp(first, 0), stamp(second, 2)].concat();
    assert_eq!(client.fetch("events", 0, 0).records.unwrap(), stored);
    assert_eq!(broker.metric("ottla_produced_bytes_total", &[]), stored.len() as f64);
    assert_eq!(std::fs::read(&broker.stop().segments("events")[0]).unwrap(), stored);
}

#[test]
fn acks_0_gets_no_response_and_acks_1_becomes_readable() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let request =
        |value, acks| produce_request("events", 0, Batch::of([value]).encode()).with_acks(acks);
    client.send(PRODUCE_VERSION, &request("unanswered", 0));
    let response = client.call(PRODUCE_VERSION, &request("answered", 1));
    assert_eq!(response.responses[0].partition_responses[0].base_offset, 1);
    eventually("both are readable", || client.values("events") == ["unanswered", "answered"]);
}

/// A closed connection is such a producer's only cue to refresh its metadata.
#[test]
fn a_failure_with_acks_0_closes_the_connection() {
    let broker = Broker::start();
    let mut client = broker.client();
    let request = produce_request("missing", 0, Batch::of(["lost"]).encode()).with_acks(0);
    client.send(PRODUCE_VERSION, &request);
    client.assert_closed();
}

#[test]
fn other_acks_are_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let request = produce_request("events", 0, Batch::of(["a"]).encode()).with_acks(2);
    let response = client.call(PRODUCE_VERSION, &request);
    assert_eq!(
        error(response.responses[0].partition_responses[0].error_code),
        Some(InvalidRequiredAcks)
    );
    assert_eq!(client.append("events", &Batch::of(["b"])), 0);
}

#[test]
fn each_partition_of_a_request_has_its_own_outcome_in_request_order() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[]);
    let part = |topic, index, batch: &Batch| {
        produce_request(topic, index, batch.encode()).topic_data.remove(0)
    };
    let good = Batch::of(["a"]);
    let bad = good.clone().forge(field::CRC, [0; 4]);
    let mut events = part("events", 2, &good);
    for (index, batch) in [(9, &good), (1, &bad), (-1, &good), (0, &good)] {
        events.partition_data.extend(part("events", index, batch).partition_data);
    }
    let request = produce_request("", 0, Bytes::new())
        .with_topic_data(vec![part("missing", 5, &good), events]);

    let response = client.call(PRODUCE_VERSION, &request);
    let outcomes = response.responses.iter().flat_map(|topic| {
        let partitions = topic.partition_responses.iter();
        partitions.map(|p| (topic.name.as_str(), p.index, error(p.error_code), p.base_offset))
    });
    let expected = [
        ("missing", 5, Some(UnknownTopicOrPartition), -1),
        ("events", 2, None, 0),
        ("events", 9, Some(UnknownTopicOrPartition), -1),
        ("events", 1, Some(CorruptMessage), -1),
        ("events", -1, Some(UnknownTopicOrPartition), -1),
        ("events", 0, None, 0),
    ];
    assert_eq!(outcomes.collect::<Vec<_>>(), expected);
}

#[test]
fn a_batch_that_breaks_the_rules_is_refused_and_leaves_no_trace() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    let good = || Batch::of(["a", "b"]);
    let forged = |position, value: i32| good().forge(position, value.to_be_bytes()).encode();
    let claiming = |count: i32| {
        let batch = good().forge(field::RECORD_COUNT, count.to_be_bytes());
        batch.forge(field::LAST_OFFSET_DELTA, (count - 1).to_be_bytes()).encode()
    };

    for (what, records) in [
        ("a wrong CRC", forged(field::CRC, 1)),
        ("a negative length", forged(field::LENGTH, -1)),
        ("an unknown format", good().forge(field::MAGIC, [3]).encode()),
    ] {
        assert_eq!(refusal(&mut client, "events", records), Some(CorruptMessage), "{what}");
    }

    for (what, records) in [
        ("two batches", [good().encode(), good().encode()].concat().into()),
        ("no batch", Bytes::new()),
        ("no records", Batch::of([""; 0]).encode()),
        ("an old format", good().forge(field::MAGIC, [1]).encode()),
        ("a base offset", good().forge(field::BASE_OFFSET, 5_i64.to_be_bytes()).encode()),
        ("a control batch", good().forge(field::ATTRIBUTES, [0, 0x20]).encode()),
        ("a gap in offsets", forged(field::LAST_OFFSET_DELTA, 5)),
        ("a producer without a sequence", good().producer(1, 0, -1).encode()),
        ("half a header", good().encode().slice(..30)),
        ("half a record", good().encode().slice(..65)),
        ("a huge length", forged(field::LENGTH, i32::MAX)),
        ("an unknown codec", good().forge(field::ATTRIBUTES, [0, 7]).encode()),
        ("more records than it says", claiming(1)),
        ("fewer records than it says", claiming(3)),
        ("a huge record count", claiming(i32::MAX)),
        ("noise for records", good().body(noise(0, 100)).encode()),
    ] {
        assert_eq!(refusal(&mut client, "events", records), Some(InvalidRecord), "{what}");
    }

    assert_eq!(client.append("events", &good()), 0);
    assert_eq!(client.values("events"), ["a", "b"]);
}

#[test]
fn a_batch_must_fit_the_topics_limit_and_a_segment() {
    let broker = Broker::start();
    let mut client = broker.client();
    let fits = Batch::of([noise(0, 1000)]);
    let limit = fits.encode().len().to_string();
    client.create_topic("small", 1, &[("max.message.bytes", &limit)]);
    assert_eq!(client.append("small", &fits), 0);
    let too_large = Batch::of([noise(0, 1001)]).encode();
    assert_eq!(refusal(&mut client, "small", too_large), Some(MessageTooLarge));

    let large = Batch::of([noise(0, 5_000_000)]);
    client.create_topic("large", 1, &[("max.message.bytes", "6000000")]);
    client.append("large", &large);
    assert!(client.values("large") == [noise(0, 5_000_000)]);
    client.set_topic_config("large", "segment.bytes", "1048576");
    assert_eq!(refusal(&mut client, "large", large.encode()), Some(RecordListTooLarge));
}

#[test]
fn a_compacted_topic_needs_keys() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("table", 1, &[("cleanup.policy", "compact")]);
    for codec in [Codec::None, Codec::Lz4] {
        let batch = Batch::of(["a"]).codec(codec);
        assert_eq!(refusal(&mut client, "table", batch.encode()), Some(InvalidRecord));
        client.append("table", &batch.key("key"));
    }
}

#[test]
fn timestamps_outside_the_topics_bounds_are_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("message.timestamp.before.max.ms", "3600000")]);
    let now = now_ms();
    for stray in [now + 2 * HOUR_MS, now - 2 * HOUR_MS, i64::MAX] {
        let batch = Batch::of(["a", "b", "c"]).timestamps([now, stray, now]);
        assert_eq!(refusal(&mut client, "events", batch.encode()), Some(InvalidTimestamp));
    }
    let within = Batch::of(["a", "b"]).timestamps([now - HOUR_MS / 2, now + HOUR_MS / 2]);
    assert_eq!(client.append("events", &within), 0);
}

#[test]
fn log_append_time_replaces_the_producers_clock() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[("message.timestamp.type", "LogAppendTime")]);
    for (offset, codec) in (0..).zip(Codec::ALL) {
        let before = now_ms();
        let batch = Batch::of(["a"]).timestamps([before + 100 * HOUR_MS]).codec(codec);
        let appended = client.produce("events", 0, &batch).log_append_time_ms;
        assert!((before..=now_ms()).contains(&appended));

        let stored = client.fetch("events", 0, offset).records;
        assert_eq!(records(&stored)[0].timestamp_type, TimestampType::LogAppend);
        assert_eq!(stored.unwrap().slice(field::MAX_TIMESTAMP..).get_i64(), appended);
        assert_eq!(client.list_offset("events", MAX_TIMESTAMP).timestamp, appended);
        assert_eq!(client.offset("events", appended + 1), -1);
    }
    let presumptuous = Batch::of(["a"]).forge(field::ATTRIBUTES, [0, 8]).encode();
    assert_eq!(refusal(&mut client, "events", presumptuous), Some(InvalidTimestamp));
}

#[test]
fn a_marker_too_says_that_its_time_is_the_brokers() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 1, &[("message.timestamp.type", "LogAppendTime")]);
    let mut producer = Producer::new(&mut client, "writer", Flow::Classic);
    producer.send(&mut client, 0, "a");
    producer.commit(&mut client);
    eventually("the marker is written", || client.offset(TOPIC, LATEST) == 2);
    let marker = client.consume(TOPIC, 0, 1).remove(0);
    assert_eq!((marker.control, marker.timestamp_type), (true, TimestampType::LogAppend));
}

#[test]
fn concurrent_producers_get_dense_offsets_and_keep_their_own_order() {
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[]);
    let acknowledged: Vec<Vec<i64>> = std::thread::scope(|scope| {
        let producers = [0, 1, 2, 3].map(|producer| {
            let mut client = broker.client();
            let append = move |n| client.append("events", &Batch::of([format!("{producer}-{n}")]));
            scope.spawn(|| (0..50).map(append).collect())
        });
        producers.map(|producer| producer.join().unwrap()).into()
    });

    let values = broker.client().values("events");
    assert_eq!(values.len(), 200);
    for (producer, offsets) in acknowledged.iter().enumerate() {
        assert!(offsets.is_sorted());
        for (n, &offset) in offsets.iter().enumerate() {
            assert_eq!(values[offset as usize], format!("{producer}-{n}"));
        }
    }
}
