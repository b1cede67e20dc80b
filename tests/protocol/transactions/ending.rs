//! What may be written when, and requests that are repeated or come late.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTransaction;

use super::*;

const FIRST: (&str, i32) = (TOPIC, 0);

fn batch() -> Batch {
    Batch::of(["late"])
}

/// A batch with sequence 1.
fn send_second(client: &mut Client, version: i16, producer: &Producer) -> Outcome {
    let second = batch().producer(producer.id, producer.epoch, 1).transactional();
    let request = produce_request(TOPIC, 0, second.encode());
    let response = client.call(version, &request.with_transactional_id(Some(text(&producer.name))));
    outcome(response.responses[0].partition_responses[0].error_code)
}

#[test]
fn version_2_is_announced_with_an_epoch_and_every_key_has_a_coordinator() {
    let (broker, mut client) = start();
    let request = ApiVersionsRequest::default()
        .with_client_software_name(text("test"))
        .with_client_software_version(text("1"));
    let versions = client.call(3, &request);
    assert!(versions.finalized_features_epoch >= 0);
    let finalized = versions.finalized_features.iter();
    let levels = Vec::from_iter(finalized.map(|it| (it.name.as_str(), it.max_version_level)));
    assert_eq!(levels, [("group.version", 1), ("transaction.version", 2)]);
    let supported = versions.supported_features.iter();
    assert_eq!(Vec::from_iter(supported.map(|it| (it.name.as_str(), it.max_version))), levels);

    let request = FindCoordinatorRequest::default().with_key_type(1).with_key(text("app"));
    let found = client.call(2, &request);
    assert_eq!((error(found.error_code), found.port), (None, broker.kafka.port().into()));
}

#[test]
fn every_version_of_the_classic_flow_commits() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    for version in 0..=4 {
        retrying(|| producer.add(&mut client, version.min(3), TOPIC, 0)).unwrap();
        producer.produce(&mut client, 3 + 2 * version, FIRST, batch()).unwrap();
        producer.end_with(&mut client, version, true).unwrap();
    }
    await_state(&mut client, "app", "CompleteCommit");
    assert_eq!(committed(&mut client, 0).len(), 5);
}

#[test]
fn a_batch_outside_its_transaction_is_refused_and_holds_nothing_back() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    assert_eq!(producer.produce(&mut client, 10, FIRST, batch()), Err(InvalidTxnState));
    producer.send(&mut client, 1, "elsewhere");
    assert_eq!(producer.produce(&mut client, 11, FIRST, batch()), Err(TransactionAbortable));
    producer.send(&mut client, 0, "a");

    let nameless = producer.produce_request(TOPIC, 0, batch()).with_transactional_id(None);
    let code = client.call(11, &nameless).responses[0].partition_responses[0].error_code;
    assert_eq!(outcome(code), Err(TransactionalIdAuthorizationFailed));
    let plain = batch().producer(producer.id, producer.epoch, 1);
    assert_eq!(outcome(client.produce(TOPIC, 0, &plain).error_code), Err(InvalidTxnState));

    producer.commit(&mut client);
    assert_eq!(producer.produce(&mut client, 10, FIRST, batch()), Err(InvalidTxnState));
    client.append(TOPIC, &Batch::of(["b"]));
    assert_eq!(committed(&mut client, 0), ["a", "b"]);
}

#[test]
fn no_batch_that_races_the_end_lands_behind_the_marker() {
    let (broker, mut client) = start();
    let mut writer = broker.client();
    for round in 0..20 {
        let mut producer = Producer::new(&mut client, &format!("app-{round}"), Flow::Classic);
        producer.send(&mut client, 0, "first");
        let mut racer = producer.clone();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                (0..500).any(|_| racer.produce(&mut writer, 11, FIRST, batch()).is_err());
            });
            producer.abort(&mut client);
        });
        let data = fetch_committed(&mut client, TOPIC, 0, 0);
        assert_eq!(data.last_stable_offset, data.high_watermark);
    }
    assert_eq!(committed(&mut client, 0).len(), 0);
}

#[test]
fn a_batch_that_is_still_being_recompressed_when_its_transaction_ends_is_refused() {
    let (broker, mut client) = start();
    client.set_topic_config(TOPIC, "compression.type", "gzip");
    let (mut writer, mut refused) = (broker.client(), 0);
    // Far longer to compress than an abort takes, though each round may go either way.
    let slow = Batch::of([Vec::from_iter(noise(1, 900_000).into_iter().map(|byte| byte & 3))]);
    eventually("three batches lose the race", || {
        let mut producer = Producer::new(&mut client, "app", Flow::Classic);
        producer.add(&mut client, 3, TOPIC, 0).unwrap();
        let pending = writer.send(11, &producer.produce_request(TOPIC, 0, slow.clone()));
        producer.abort(&mut client);
        let code = writer.receive(pending).responses[0].partition_responses[0].error_code;
        refused += usize::from(outcome(code) == Err(TransactionAbortable));
        let data = fetch_committed(&mut client, TOPIC, 0, 0);
        assert_eq!(data.last_stable_offset, data.high_watermark);
        refused == 3
    });
}

