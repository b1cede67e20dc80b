//! Transactions, in the classic flow and in version 2, as producers and consumers see them.

mod admin;
mod ending;
mod fencing;
mod offsets;
mod producer;
mod reading;
mod storage;

use std::time::Instant;

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::describe_transactions_response::TransactionState;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::*;

pub use self::producer::{Flow, Producer, init_request};
use crate::harness::*;

pub const TOPIC: &str = "orders";
const READ_COMMITTED: i8 = 1;

pub type Outcome<T = ()> = Result<T, ResponseError>;

/// With two partitions in [`TOPIC`].
fn start() -> (Broker, Client) {
    start_with(Setup::new())
}

fn start_with(setup: Setup) -> (Broker, Client) {
    let broker = setup.start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 2, &[]);
    (broker, client)
}

fn outcome(code: i16) -> Outcome {
    error(code).map_or(Ok(()), Err)
}

/// Repeats a request for as long as a client would.
fn retrying<T>(mut request: impl FnMut() -> Outcome<T>) -> Outcome<T> {
    let mut last = None;
    eventually("the broker stops asking for a retry", || {
        let is_final = |error: &ResponseError| !matches!(error, ConcurrentTransactions);
        last.insert(request()).as_ref().err().is_none_or(is_final)
    });
    last.unwrap()
}

fn describe(client: &mut Client, id: &str) -> TransactionState {
    let request = DescribeTransactionsRequest::default().with_transactional_ids(vec![text(id)]);
    client.call(0, &request).transaction_states.remove(0)
}

#[track_caller]
fn await_state(client: &mut Client, id: &str, state: &str) {
    eventually(&format!("{id} is {state}"), || describe(client, id).transaction_state == *state);
}

fn fetch_committed(client: &mut Client, topic: &str, partition: i32, offset: i64) -> PartitionData {
    let request = fetch_request(topic, &[(partition, offset)]).with_max_wait_ms(20);
    let mut response = client.call(FETCH_VERSION, &request.with_isolation_level(READ_COMMITTED));
    response.responses.remove(0).partitions.remove(0)
}

/// Producer ids and first offsets.
fn aborted_in(data: &PartitionData) -> Vec<(i64, i64)> {
    let aborted = data.aborted_transactions.iter().flatten();
    aborted.map(|it| (it.producer_id.0, it.first_offset)).collect()
}

/// What a `read_committed` consumer gives its application, from `offset` to the last stable one. As
/// in real clients, each response is judged by its own list of aborted transactions, unsorted.
#[track_caller]
pub fn read_committed(
    client: &mut Client,
    topic: &str,
    partition: i32,
    mut offset: i64,
) -> Vec<Bytes> {
    let (mut values, start) = (Vec::new(), Instant::now());
    loop {
        let data = fetch_committed(client, topic, partition, offset);
        assert_eq!(error(data.error_code), None, "at offset {offset}");
        let (mut listed, mut aborting) = (aborted_in(&data).into_iter().peekable(), Vec::new());
        for record in records(&data.records) {
            assert!(record.offset < data.last_stable_offset);
            while let Some((producer, _)) = listed.next_if(|(_, first)| *first <= record.offset) {
                aborting.push(producer);
            }
            let is_aborted = record.transactional && aborting.contains(&record.producer_id);
            if record.control {
                aborting.retain(|producer| *producer != record.producer_id);
            } else if !is_aborted && record.offset >= offset {
                values.extend(record.value);
            }
            offset = offset.max(record.offset + 1);
        }
        if offset >= data.last_stable_offset {
            return values;
        }
        assert!(start.elapsed() < PATIENCE, "the consumer is stuck at offset {offset}");
    }
}

/// Of [`TOPIC`].
#[track_caller]
fn committed(client: &mut Client, partition: i32) -> Vec<Bytes> {
    read_committed(client, TOPIC, partition, 0)
}
