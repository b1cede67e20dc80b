//! `__consumer_offsets`, as the monitors that read it see it.

use bytes::Buf;
use kafka_protocol::ResponseError::{InvalidTopicException, TopicAuthorizationFailed};
use kafka_protocol::messages::{DeleteGroupsRequest, MetadataRequest};

use crate::groups::{commit, commit_request};
use crate::harness::*;
use crate::transactions::{self, Flow, Producer};

const NAME: &str = "__consumer_offsets";

/// The offset in each record, or `None` for a tombstone. All are of one group and partition.
fn copied(client: &mut Client) -> Vec<Option<i64>> {
    let offsets = client.consume(NAME, 0, 0).into_iter().map(|record| {
        assert_eq!(record.key.unwrap(), b"\0\x01\0\x07billing\0\x06orders\0\0\0\0"[..]);
        let mut value = record.value?;
        let (version, offset, _leader_epoch) = (value.get_i16(), value.get_i64(), value.get_i32());
        assert_eq!((version, &value.split_to(6)[..]), (3, &b"\0\x04note"[..]));
        assert!((value.get_i64() - now_ms()).abs() < 3_600_000 && value.is_empty());
        Some(offset)
    });
    offsets.collect()
}

#[test]
fn it_is_made_when_asked_for_by_name_and_then_follows_the_committed_offsets() {
    let broker = Setup::new().set("auto.create.topics.enable", false).start();
    let client = &mut broker.client();
    client.create_topic("orders", 1, &[]);
    let commit_at = |client: &mut Client, offset| {
        let request = commit_request("billing", &[("orders", 0, offset, "note")]);
        assert_eq!(commit(client, 8, &request), [None]);
    };
    commit_at(client, 5);
    assert_eq!(client.call(12, &MetadataRequest::default().with_topics(None)).topics.len(), 1);

    let topics = client.call(12, &metadata_request(&[NAME, "orders"])).topics;
    assert!(topics.iter().map(|it| (it.error_code, it.is_internal)).eq([(0, true), (0, false)]));
    eventually("the offset is there", || copied(client) == [Some(5)]);
    commit_at(client, 6);
    eventually("the next is there", || copied(client) == [Some(5), Some(6)]);
    client.call(2, &DeleteGroupsRequest::default().with_groups_names(vec![text("billing")]));
    eventually("a tombstone follows", || copied(client) == [Some(5), Some(6), None]);

    let forged = produce_request(NAME, 0, Batch::of(["x"]).key("y").encode());
    let refused = client.call(PRODUCE_VERSION, &forged).responses.remove(0).partition_responses;
    assert_eq!(error(refused[0].error_code), Some(InvalidTopicException));
}

#[test]
fn no_transaction_can_put_a_marker_in_it() {
    let broker = Broker::start();
    let client = &mut broker.client();
    client.create_topic(NAME, 1, &[]);
    client.create_topic(transactions::TOPIC, 1, &[]);
    let mut producer = Producer::new(client, "forger", Flow::Version2);
    assert_eq!(producer.add(client, 3, NAME, 0), Err(TopicAuthorizationFailed));
    let forged = producer.produce(client, 12, (NAME, 0), Batch::of(["x"]).key("y"));
    assert_eq!(forged, Err(InvalidTopicException));
    producer.send(client, 0, "x");
    producer.commit(client);
    assert_eq!(client.offset(NAME, -1), 0);
}

#[test]
fn it_is_compacted_also_when_a_client_creates_it() {
    let broker = Broker::start();
    let client = &mut broker.client();
    client.create_topic(NAME, 3, &[("cleanup.policy", "delete")]);
    let configs = crate::admin::describe(client, crate::admin::TOPIC, NAME).configs;
    let policy = configs.iter().find(|config| &*config.name == "cleanup.policy").unwrap();
    assert_eq!(policy.value.as_deref(), Some("compact"));
}