#[test]
fn a_repeated_end_succeeds_and_the_opposite_one_does_not() {
    let (_broker, mut client) = start();
    for (flow, commit) in Flow::BOTH.into_iter().flat_map(|flow| [(flow, true), (flow, false)]) {
        let mut producer = Producer::new(&mut client, "app", flow);
        assert_eq!(producer.end(&mut client, true), Err(InvalidTxnState), "nothing has begun");
        let offset = producer.send(&mut client, 0, "a");
        let mut unanswered = producer.clone();
        if commit {
            producer.commit(&mut client)
        } else {
            producer.abort(&mut client)
        }

        assert_eq!(unanswered.end(&mut client, !commit), Err(InvalidTxnState));
        assert_eq!(unanswered.end(&mut client, commit), Ok(()));
        assert_eq!((unanswered.id, unanswered.epoch), (producer.id, producer.epoch));
        assert_eq!(client.offset(TOPIC, LATEST), offset + 2, "there is one marker");
    }
}

#[test]
fn in_version_2_nothing_delayed_can_touch_the_next_transaction() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "a");
    let mut delayed = producer.clone();
    producer.commit(&mut client);
    assert_eq!(producer.epoch, 1);
    assert_eq!(delayed.produce(&mut client, 12, FIRST, batch()), Err(InvalidProducerEpoch));

    producer.send(&mut client, 0, "b");
    assert_eq!(delayed.end(&mut client, true), Err(ProducerFenced));
    producer.abort(&mut client);

    // A write whose fate the producer does not know is shut out by an abort of nothing.
    let mut delayed = producer.clone();
    producer.abort(&mut client);
    assert_eq!(delayed.produce(&mut client, 12, FIRST, batch()), Err(InvalidProducerEpoch));
    assert_eq!(committed(&mut client, 0), ["a"]);
}

#[test]
fn in_version_2_a_stranger_starts_at_sequence_zero() {
    let (_broker, mut client) = start();
    client.append(TOPIC, &Batch::of(["a"]));
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    assert_eq!(send_second(&mut client, 12, &producer), Err(OutOfOrderSequenceNumber));
    producer.send(&mut client, 0, "first");
    assert_eq!([(); 2].map(|()| send_second(&mut client, 12, &producer)), [Ok(()); 2]);
    producer.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["a", "first", "late"]);
}

#[test]
fn a_batch_that_came_before_its_partition_was_added_is_not_overtaken() {
    let (_broker, mut client) = start();
    client.append(TOPIC, &Batch::of(["a"]));
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    assert_eq!(producer.produce(&mut client, 10, FIRST, batch()), Err(InvalidTxnState));
    producer.add(&mut client, 3, TOPIC, 0).unwrap();
    assert_eq!(send_second(&mut client, 10, &producer), Err(OutOfOrderSequenceNumber));
    assert_eq!(producer.produce(&mut client, 10, FIRST, batch()), Ok(1));
}

#[test]
fn a_sequence_that_is_used_again_after_an_abort_is_not_taken_for_a_retry() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    producer.clone().send(&mut client, 0, "never acknowledged");
    producer.abort(&mut client);
    let sent = producer.try_send(&mut client, FIRST, Batch::of(["different"]));
    assert_eq!(sent, Err(OutOfOrderSequenceNumber));

    producer.init(&mut client, 5, 900_000).unwrap();
    producer.send(&mut client, 0, "different");
    producer.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["different"]);
}

#[test]
fn partitions_are_added_all_together_or_not_at_all() {
    let (_broker, mut client) = start();
    let producer = Producer::new(&mut client, "app", Flow::Classic);
    let codes = |topic: &add_partitions_to_txn_response::AddPartitionsToTxnTopicResult| {
        Vec::from_iter(topic.results_by_partition.iter().map(|it| outcome(it.partition_error_code)))
    };
    let response = client.call(0, &producer.add_request(TOPIC, &[0, 2, -1]));
    assert_eq!(
        codes(&response.results_by_topic_v3_and_below[0]),
        [OperationNotAttempted, UnknownTopicOrPartition, UnknownTopicOrPartition].map(Err)
    );
    assert_eq!(describe(&mut client, "app").transaction_state, *"Empty");

    // As a broker of Kafka's would ask.
    let part = |partitions: &[i32], verify_only| {
        AddPartitionsToTxnTransaction::default()
            .with_transactional_id(text("app"))
            .with_producer_id(producer.id.into())
            .with_verify_only(verify_only)
            .with_topics(producer.add_request(TOPIC, partitions).v3_and_below_topics)
    };
    for version in [4, 5] {
        let parts = vec![part(&[1], false), part(&[0, 1], true)];
        let request = AddPartitionsToTxnRequest::default().with_transactions(parts);
        let results = client.call(version, &request).results_by_transaction;
        assert_eq!(codes(&results[0].topic_results[0]), [Ok(())]);
        assert_eq!(codes(&results[1].topic_results[0]), [Err(TransactionAbortable), Ok(())]);
    }
}

#[test]
fn a_topic_that_is_deleted_meanwhile_gets_no_marker_and_holds_nothing_up() {
    let (_broker, mut client) = start();
    client.create_topic("gone", 1, &[]);
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "a");
    producer.try_send(&mut client, ("gone", 0), batch()).unwrap();
    client.delete_topic("gone");
    client.create_topic("gone", 1, &[]);
    producer.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["a"]);
    assert_eq!(client.offset("gone", LATEST), 0);
}
