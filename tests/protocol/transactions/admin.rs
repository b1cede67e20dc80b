//! What `kafka-transactions` asks for: lists, descriptions, and the abort of one that hangs.

use kafka_protocol::messages::describe_producers_request::TopicRequest;
use kafka_protocol::messages::describe_producers_response::ProducerState;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::protocol::StrBytes;

use super::*;

fn list(client: &mut Client, request: ListTransactionsRequest) -> Vec<String> {
    let response = client.call(2, &request);
    assert_eq!(error(response.error_code), None);
    response.transaction_states.iter().map(|it| it.transactional_id.to_string()).collect()
}

fn producers(client: &mut Client, topic: &str, partition: i32) -> Outcome<Vec<ProducerState>> {
    let topic =
        TopicRequest::default().with_name(text(topic)).with_partition_indexes(vec![partition]);
    let mut response =
        client.call(0, &DescribeProducersRequest::default().with_topics(vec![topic]));
    let answer = response.topics.remove(0).partitions.remove(0);
    outcome(answer.error_code).map(|()| answer.active_producers)
}

/// To partition 0 of [`TOPIC`].
fn write_marker(client: &mut Client, producer: &Producer, commit: bool) -> Outcome {
    let topic =
        WritableTxnMarkerTopic::default().with_name(text(TOPIC)).with_partition_indexes(vec![0]);
    let marker = WritableTxnMarker::default()
        .with_producer_id(producer.id.into())
        .with_producer_epoch(producer.epoch)
        .with_transaction_result(commit)
        .with_topics(vec![topic]);
    let response = client.call(1, &WriteTxnMarkersRequest::default().with_markers(vec![marker]));
    outcome(response.markers[0].topics[0].partitions[0].error_code)
}

/// A broker whose partition 0 has the record `stray` of a transaction that has long ended:
/// the replica on volume 1 missed the marker, and then won an unclean election.
fn start_with_a_lost_marker(commit: bool) -> (Broker, Client, Producer, Producer) {
    let broker = Setup::new().volumes(3).start();
    let mut client = broker.client_of(1);
    client.create_topic_on(TOPIC, &[&[1, 2]]);
    client.set_topic_config(TOPIC, "min.insync.replicas", "1");
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "stray");
    client.append(TOPIC, &Batch::of(["behind it"]));
    let stray = producer.clone();

    broker.volume("offline 1");
    let mut other = broker.client_of(2);
    if commit {
        producer.commit(&mut other)
    } else {
        producer.abort(&mut other)
    }
    broker.volume("offline 2");
    broker.volume("online 1");
    let mut client = broker.client_of(1);
    client.set_topic_config(TOPIC, "unclean.leader.election.enable", "true");
    eventually("volume 1 leads", || client.placement(TOPIC, 0).leader == 1);
    assert_eq!(committed(&mut client, 0).len(), 0);
    (broker, client, producer, stray)
}

#[test]
fn transactions_are_listed_by_state_producer_age_and_pattern() {
    let (_broker, mut client) = start();
    let [mut done, _, mut open] =
        ["app-done", "app-new", "open"].map(|name| Producer::new(&mut client, name, Flow::Classic));
    done.send(&mut client, 0, "a");
    done.commit(&mut client);
    open.send(&mut client, 0, "b");

    let all = ListTransactionsRequest::default;
    let matching = |pattern| all().with_transactional_id_pattern(Some(text(pattern)));
    let in_states =
        all().with_state_filters(["Ongoing", "Empty", "Dead", "ongoing"].map(text).into());
    for (request, expected) in [
        (all(), &["app-done", "app-new", "open"][..]),
        (in_states.clone(), &["app-new", "open"]),
        (all().with_state_filters(vec![text("Nonsense")]), &[]),
        (all().with_producer_id_filters(vec![done.id.into()]), &["app-done"]),
        (all().with_duration_filter(3_600_000), &["app-new"]),
        (matching("app-.*"), &["app-done", "app-new"]),
        (matching("app|pen"), &[]),
    ] {
        assert_eq!(list(&mut client, request), expected);
    }
    assert_eq!(client.call(0, &in_states).unknown_state_filters, [text::<StrBytes>("ongoing")]);
    for pattern in ["(", "a)|(b", "(a{999}){999}"] {
        let code = client.call(2, &matching(pattern)).error_code;
        assert_eq!(outcome(code), Err(InvalidRegularExpression));
    }
}

