//! Fetch: what a response holds, how much of it, and when it is sent.

use std::time::{Duration, Instant};

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::*;

use crate::harness::*;

fn offsets(partition: &PartitionData) -> Vec<i64> {
    records(&partition.records).iter().map(|record| record.offset).collect()
}

/// The offsets that each partition of the response holds.
fn fetched(response: FetchResponse) -> Vec<Vec<i64>> {
    response.responses[0].partitions.iter().map(offsets).collect()
}

#[test]
fn every_version_reads_at_both_isolation_levels() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of(["a", "b"]));
    let id = client.describe("events").topic_id;
    let mut bytes_out = 0;
    for version in client.versions::<FetchRequest>() {
        for isolation_level in [0, 1] {
            let mut request = long_poll("events", &[(0, 0)]).with_isolation_level(isolation_level);
            request.topics[0].topic_id = id;
            let response = client.call(version, &request);
            assert_eq!((error(response.error_code), response.session_id), (None, 0));
            let topic = &response.responses[0];
            assert!(if version < 13 {
                topic.topic.as_str() == "events"
            } else {
                topic.topic_id == id
            });
            let partition = &topic.partitions[0];
            assert_eq!((error(partition.error_code), offsets(partition)), (None, vec![0, 1]));
            assert_eq!((partition.high_watermark, partition.last_stable_offset), (2, 2));
            assert_eq!(partition.log_start_offset, if version >= 5 { 0 } else { -1 });
            assert!(partition.aborted_transactions.as_ref().is_none_or(Vec::is_empty));
            assert_eq!(partition.preferred_read_replica, -1);
            bytes_out += partition.records.as_ref().unwrap().len();
        }
    }
    assert_eq!(broker.metric("ottla_fetched_bytes_total", &[r#"source="disk""#]), bytes_out as f64);
}

#[test]
fn every_offset_finds_the_whole_batch_that_holds_it() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    // Enough for many entries of the sparse index, with batches between them.
    for seed in 0..60 {
        client.append("events", &Batch::of(vec![noise(seed, 400); 3]));
    }
    for offset in 0..180 {
        let expected: Vec<_> = (offset - offset % 3..180).collect();
        assert_eq!(offsets(&client.fetch("events", 0, offset)), expected);
    }
}

#[test]
fn each_partition_is_answered_in_request_order_and_errors_do_not_wait() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 4, &[]);
    let mut request = long_poll("events", &[(3, 0), (9, 0), (0, 1), (1, -1), (2, 0)]);
    request.topics.extend(fetch_request("missing", &[(7, 0)]).topics);

    let response = client.call(FETCH_VERSION, &request);
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    assert!(partitions.clone().all(|partition| offsets(partition).is_empty()));
    let outcomes: Vec<_> = partitions.map(|p| (p.partition_index, error(p.error_code))).collect();
    let expected = [
        (3, None),
        (9, Some(UnknownTopicOrPartition)),
        (0, Some(OffsetOutOfRange)),
        (1, Some(OffsetOutOfRange)),
        (2, None),
        (7, Some(UnknownTopicOrPartition)),
    ];
    assert_eq!(outcomes, expected);
}

#[test]
fn a_long_poll_ends_when_any_of_its_partitions_gets_a_record() {
    let broker = Broker::start();
    let mut consumer = broker.client();
    consumer.create_topic("events", 2, &[]);
    let poll = consumer.send(FETCH_VERSION, &long_poll("events", &[(0, 0), (1, 0)]));
    consumer.assert_silent();
    broker.client().produce("events", 1, &Batch::of(["a"]));
    assert_eq!(fetched(consumer.receive(poll)), [vec![], vec![0]]);
}

#[test]
fn a_long_poll_waits_for_min_bytes() {
    let broker = Broker::start();
    let (mut consumer, mut producer) = (broker.client(), broker.client());
    producer.create_topic("events", 2, &[]);
    let request = long_poll("events", &[(0, 0), (1, 0)]).with_min_bytes(1500);
    let poll = consumer.send(FETCH_VERSION, &request);
    producer.produce("events", 0, &Batch::of([noise(0, 1000)]));
    consumer.assert_silent();
    producer.produce("events", 1, &Batch::of([noise(1, 1000)]));
    assert_eq!(fetched(consumer.receive(poll)), [[0], [0]]);
}

