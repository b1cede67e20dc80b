//! Incremental fetch sessions (KIP-227).

use std::time::Duration;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::fetch_request::ForgottenTopic;
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use crate::delete_records::delete;
use crate::harness::*;

const BY_ID: i16 = 13;
const NOTHING: [(i32, usize); 0] = [];

/// A client with a session.
struct Consumer {
    client: Client,
    version: i16,
    id: i32,
    epoch: i32,
}

impl Consumer {
    fn new(client: Client, version: i16) -> Self {
        Self { client, version, id: 0, epoch: 0 }
    }

    /// With a session for partitions of `t`, from these offsets.
    fn at(broker: &Broker, positions: &[(i32, i64)]) -> Self {
        let mut consumer = Self::new(broker.client(), FETCH_VERSION);
        assert_eq!(consumer.poll(positions).len(), positions.len());
        assert_ne!(consumer.id, 0);
        consumer
    }

    fn next(&self, request: FetchRequest) -> FetchRequest {
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    fn try_call(&mut self, request: FetchRequest) -> Result<FetchResponse, ResponseError> {
        let response = self.client.call(self.version, &self.next(request));
        error(response.error_code).map_or(Ok(()), Err)?;
        assert!(self.epoch == 0 || [0, self.id].contains(&response.session_id));
        self.id = response.session_id;
        self.epoch = if self.id == 0 { 0 } else { self.epoch + 1 };
        Ok(response)
    }

    #[track_caller]
    fn call(&mut self, request: FetchRequest) -> FetchResponse {
        self.try_call(request).unwrap()
    }

    /// Moves to `positions` in `t`.
    #[track_caller]
    fn poll(&mut self, positions: &[(i32, i64)]) -> Vec<(i32, usize)> {
        counts(&self.call(fetch_request("t", positions)))
    }

    fn refusal(&mut self) -> Option<ResponseError> {
        self.try_call(FetchRequest::default()).err()
    }
}

/// Each partition that is mentioned, and how many records it has.
fn counts(response: &FetchResponse) -> Vec<(i32, usize)> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|it| (it.partition_index, records(&it.records).len())).collect()
}

fn errors(response: &FetchResponse) -> Vec<Option<ResponseError>> {
    let partitions = response.responses.iter().flat_map(|topic| &topic.partitions);
    partitions.map(|it| error(it.error_code)).collect()
}

fn forgetting(partitions: &[i32]) -> FetchRequest {
    let topic = ForgottenTopic::default().with_topic(text("t")).with_partitions(partitions.into());
    FetchRequest::default().with_forgotten_topics_data(vec![topic])
}

fn with_partitions(setup: Setup, count: i32) -> (Broker, Client) {
    let broker = setup.start();
    let mut client = broker.client();
    client.create_topic("t", count, &[]);
    (broker, client)
}

#[test]
fn a_response_has_only_the_partitions_with_news() {
    let (broker, mut client) = with_partitions(Setup::new(), 3);
    let mut consumer = Consumer::at(&broker, &[(0, 0), (1, 0)]);
    assert!(consumer.call(FetchRequest::default()).responses.is_empty());

    client.append("t", &Batch::of(["a", "b"]));
    assert_eq!(consumer.poll(&[]), [(0, 2)]);
    assert_eq!(consumer.poll(&[]), [(0, 2)], "the consumer has not moved");
    assert_eq!(consumer.poll(&[(0, 2)]), NOTHING);
    assert_eq!(consumer.poll(&[(2, 0)]), [(2, 0)]);

    delete(&mut client, "t", 1).unwrap();
    let response = consumer.call(FetchRequest::default());
    assert_eq!(counts(&response), [(0, 0)]);
    assert_eq!(response.responses[0].partitions[0].log_start_offset, 1);
    assert_eq!(consumer.poll(&[]), NOTHING);
}

#[test]
fn an_error_is_repeated_until_it_is_over_and_its_end_is_news() {
    let (broker, _) = with_partitions(Setup::new(), 2);
    let mut consumer = Consumer::at(&broker, &[(0, 0), (1, 0)]);
    assert_eq!(errors(&consumer.call(long_poll("t", &[(1, 5)]))), [Some(OffsetOutOfRange)]);
    assert_eq!(errors(&consumer.call(long_poll("t", &[]))), [Some(OffsetOutOfRange)]);
    assert_eq!(errors(&consumer.call(fetch_request("t", &[(1, 0)]))), [None]);
    assert_eq!(consumer.poll(&[]), NOTHING);
}

