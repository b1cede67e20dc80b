//! The last stable offset, markers, and the list of aborted transactions.

use super::*;

fn latest_committed(client: &mut Client, timestamp: i64) -> i64 {
    let request = list_offsets_request(TOPIC, timestamp).with_isolation_level(READ_COMMITTED);
    client.call(9, &request).topics[0].partitions[0].offset
}

#[test]
fn a_commit_shows_in_every_partition_and_an_abort_in_none() {
    for flow in Flow::BOTH {
        let (_broker, mut client) = start();
        let mut producer = Producer::new(&mut client, "app", flow);
        for (value, commit) in [("a", true), ("b", false), ("c", true)] {
            let before = committed(&mut client, 0);
            (0..2).for_each(|partition| _ = producer.send(&mut client, partition, value));
            assert_eq!(committed(&mut client, 0), before);
            if commit { producer.commit(&mut client) } else { producer.abort(&mut client) }
        }
        for partition in 0..2 {
            assert_eq!(committed(&mut client, partition), ["a", "c"], "{flow:?}");
        }
    }
}

#[test]
fn an_open_transaction_holds_back_all_that_follows_its_first_record() {
    let (_broker, mut client) = start();
    let start = now_ms() - 1000;
    client.append(TOPIC, &Batch::of(["before"]).timestamps([start]));
    let [mut slow, mut quick] =
        ["slow", "quick"].map(|name| Producer::new(&mut client, name, Flow::Version2));
    assert_eq!(slow.send(&mut client, 0, "slow"), 1);
    quick.send(&mut client, 0, "quick");
    quick.commit(&mut client);
    client.append(TOPIC, &Batch::of(["after"]));

    let data = fetch_committed(&mut client, TOPIC, 0, 0);
    assert_eq!((data.last_stable_offset, data.high_watermark), (1, 5));
    assert_eq!(committed(&mut client, 0), ["before"]);
    for offset in [1, 4] {
        let data = fetch_committed(&mut client, TOPIC, 0, offset);
        assert_eq!((error(data.error_code), records(&data.records).len()), (None, 0));
    }
    assert_eq!((latest_committed(&mut client, LATEST), client.offset(TOPIC, LATEST)), (1, 5));
    assert_eq!(
        (latest_committed(&mut client, start + 1), client.offset(TOPIC, start + 1)),
        (-1, 1)
    );

    slow.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["before", "slow", "quick", "after"]);
    assert_eq!(latest_committed(&mut client, LATEST), 6);
}

#[test]
fn aborted_transactions_are_listed_by_first_offset_for_any_range_that_they_overlap() {
    let (_broker, mut client) = start();
    let [mut outer, mut inner] =
        ["outer", "inner"].map(|name| Producer::new(&mut client, name, Flow::Classic));
    outer.send(&mut client, 0, "0");
    inner.send(&mut client, 0, "1");
    inner.abort(&mut client);
    client.append(TOPIC, &Batch::of(["3"]));
    outer.send(&mut client, 0, "4");
    outer.abort(&mut client);
    client.append(TOPIC, &Batch::of(["6"]));

    let mut listed = |offset| aborted_in(&fetch_committed(&mut client, TOPIC, 0, offset));
    assert_eq!(listed(0), [(outer.id, 0), (inner.id, 1)]);
    assert_eq!(listed(3), [(outer.id, 0)]);
    assert_eq!(listed(6), []);

    // One batch, whose marker is far beyond the response.
    let request = fetch_request(TOPIC, &[(0, 0)]).with_max_bytes(1);
    let response = client.call(FETCH_VERSION, &request.with_isolation_level(READ_COMMITTED));
    let data = &response.responses[0].partitions[0];
    assert_eq!((records(&data.records).len(), aborted_in(data)[0]), (1, (outer.id, 0)));

    let uncommitted = client.fetch(TOPIC, 0, 0);
    assert_eq!((records(&uncommitted.records).len(), aborted_in(&uncommitted)), (7, vec![]));
}

#[test]
fn a_long_poll_wakes_at_the_marker_and_gets_the_aborted_list() {
    let (broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Version2);
    producer.send(&mut client, 0, "a");
    let mut consumer = broker.client();
    let request = long_poll(TOPIC, &[(0, 0)]).with_isolation_level(READ_COMMITTED);
    let pending = consumer.send(FETCH_VERSION, &request);
    consumer.assert_silent();
    producer.abort(&mut client);
    let data = consumer.receive(pending).responses.remove(0).partitions.remove(0);
    assert_eq!((data.last_stable_offset, aborted_in(&data)), (2, vec![(producer.id, 0)]));
}

#[test]
fn a_marker_takes_one_offset_and_is_laid_out_as_in_kafka() {
    for (flow, epochs) in [(Flow::Classic, [0, 0]), (Flow::Version2, [1, 2])] {
        let (_broker, mut client) = start();
        let mut producer = Producer::new(&mut client, "app", flow);
        producer.send(&mut client, 0, "a");
        producer.commit(&mut client);
        producer.send(&mut client, 0, "b");
        producer.abort(&mut client);

        let log = client.consume(TOPIC, 0, 0);
        assert_eq!(Vec::from_iter(log.iter().map(|it| it.control)), [false, true, false, true]);
        for (marker, kind, epoch) in [(&log[1], 1, epochs[0]), (&log[3], 0, epochs[1])] {
            assert!(marker.transactional);
            assert_eq!((marker.producer_id, marker.producer_epoch), (producer.id, epoch));
            assert_eq!(marker.key.as_deref(), Some(&[0, 0, 0, kind][..]));
            assert_eq!(marker.value.as_deref(), Some(&[0; 6][..]));
        }
    }
}