#[test]
fn each_broker_lists_the_ids_that_it_is_named_for() {
    let broker = Setup::new().volumes(3).start();
    let names = Vec::from_iter((10..30).map(|number| format!("app-{number}")));
    let mut client = broker.client();
    names.iter().for_each(|name| _ = Producer::new(&mut client, name, Flow::Classic));
    let mut listed = Vec::new();
    for id in 1..=3 {
        for name in list(&mut broker.client_of(id), ListTransactionsRequest::default()) {
            let request = FindCoordinatorRequest::default().with_key_type(1).with_key(text(&name));
            assert_eq!(client.call(3, &request).node_id.0, id);
            listed.push(name);
        }
    }
    listed.sort();
    assert_eq!(listed, names);
}

#[test]
fn a_transaction_and_its_producer_are_described() {
    let (_broker, mut client) = start();
    let mut producer = Producer::with_timeout(&mut client, "app", Flow::Classic, 800_000);
    assert_eq!(describe(&mut client, "app").transaction_start_time_ms, -1);
    let before = now_ms();
    client.append(TOPIC, &Batch::of(["plain"]));
    for partition in [1, 0, 0] {
        producer.send(&mut client, partition, "a");
    }

    let it = describe(&mut client, "app");
    assert_eq!((it.transaction_state.as_str(), it.transaction_timeout_ms), ("Ongoing", 800_000));
    assert_eq!((it.producer_id.0, it.producer_epoch), (producer.id, 0));
    assert!((before..=now_ms()).contains(&it.transaction_start_time_ms));
    assert_eq!((it.topics[0].topic.as_str(), &it.topics[0].partitions[..]), (TOPIC, &[0, 1][..]));
    let [it] = &producers(&mut client, TOPIC, 0).unwrap()[..] else { panic!("there is one") };
    assert_eq!(
        (it.producer_id.0, it.last_sequence, it.current_txn_start_offset),
        (producer.id, 1, 1)
    );
    assert!(it.last_timestamp >= before);

    producer.commit(&mut client);
    assert!(describe(&mut client, "app").topics.is_empty());
    assert_eq!(producers(&mut client, TOPIC, 0).unwrap()[0].current_txn_start_offset, -1);
    assert_eq!(outcome(describe(&mut client, "other").error_code), Err(TransactionalIdNotFound));
    assert_eq!(outcome(describe(&mut client, "").error_code), Err(InvalidRequest));
    assert_eq!(producers(&mut client, TOPIC, 2), Err(UnknownTopicOrPartition));
    assert_eq!(producers(&mut client, "?", 0), Err(InvalidTopicException));
}

#[test]
fn an_operator_can_abort_a_running_transaction_only_as_a_whole() {
    let (_broker, mut client) = start();
    let mut zombie = Producer::new(&mut client, "app", Flow::Classic);
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    (0..2).for_each(|partition| _ = producer.send(&mut client, partition, "a"));
    assert_eq!(write_marker(&mut client, &producer, true), Err(InvalidTxnState));
    assert_eq!(write_marker(&mut client, &zombie, false), Err(InvalidProducerEpoch));
    zombie.id += 1;
    assert_eq!(write_marker(&mut client, &zombie, false), Ok(()), "it has nothing open");
    assert_eq!(client.offset(TOPIC, LATEST), 1);

    write_marker(&mut client, &producer, false).unwrap();
    assert_eq!(producer.end(&mut client, true), Err(ProducerFenced));
    await_state(&mut client, "app", "CompleteAbort");
    for partition in 0..2 {
        let data = fetch_committed(&mut client, TOPIC, partition, 0);
        assert_eq!((data.last_stable_offset, aborted_in(&data)), (2, vec![(producer.id, 0)]));
    }
}

#[test]
fn an_operator_finds_and_ends_a_transaction_whose_marker_was_lost() {
    for (commit, expected) in [(false, &["behind it"][..]), (true, &["stray", "behind it"])] {
        let (_broker, mut client, _, stray) = start_with_a_lost_marker(commit);
        assert_eq!(producers(&mut client, TOPIC, 0).unwrap()[0].current_txn_start_offset, 0);
        assert!(describe(&mut client, "app").topics.is_empty());
        write_marker(&mut client, &stray, commit).unwrap();
        assert_eq!(committed(&mut client, 0), expected);
    }
}

#[test]
fn a_transaction_whose_marker_was_lost_keeps_its_outcome_when_its_producer_returns() {
    for (commit, kept) in [(false, &["behind it"][..]), (true, &["stray", "behind it"])] {
        let (_broker, mut client, mut producer, _) = start_with_a_lost_marker(commit);
        // The partition is not the first that the next transaction enlists.
        producer.send_offset(&mut client, "billing", 1).unwrap();
        producer.send(&mut client, 0, "next");
        if commit {
            producer.abort(&mut client)
        } else {
            producer.commit(&mut client)
        }
        let next = if commit { &[][..] } else { &["next"] };
        assert_eq!(committed(&mut client, 0), [kept, next].concat());
    }
}