#[test]
fn a_long_poll_waits_for_the_partitions_that_it_does_not_name() {
    let (broker, mut client) = with_partitions(Setup::new(), 2);
    let mut consumer = Consumer::at(&broker, &[(0, 0), (1, 0)]);
    let pending = consumer.client.send(FETCH_VERSION, &consumer.next(long_poll("t", &[])));
    consumer.client.assert_silent();
    client.produce("t", 1, &Batch::of(["a"]));
    assert_eq!(counts(&consumer.client.receive(pending)), [(1, 1)]);
}

#[test]
fn a_forgotten_partition_is_not_read_and_the_last_one_takes_the_session_along() {
    let (broker, mut client) = with_partitions(Setup::new(), 2);
    let mut consumer = Consumer::at(&broker, &[(0, 0), (1, 0)]);
    client.append("t", &Batch::of(["a"]));
    assert_eq!(counts(&consumer.call(forgetting(&[0, 7]))), NOTHING);
    let (id, epoch) = (consumer.id, consumer.epoch);
    assert_eq!(consumer.call(forgetting(&[1]).with_max_wait_ms(i32::MAX)).session_id, 0);
    (consumer.id, consumer.epoch) = (id, epoch + 1);
    assert_eq!(consumer.refusal(), Some(FetchSessionIdNotFound));
}

#[test]
fn a_session_goes_on_only_with_its_epoch_its_kind_of_topic_and_its_broker() {
    let broker = Setup::new().volumes(2).start();
    broker.client().create_topic_on("t", &[&[1]]);
    let mut consumer = Consumer::at(&broker, &[(0, 0)]);
    for (port, version, epoch, expected) in [
        (1, FETCH_VERSION, 2, InvalidFetchSessionEpoch),
        (1, FETCH_VERSION, -2, InvalidFetchSessionEpoch),
        (1, BY_ID, 1, FetchSessionTopicIdError),
        (2, FETCH_VERSION, 1, FetchSessionIdNotFound),
    ] {
        let mut other = Consumer { client: broker.client_of(port), version, epoch, ..consumer };
        assert_eq!(other.refusal(), Some(expected));
    }
    assert_eq!(consumer.poll(&[]), NOTHING);
    consumer.epoch -= 1;
    assert_eq!(consumer.refusal(), Some(InvalidFetchSessionEpoch));
}

#[test]
fn a_full_fetch_closes_the_session_that_it_names() {
    let (broker, _) = with_partitions(Setup::new(), 1);
    for (epoch, opens_another) in [(-1, false), (0, true)] {
        let mut consumer = Consumer::at(&broker, &[(0, 0)]);
        let full = consumer.next(fetch_request("t", &[(0, 0)])).with_session_epoch(epoch);
        let response = consumer.client.call(FETCH_VERSION, &full);
        assert_eq!((counts(&response), response.session_id != 0), (vec![(0, 0)], opens_another));
        assert_eq!(consumer.refusal(), Some(FetchSessionIdNotFound));
    }
}

#[test]
fn no_partition_is_starved_by_the_byte_limits() {
    let (broker, mut client) = with_partitions(Setup::new(), 4);
    // Partition 1 fits only when it comes first, and the others fit around it.
    for (partition, bytes) in [(0, 100), (1, 5000), (2, 100), (3, 100)] {
        client.produce("t", partition, &Batch::of([noise(0, bytes)]));
    }
    for max_bytes in [1, 400, 1000] {
        let mut consumer = Consumer::new(broker.client(), FETCH_VERSION);
        consumer.call(fetch_request("t", &[(0, 0), (1, 0), (2, 0), (3, 0)]).with_max_bytes(1));
        for _ in 0..2 {
            let mut is_served = [false; 4];
            for _ in 0..4 {
                let response = consumer.call(FetchRequest::default().with_max_bytes(max_bytes));
                for (partition, count) in counts(&response) {
                    is_served[partition as usize] |= count > 0;
                }
            }
            assert_eq!(is_served, [true; 4], "within {max_bytes} bytes");
        }
    }
}

