//! Transactions through restarts, failovers, recompression and the tier.

use kafka_protocol::records::Compression;

use super::*;

/// Leaves one transaction committed, one aborted and one open, in both partitions.
fn write_history(clients: &mut [Client], producer: &mut Producer) {
    for (value, commit) in [("committed", Some(true)), ("aborted", Some(false)), ("open", None)] {
        for (partition, client) in (0..).zip(&mut *clients) {
            producer.send(client, partition, value);
        }
        match commit {
            Some(true) => producer.commit(&mut clients[0]),
            Some(false) => producer.abort(&mut clients[0]),
            None => {}
        }
    }
}

#[test]
fn outcomes_fences_and_open_transactions_outlive_the_broker() {
    for (flow, stop) in Flow::BOTH.into_iter().zip([Broker::stop, Broker::kill]) {
        let (broker, mut client) = start();
        let mut zombie = Producer::new(&mut client, "app", flow);
        let mut producer = Producer::new(&mut client, "app", flow);
        write_history(&mut [client, broker.client()], &mut producer);

        let broker = stop(broker).start().kill().start();
        let mut client = broker.client();
        assert_eq!(committed(&mut client, 0), ["committed"]);
        assert_eq!(zombie.end(&mut client, false), Err(ProducerFenced));
        producer.send(&mut client, 0, "resumed");
        let mut unanswered = producer.clone();
        producer.end(&mut client, true).unwrap();

        let broker = broker.kill().start();
        let mut client = broker.client();
        assert_eq!(unanswered.end(&mut client, true), Ok(()));
        await_state(&mut client, "app", "CompleteCommit");
        assert_eq!(committed(&mut client, 0), ["committed", "open", "resumed"]);
        assert_eq!(committed(&mut client, 1), ["committed", "open"]);
    }
}

#[test]
fn a_transaction_goes_on_when_a_volume_leaves_and_its_outcome_when_another_does() {
    let broker = Setup::new().volumes(3).start();
    let mut client = broker.client();
    client.create_topic_on(TOPIC, &[&[1, 2, 3], &[2, 3, 1]]);
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    write_history(&mut [client, broker.client_of(2)], &mut producer);

    broker.volume("offline 1");
    let mut client = broker.client_of(2);
    assert_eq!(committed(&mut client, 0), ["committed"]);
    producer.send(&mut client, 0, "resumed");
    producer.commit(&mut client);

    // Volume 1 catches up on the marker and on the coordinator's state, and then has to do alone.
    broker.volume("online 1");
    eventually("it is in sync", || (0..2).all(|it| client.placement(TOPIC, it).in_sync.len() == 3));
    broker.volume("offline 2");
    broker.volume("offline 3");
    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(committed(&mut client, 0), ["committed", "open", "resumed"]);
    assert_eq!(committed(&mut client, 1), ["committed", "open"]);
    assert_eq!(describe(&mut client, "app").producer_epoch, producer.epoch);
}

#[test]
fn a_partition_without_a_leader_delays_its_own_marker_and_no_other() {
    let broker = Setup::new().volumes(3).start();
    let mut client = broker.client();
    client.create_topic_on(TOPIC, &[&[1], &[3]]);
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "a");
    producer.send(&mut broker.client_of(3), 1, "a");
    broker.volume("offline 3");

    producer.end(&mut client, true).unwrap();
    let next = producer.produce(&mut client, 12, (TOPIC, 0), Batch::of(["too soon"]));
    assert_eq!(next, Err(ConcurrentTransactions));
    let mut other = Producer::new(&mut client, "other", Flow::Classic);
    assert_eq!(other.add(&mut client, 3, TOPIC, 1), Err(CoordinatorNotAvailable));
    other.send(&mut client, 0, "b");
    other.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["a", "b"]);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(describe(&mut client, "app").transaction_state, *"PrepareCommit");
    broker.volume("online 3");
    await_state(&mut client, "app", "CompleteCommit");
    assert_eq!(committed(&mut broker.client_of(3), 1), ["a"]);
    assert_eq!(committed(&mut client, 0), ["a", "b"]);
}

