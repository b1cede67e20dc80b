//! InitProducerId, timeouts and expiry: who may use a transactional id.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::producer::{commit_offset, init_request};
use super::*;

#[test]
fn an_id_must_have_a_name_and_a_timeout_within_the_limit() {
    let (_broker, mut client) = start_with(Setup::new().set("transaction.max.timeout.ms", 5000));
    for (name, timeout_ms, expected) in [
        ("", 5000, Err(InvalidRequest)),
        ("app", 5001, Err(InvalidTransactionTimeout)),
        ("app", 0, Err(InvalidTransactionTimeout)),
        ("app", -1, Err(InvalidTransactionTimeout)),
        ("app", 5000, Ok(())),
    ] {
        let response = client.call(4, &init_request(name, timeout_ms));
        assert_eq!(outcome(response.error_code), expected);
        assert_eq!(response.producer_epoch, if expected.is_ok() { 0 } else { -1 });
    }
}

#[test]
fn a_new_producer_aborts_the_old_ones_transaction_at_a_bumped_epoch() {
    for flow in Flow::BOTH {
        let (_broker, mut client) = start();
        let mut zombie = Producer::new(&mut client, "app", flow);
        zombie.send(&mut client, 0, "zombie");
        let mut heir = Producer::new(&mut client, "app", flow);
        assert_eq!((heir.id, heir.epoch), (zombie.id, 2));
        let marker = client.consume(TOPIC, 0, 1).remove(0);
        assert_eq!((marker.control, marker.producer_epoch), (true, 1));

        assert_eq!(zombie.init(&mut client, 5, 1000), Err(ProducerFenced));
        assert_eq!(zombie.end(&mut client, false), Err(ProducerFenced));
        heir.send(&mut client, 0, "heir");
        assert_eq!(zombie.init(&mut client, 5, 1000), Err(ProducerFenced));
        assert_eq!(zombie.end(&mut client, true), Err(ProducerFenced));
        heir.commit(&mut client);
        assert_eq!(committed(&mut client, 0), ["heir"]);
    }
}

#[test]
fn a_zombie_is_told_so_in_a_code_that_its_version_knows() {
    let (_broker, mut client) = start();
    let mut zombie = Producer::new(&mut client, "app", Flow::Classic);
    Producer::new(&mut client, "app", Flow::Classic);
    let fenced = |is_known| Err(if is_known { ProducerFenced } else { InvalidProducerEpoch });
    for version in 0..=5 {
        assert_eq!(zombie.end_with(&mut client, version, true), fenced(version >= 2));
        assert_eq!(zombie.add(&mut client, version.min(3), TOPIC, 0), fenced(version >= 2));
        assert_eq!(zombie.add_group(&mut client, version.min(4), "g"), fenced(version >= 2));
        assert_eq!(zombie.init(&mut client, version.max(3), 1000), fenced(version >= 4));
        let offset = zombie.offset_request("g", 1);
        assert_eq!(commit_offset(&mut client, version, &offset), fenced(false));
        let sent = zombie.produce(&mut client, 7 + version, (TOPIC, 0), Batch::of(["a"]));
        assert_eq!(sent.map(drop), fenced(false));
    }
    zombie.id += 1;
    assert_eq!(zombie.end(&mut client, true), Err(InvalidProducerIdMapping));
}

#[test]
fn a_producer_bumps_its_own_epoch_and_may_ask_twice() {
    let (_broker, mut client) = start();
    let mut producer = Producer::new(&mut client, "app", Flow::Classic);
    let mut oldest = producer.clone();
    for epoch in [1, 2] {
        if epoch == 2 {
            producer.send(&mut client, 0, "abandoned");
        }
        let mut unanswered = producer.clone();
        producer.init(&mut client, 4, 900_000).unwrap();
        unanswered.init(&mut client, 4, 900_000).unwrap();
        assert_eq!((producer.epoch, unanswered.epoch), (epoch, epoch));
    }
    assert_eq!(oldest.init(&mut client, 4, 900_000), Err(ProducerFenced));
    producer.send(&mut client, 0, "a");
    producer.commit(&mut client);
    assert_eq!(committed(&mut client, 0), ["a"]);
}

#[test]
fn a_timeout_aborts_and_fences_although_the_producer_keeps_the_broker_busy() {
    for flow in Flow::BOTH {
        let (broker, mut client) = start();
        let mut producer = Producer::with_timeout(&mut client, "app", flow, 300);
        let (mut other, is_over) = (broker.client(), AtomicBool::new(false));
        let mut refusal = None;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let load = Batch::of(["load"]);
                (0..100_000).any(|_| {
                    other.produce(TOPIC, 1, &load).error_code != 0 || is_over.load(Relaxed)
                });
            });
            let start = Instant::now();
            while refusal.is_none() && start.elapsed() < PATIENCE {
                refusal = producer.try_send(&mut client, (TOPIC, 0), Batch::of(["a"])).err();
            }
            is_over.store(true, Relaxed);
        });
        assert!(matches!(refusal, Some(ProducerFenced | InvalidProducerEpoch)), "{refusal:?}");
        assert_eq!(producer.end(&mut client, true), Err(ProducerFenced));
        await_state(&mut client, "app", "CompleteAbort");

        // Nobody has taken its place, so it may go on once it has accepted the abort.
        match flow {
            Flow::Classic => assert_eq!(producer.end(&mut client, false), Err(ProducerFenced)),
            Flow::Version2 => producer.end(&mut client, false).unwrap(),
        }
        producer.init(&mut client, 5, 900_000).unwrap();
        producer.send(&mut client, 0, "b");
        producer.commit(&mut client);
        assert_eq!(committed(&mut client, 0), ["b"]);
    }
}

#[test]
fn a_transaction_times_out_across_a_restart() {
    let (broker, mut client) = start();
    let mut producer = Producer::with_timeout(&mut client, "app", Flow::Version2, 1500);
    // On a slow machine, the timeout may come first.
    _ = producer.try_send(&mut client, (TOPIC, 0), Batch::of(["a"]));
    client.append(TOPIC, &Batch::of(["b"]));
    let broker = broker.kill().start();
    let mut client = broker.client();
    await_state(&mut client, "app", "CompleteAbort");
    assert_eq!(committed(&mut client, 0), ["b"]);
    assert_eq!(producer.end(&mut client, true), Err(ProducerFenced));
}

#[test]
fn an_idle_id_expires_and_one_with_a_transaction_does_not() {
    let (broker, mut client) = start();
    let mut busy = Producer::new(&mut client, "busy", Flow::Version2);
    busy.send(&mut client, 0, "a");
    let mut idle = Producer::new(&mut client, "idle", Flow::Version2);
    let broker = broker.stop().set("transactional.id.expiration.ms", 1).start();
    let mut client = broker.client();
    eventually("it expires", || {
        outcome(describe(&mut client, "idle").error_code) == Err(TransactionalIdNotFound)
    });
    let sent = idle.try_send(&mut client, (TOPIC, 0), Batch::of(["b"]));
    assert_eq!(sent, Err(InvalidProducerIdMapping));
    let old_id = idle.id;
    idle.init(&mut client, 5, 1000).unwrap();
    assert!(idle.id > old_id && idle.epoch == 0);

    busy.end(&mut client, true).unwrap();
    eventually("it is committed", || committed(&mut client, 0) == ["a"]);
}