#[test]
fn a_topic_that_is_made_again_is_another_topic() {
    let (broker, mut client) = with_partitions(Setup::new(), 1);
    let by_id = |id| {
        let mut request = fetch_request("", &[(0, 0)]);
        request.topics[0].topic_id = id;
        request
    };
    let old = client.describe("t").topic_id;
    let mut consumer = Consumer::new(broker.client(), BY_ID);
    assert_eq!(errors(&consumer.call(by_id(old))), [None]);
    client.delete_topic("t");
    client.create_topic("t", 1, &[]);
    client.append("t", &Batch::of(["new"]));
    let response = consumer.call(FetchRequest::default());
    assert_eq!(response.responses[0].topic_id, old);
    assert_eq!(errors(&response), [Some(UnknownTopicId)]);

    let forgotten = ForgottenTopic::default().with_topic_id(old).with_partitions(vec![0]);
    let new = client.describe("t").topic_id;
    let response = consumer.call(by_id(new).with_forgotten_topics_data(vec![forgotten]));
    assert_eq!((response.responses[0].topic_id, counts(&response)), (new, vec![(0, 1)]));
}

#[test]
fn a_consumer_that_has_missed_a_response_misses_no_news() {
    let (broker, mut client) = with_partitions(Setup::new(), 1);
    client.append("t", &Batch::of(["a"]));
    let mut consumer = Consumer::at(&broker, &[(0, 1)]);
    delete(&mut client, "t", 1).unwrap();
    assert_eq!(consumer.poll(&[]), [(0, 0)]);
    // That response may have been lost with its connection.
    consumer.client = broker.client();
    assert_eq!(consumer.poll(&[]), [(0, 0)]);

    consumer.client.send(FETCH_VERSION, &consumer.next(long_poll("t", &[])));
    consumer.client.finish_writing();
    std::mem::replace(&mut consumer.client, broker.client()).assert_closed();
    for epoch in [consumer.epoch, consumer.epoch + 1] {
        consumer.epoch = epoch;
        assert_eq!(consumer.refusal(), Some(InvalidFetchSessionEpoch));
    }
}

#[test]
fn a_full_cache_declines_sessions_until_a_consumer_has_gone() {
    let setup = Setup::new().set("max.incremental.fetch.session.cache.slots", 2);
    let (broker, _) = with_partitions(setup, 1);
    let [mut staying, leaving] = [(); 2].map(|()| Consumer::at(&broker, &[(0, 0)]));
    let mut third = Consumer::new(broker.client(), FETCH_VERSION);
    assert_eq!((third.poll(&[(0, 0)]), third.id), (vec![(0, 0)], 0));
    drop(leaving);
    eventually("it gets a session", || third.poll(&[(0, 0)]).len() == 1 && third.id != 0);
    assert_eq!(staying.poll(&[]), NOTHING);
}

#[test]
fn a_session_cannot_grow_without_bounds() {
    let (broker, _) = with_partitions(Setup::new(), 1);
    let many = |from: i32| Vec::from_iter((from..from + 130_000).map(|index| (index, 0)));
    let long_name = || fetch_request(&"x".repeat(250), &[(0, 0)]);
    let mut consumer = Consumer::at(&broker, &many(0));
    let mut other = Consumer::new(broker.client(), FETCH_VERSION);
    for request in [fetch_request("t", &many(0)), long_name()] {
        assert_eq!(other.call(request).session_id, 0);
    }
    let growth = fetch_request("t", &many(130_000));
    assert_eq!(consumer.try_call(growth).err(), Some(FetchSessionIdNotFound));

    let mut consumer = Consumer::at(&broker, &many(0));
    assert_eq!(consumer.try_call(long_name()).err(), Some(FetchSessionIdNotFound));
}

#[test]
fn a_poll_that_times_out_has_what_came_during_its_wait() {
    let (broker, mut client) = with_partitions(Setup::new(), 1);
    // On a slow machine the record may come too late, and another try is made.
    eventually("a record comes in time", || {
        let mut consumer = Consumer::at(&broker, &[(0, client.offset("t", LATEST))]);
        let request = FetchRequest::default().with_min_bytes(i32::MAX).with_max_wait_ms(500);
        let pending = consumer.client.send(FETCH_VERSION, &consumer.next(request));
        std::thread::sleep(Duration::from_millis(100));
        client.append("t", &Batch::of(["a"]));
        counts(&consumer.client.receive(pending)) == [(0, 1)]
    });
}