#[test]
fn without_a_majority_every_request_is_told_to_retry_and_then_succeeds() {
    let broker = Setup::new().volumes(3).start();
    let mut client = broker.client_of(3);
    client.create_topic_on(TOPIC, &[&[3], &[3]]);
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "a");
    [1, 2].into_iter().for_each(|volume| crate::replication::vanish(&broker, volume));
    eventually("they are missed", || broker.request("GET /healthz HTTP/1.0\r\n", b"").0 == 503);

    let sent = producer.produce(&mut client, 12, (TOPIC, 1), Batch::of(["b"]));
    assert_eq!(sent, Err(NotEnoughReplicas));
    assert_eq!(producer.add(&mut client, 3, TOPIC, 1), Err(CoordinatorNotAvailable));
    assert_eq!(producer.send_offset(&mut client, "g", 1), Err(CoordinatorNotAvailable));
    assert_eq!(producer.init(&mut client, 5, 1000), Err(CoordinatorNotAvailable));
    assert_eq!(producer.end(&mut client, true), Err(CoordinatorNotAvailable));

    broker.volume("offline 1 --accept-data-loss");
    producer.send(&mut client, 1, "b");
    producer.commit(&mut client);
    assert_eq!([committed(&mut client, 0), committed(&mut client, 1)], [["a"], ["b"]]);
}

#[test]
fn recompression_keeps_a_batch_in_its_transaction() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 1, &[("compression.type", "zstd")]);
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    let [kept, dropped] = ["kept ", "dropped "].map(|word| word.repeat(500));
    for codec in Codec::ALL {
        producer.try_send(&mut client, (TOPIC, 0), Batch::of([&dropped]).codec(codec)).unwrap();
        producer.abort(&mut client);
        producer.try_send(&mut client, (TOPIC, 0), Batch::of([&kept]).codec(codec)).unwrap();
        producer.commit(&mut client);
    }
    assert_eq!(committed(&mut client, 0), vec![kept; Codec::ALL.len()]);
    for batch in batches(&client.fetch(TOPIC, 0, 0).records) {
        let expected = if batch.records[0].control { Compression::None } else { Compression::Zstd };
        assert_eq!(batch.compression, expected);
    }
}

#[test]
fn aborted_records_stay_hidden_in_the_tier_though_their_marker_is_in_a_later_segment() {
    let setup = Setup::new().tiered().brisk().set("log.segment.bytes", 1 << 20);
    let mut broker = setup.start();
    let mut client = broker.client();
    client.create_topic(TOPIC, 1, &[("local.retention.bytes", "1")]);
    let [mut doomed, mut good] =
        ["doomed", "good"].map(|name| Producer::new(&mut client, name, Flow::Version2));
    let values = Vec::from_iter((0..3).map(|seed| Bytes::from(noise(seed, FILLER_BYTES))));
    // Each round fills a segment.
    for value in &values {
        doomed.send(&mut client, 0, noise(9, FILLER_BYTES));
        good.send(&mut client, 0, value);
        good.commit(&mut client);
    }
    let between = client.fill(TOPIC, 2);
    doomed.abort(&mut client);
    let expected = [values, between, client.fill(TOPIC, 3)].concat();
    eventually("the closed segments leave the disk", || broker.setup.segments(TOPIC).len() == 1);
    assert!(client.offset(TOPIC, EARLIEST_LOCAL) > 11, "the marker is in the tier too");

    for _ in 0..2 {
        let mut client = broker.client();
        assert!(committed(&mut client, 0) == expected);
        assert!(read_committed(&mut client, TOPIC, 0, 3) == expected[1..]);
        broker = broker.kill().start();
    }
}