#[test]
fn a_long_poll_returns_what_there_is_after_max_wait() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of(["a"]));
    let request = fetch_request("events", &[(0, 0)]).with_min_bytes(i32::MAX);
    for max_wait_ms in [i32::MIN, 0, 300] {
        let start = Instant::now();
        let response = client.call(FETCH_VERSION, &request.clone().with_max_wait_ms(max_wait_ms));
        assert_eq!(fetched(response), [[0]]);
        assert!(start.elapsed() >= Duration::from_millis(max_wait_ms.max(0) as u64));
    }
}

#[test]
fn a_long_poll_ends_when_its_topic_is_deleted() {
    let broker = Broker::start();
    let mut consumer = broker.client();
    consumer.create_topic("events", 1, &[]);
    let poll = consumer.send(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    consumer.assert_silent();
    broker.client().delete_topic("events");
    let outcome = error(consumer.receive(poll).responses[0].partitions[0].error_code);
    assert!(matches!(outcome, Some(UnknownTopicOrPartition | NotLeaderOrFollower)), "{outcome:?}");
}

#[test]
fn a_long_poll_does_not_keep_the_broker_from_stopping() {
    let broker = Broker::start();
    let mut consumer = broker.client();
    consumer.create_topic("events", 1, &[]);
    consumer.send(FETCH_VERSION, &long_poll("events", &[(0, 0)]));
    consumer.assert_silent();
    broker.stop();
}

#[test]
fn byte_limits_cut_between_batches_but_always_let_the_first_one_through() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[]);
    let batch = Batch::of([noise(0, 1000)]);
    let size = batch.encode().len() as i32;
    for partition in [1, 1, 1, 2, 2, 2] {
        client.produce("events", partition, &batch);
    }
    let mut counts = |partition_max_bytes, max_bytes| {
        let mut request = fetch_request("events", &[(0, 0), (1, 0), (2, 0)]);
        for partition in &mut request.topics[0].partitions {
            partition.partition_max_bytes = partition_max_bytes;
        }
        let response = client.call(FETCH_VERSION, &request.with_max_bytes(max_bytes));
        fetched(response).iter().map(Vec::len).collect::<Vec<_>>()
    };
    assert_eq!(counts(i32::MAX, i32::MAX), [0, 3, 3]);
    assert_eq!(counts(2 * size, i32::MAX), [0, 2, 2]);
    assert_eq!(counts(2 * size - 1, i32::MAX), [0, 1, 1]);
    assert_eq!(counts(i32::MAX, 5 * size - 1), [0, 3, 1]);
    assert_eq!(counts(1, i32::MAX), [0, 1, 0]);
    assert_eq!(counts(i32::MAX, 1), [0, 1, 0]);
    assert_eq!(counts(-1, -1), [0, 1, 0]);
}

#[test]
fn naming_a_partition_many_times_cannot_blow_up_the_response() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of([noise(0, 1_000_000)]));
    let response = client.call(FETCH_VERSION, &fetch_request("events", &[(0, 0); 3000]));
    let partitions = response.responses[0].partitions.iter();
    let bytes: usize = partitions.map(|partition| partition.records.as_ref().unwrap().len()).sum();
    assert!((1_000_000..=55 << 20).contains(&bytes), "{bytes}");
}

#[test]
fn a_consumer_that_stops_reading_holds_up_nobody_and_misses_nothing() {
    let broker = Broker::start();
    let (mut slow, mut other) = (broker.client(), broker.client());
    other.create_topic("events", 1, &[]);
    other.append("events", &Batch::of([noise(0, 900_000)]));
    // Far more than the socket's buffers hold.
    let request = fetch_request("events", &[(0, 0)]);
    let pending: Vec<_> = (0..40).map(|_| slow.send(FETCH_VERSION, &request)).collect();

    other.append("events", &Batch::of([noise(1, 900_000)]));
    assert_eq!(other.values("events").len(), 2);
    for fetch in pending {
        assert_eq!(fetched(slow.receive(fetch)), [[0]]);
    }
}
