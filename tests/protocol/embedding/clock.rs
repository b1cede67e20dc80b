//! What moving the clock does, with clients that stay on real time. Nothing here polls: each effect
//! must be there when the call has ended.

use kafka_protocol::ResponseError;

use super::*;
use crate::groups::{commit, commit_request, committed};
use crate::harness::now_ms;
use crate::transactions::{Flow, Producer, read_committed};

#[test]
fn retention_takes_old_records_and_spares_those_sent_after_the_jump() {
    let (broker, mut client) = start_with(&[]);
    client.append(TOPIC, &Batch::of(["old"]));
    broker.advance_clock(DAY * 6).wait().unwrap();
    assert_eq!(client.values(TOPIC), ["old"]);
    broker.advance_clock(DAY * 2).wait().unwrap();
    assert_eq!(client.offset(TOPIC, EARLIEST), 1);

    client.append(TOPIC, &Batch::of(["new"]));
    broker.advance_clock(DAY * 6).wait().unwrap();
    assert_eq!(client.values(TOPIC), ["new"]);
    broker.advance_clock(DAY * 2).wait().unwrap();
    assert_eq!(client.offset(TOPIC, EARLIEST), 2);
    assert_fails(broker.advance_clock(Duration::MAX).wait(), ErrorKind::Invalid, "thousand years");
}

#[test]
fn a_broker_that_keeps_its_data_stays_on_real_time() {
    let dir = tempfile::tempdir().unwrap();
    let broker = Broker::builder(dir.path()).topic(TOPIC).start().wait().unwrap();
    client(&broker).append(TOPIC, &Batch::of(["kept"]));
    assert_fails(broker.advance_clock(DAY * 8).wait(), ErrorKind::Invalid, "Broker::temporary");
    broker.run_policies().wait().unwrap();
    assert_eq!(client(&broker).values(TOPIC), ["kept"]);
}

#[test]
fn timestamps_are_taken_on_real_time_and_on_the_broker_s() {
    let (broker, mut client) = start_with(&[("message.timestamp.before.max.ms", "3600000")]);
    broker.advance_clock(DAY).wait().unwrap();
    let hour = HOUR.as_millis() as i64;
    let refused = Some(ResponseError::InvalidTimestamp);
    for (hours, expected) in [(-2, refused), (0, None), (24, None), (26, refused)] {
        let batch = Batch::of(["a"]).timestamps([now_ms() + hours * hour]);
        assert_eq!(error(client.produce(TOPIC, 0, &batch).error_code), expected, "{hours}");
    }
}

#[test]
fn segments_are_closed_uploaded_evicted_and_deleted() {
    for has_own_tier in [false, true] {
        let tier = tempfile::tempdir().unwrap();
        let topic = topic_with(&[("remote.storage.enable", "true"), ("segment.ms", "3600000")]);
        let mut builder = Broker::temporary().topic(topic.config("local.retention.ms", 86_400_000));
        if has_own_tier {
            builder = builder.tier(format!("file://{}", tier.path().display()));
        }
        let broker = builder.start().wait().unwrap();
        let objects =
            || files(if has_own_tier { tier.path() } else { broker.data_dir() }, "segment");
        let mut client = client(&broker);
        client.append(TOPIC, &Batch::of(["a"]));

        broker.advance_clock(HOUR * 2).wait().unwrap();
        assert_eq!((objects().len(), client.offset(TOPIC, EARLIEST_LOCAL)), (1, 0));
        client.append(TOPIC, &Batch::of(["b"]));
        broker.advance_clock(DAY * 2).wait().unwrap();
        assert_eq!((objects().len(), client.offset(TOPIC, EARLIEST_LOCAL)), (2, 2));
        assert_eq!(client.values(TOPIC), ["a", "b"]);

        broker.advance_clock(DAY * 7).wait().unwrap();
        assert_eq!(client.offset(TOPIC, EARLIEST), 2);
        // The sweep waits for the backup, if there is one, to let go of them.
        eventually("the objects are gone", || objects().is_empty());
    }
}

#[test]
fn a_tier_that_fails_is_an_error_and_the_records_stay() {
    let configs = [("remote.storage.enable", "true"), ("local.retention.ms", "3600000")];
    let (broker, mut client) = start_with(&configs);
    client.append(TOPIC, &Batch::of(["a"]));
    let tier = broker.data_dir().join("tier");
    std::fs::remove_dir_all(&tier).unwrap();
    std::fs::write(&tier, "in the way").unwrap();

    assert_fails(broker.advance_clock(DAY).wait(), ErrorKind::Unavailable, "orders-0");
    assert_eq!(client.offset(TOPIC, EARLIEST_LOCAL), 0);
    assert_eq!(client.values(TOPIC), ["a"]);
}

#[test]
fn compaction_waits_for_its_lag_from_the_write() {
    let (broker, mut client) = start_with(&[
        ("cleanup.policy", "compact"),
        ("segment.ms", "3600000"),
        ("min.compaction.lag.ms", "86400000"),
    ]);
    broker.advance_clock(DAY * 9).wait().unwrap();
    for value in ["old", "new"] {
        client.append(TOPIC, &Batch::of([value]).key("key"));
    }
    let mut count = || crate::harness::records(&client.fetch(TOPIC, 0, 0).records).len();
    broker.advance_clock(HOUR * 2).wait().unwrap();
    assert_eq!(count(), 2);
    broker.advance_clock(DAY).wait().unwrap();
    assert_eq!(count(), 1);
}

#[test]
fn a_transaction_times_out_and_offsets_expire() {
    let (broker, mut client) = start_with(&[("retention.ms", "-1")]);
    commit(&mut client, 8, &commit_request("group", &[(TOPIC, 0, 5, "")]));
    let mut producer = Producer::with_timeout(&mut client, "slow", Flow::Classic, 900_000);
    producer.send(&mut client, 0, "never committed");
    client.append(TOPIC, &Batch::of(["behind it"]));
    assert_eq!(read_committed(&mut client, TOPIC, 0, 0), [""; 0]);

    broker.advance_clock(HOUR).wait().unwrap();
    assert_eq!(read_committed(&mut client, TOPIC, 0, 0), ["behind it"]);
    assert_eq!((client.offset(TOPIC, LATEST), committed(&mut client, "group")), (3, 5));
    broker.advance_clock(DAY * 7).wait().unwrap();
    assert_eq!(committed(&mut client, "group"), -1);
}
