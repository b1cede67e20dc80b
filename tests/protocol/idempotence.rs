//! Idempotent producers: a retry is never written twice, and a lost batch is never skipped.

use std::collections::HashSet;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::InitProducerIdRequest;

use crate::harness::*;

/// Sends a batch of two records, and returns its offset or the error.
fn send(client: &mut Client, id: i64, epoch: i16, sequence: i32) -> Result<i64, ResponseError> {
    let response =
        client.produce("events", 0, &Batch::of(["a", "b"]).producer(id, epoch, sequence));
    error(response.error_code).map_or(Ok(response.base_offset), Err)
}

/// A broker with the topic `events`, a connection, and a producer id.
fn start() -> (Broker, Client, i64) {
    let broker = Setup::new().brisk().start();
    let mut client = broker.client();
    client.create_topic("events", 2, &[("segment.bytes", "1048576")]);
    let id = client.new_producer();
    (broker, client, id)
}

#[test]
fn no_producer_id_is_handed_out_twice() {
    let mut seen = HashSet::new();
    let mut broker = Broker::start();
    for stop in [Broker::kill, Broker::stop, Broker::kill] {
        let mut client = broker.client();
        for version in client.versions::<InitProducerIdRequest>() {
            let request = InitProducerIdRequest::default().with_transactional_id(None);
            let response = client.call(version, &request);
            assert_eq!((error(response.error_code), response.producer_epoch), (None, 0));
            assert!(response.producer_id.0 >= 0 && seen.insert(response.producer_id));
        }
        broker = stop(broker).start();
    }
    assert!(seen.insert(broker.client().new_producer().into()));
}

#[test]
fn a_retry_of_any_of_the_last_five_batches_gets_its_first_offset_back() {
    let (_broker, mut client, id) = start();
    client.append("events", &Batch::of(["from someone else"]));
    for sequence in [0, 2, 4, 6, 8, 10, 2, 4, 6, 8, 10] {
        assert_eq!(send(&mut client, id, 0, sequence), Ok(i64::from(sequence) + 1));
    }
    assert_eq!(send(&mut client, id, 0, 0), Err(OutOfOrderSequenceNumber));
    assert_eq!(client.offset("events", LATEST), 13);
}

#[test]
fn a_retry_that_races_its_original_is_written_once() {
    let (broker, mut first, id) = start();
    let mut second = broker.client();
    for sequence in 0..50 {
        let request =
            produce_request("events", 0, Batch::of(["a"]).producer(id, 0, sequence).encode());
        let original = first.send(PRODUCE_VERSION, &request);
        let retried = second.call(PRODUCE_VERSION, &request);
        // An acknowledged retry is as durable, and so as visible, as its original.
        assert_eq!(second.offset("events", LATEST), i64::from(sequence) + 1);
        assert_eq!(retried.responses[0].partition_responses[0].base_offset, i64::from(sequence));
        assert_eq!(first.receive(original).responses, retried.responses);
    }
}

#[test]
fn a_gap_or_an_overlap_is_refused_and_changes_nothing() {
    let (_broker, mut client, id) = start();
    assert_eq!(send(&mut client, id, 0, 0), Ok(0));
    assert_eq!(send(&mut client, id, 0, 3), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&mut client, id, 0, 1), Err(OutOfOrderSequenceNumber));
    let too_large = Batch::of([noise(0, 1_100_000)]).producer(id, 0, 2);
    assert_eq!(error(client.produce("events", 0, &too_large).error_code), Some(MessageTooLarge));
    assert_eq!(send(&mut client, id, 0, 2), Ok(2));
}

#[test]
fn sequences_are_per_producer_and_partition() {
    let (_broker, mut client, id) = start();
    let other = client.new_producer();
    assert_eq!([send(&mut client, id, 0, 0), send(&mut client, other, 0, 0)], [Ok(0), Ok(2)]);
    client.produce("events", 1, &Batch::of(["c", "d"]).producer(id, 0, 0));
    assert_eq!(client.consume("events", 1, 0).len(), 2);
}

#[test]
fn a_new_epoch_starts_at_sequence_0_and_fences_the_old_one() {
    let (_broker, mut client, id) = start();
    assert_eq!(send(&mut client, id, 0, 0), Ok(0));
    assert_eq!(send(&mut client, id, 1, 2), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&mut client, id, 1, 0), Ok(2));
    assert_eq!(send(&mut client, id, 0, 2), Err(InvalidProducerEpoch));
    assert_eq!(send(&mut client, id, 0, 0), Err(InvalidProducerEpoch));
}

/// Otherwise a second batch that overtakes the first on a new topic would lose it for good.
#[test]
fn only_a_partition_that_has_held_records_lets_a_producer_start_midway() {
    let (_broker, mut client, id) = start();
    assert_eq!(send(&mut client, id, 0, 2), Err(OutOfOrderSequenceNumber));
    client.append("events", &Batch::of(["from someone else"]));
    assert_eq!(send(&mut client, id, 0, 2), Ok(1));
}

#[test]
fn sequences_wrap_around() {
    let (_broker, mut client, id) = start();
    client.append("events", &Batch::of(["from someone else"]));
    assert_eq!(send(&mut client, id, 0, i32::MAX - 2), Ok(1));
    assert_eq!(send(&mut client, id, 0, i32::MAX), Ok(3));
    assert_eq!(send(&mut client, id, 0, 1), Ok(5));
    assert_eq!(send(&mut client, id, 0, i32::MAX), Ok(3));
}

#[test]
fn a_producer_is_remembered_across_restarts_and_segments() {
    let (mut broker, _, id) = start();
    let mut sequence = 0;
    for stop in [Broker::kill, Broker::stop, Broker::kill] {
        let mut client = broker.client();
        let in_closed_segment = send(&mut client, id, 0, sequence).unwrap();
        client.fill("events", 3);
        let in_active_segment = send(&mut client, id, 0, sequence + 2).unwrap();

        broker = stop(broker).start();
        let mut client = broker.client();
        assert_eq!(send(&mut client, id, 0, sequence), Ok(in_closed_segment));
        assert_eq!(send(&mut client, id, 0, sequence + 2), Ok(in_active_segment));
        assert_eq!(send(&mut client, id, 0, sequence + 6), Err(OutOfOrderSequenceNumber));
        sequence += 4;
    }
}

#[test]
fn a_producer_is_remembered_after_its_records_have_expired() {
    let (broker, mut client, id) = start();
    assert_eq!(send(&mut client, id, 0, 0), Ok(0));
    client.set_topic_config("events", "retention.ms", "1");
    eventually("the records expire", || client.offset("events", EARLIEST) == 2);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(send(&mut client, id, 0, 0), Ok(0));
    assert_eq!(send(&mut client, id, 0, 4), Err(OutOfOrderSequenceNumber));
    assert_eq!(send(&mut client, id, 0, 2), Ok(2));
}

#[test]
fn a_producer_expires_by_the_brokers_clock_and_not_by_its_own() {
    let (broker, mut client, id) = start();
    let ancient = Batch::of(["a"]).timestamps([1]).producer(id, 0, 0);
    client.append("events", &ancient);
    // The second expiry of records takes a whole pass, which looks at producers too.
    for end in 1..=2 {
        eventually("the records expire", || client.offset("events", EARLIEST) >= end);
        client.append("events", &Batch::of(["b"]).timestamps([1]));
    }
    assert_eq!(client.append("events", &ancient), 0);

    let broker = broker.stop().set("producer.id.expiration.ms", 1).start();
    let mut client = broker.client();
    eventually("the producer is forgotten", || client.append("events", &ancient) > 0);
}
