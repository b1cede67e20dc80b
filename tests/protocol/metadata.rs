//! Metadata: finding the broker, listing topics, and creating them by asking.

use kafka_protocol::ResponseError::*;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::*;
use uuid::Uuid;

use crate::harness::*;

fn names(response: MetadataResponse) -> Vec<String> {
    let mut names: Vec<_> =
        response.topics.into_iter().map(|t| t.name.unwrap().to_string()).collect();
    names.sort();
    names
}

fn by_id(id: Uuid) -> MetadataRequest {
    let topic = MetadataRequestTopic::default().with_name(None).with_topic_id(id);
    MetadataRequest::default().with_topics(Some(vec![topic]))
}

#[test]
fn every_version_names_the_broker_as_the_leader_of_every_partition() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 3, &[]);
    for version in client.versions::<MetadataRequest>() {
        let response = client.call(version, &metadata_request(&["events"]));
        let [node] = &response.brokers[..] else { panic!("{response:?}") };
        assert_eq!(format!("{}:{}", node.host, node.port), broker.kafka.to_string());
        assert_eq!(response.controller_id == node.node_id, version >= 1);
        assert_eq!(response.cluster_id.is_some(), version >= 2);

        let [topic] = &response.topics[..] else { panic!("{response:?}") };
        assert_eq!((error(topic.error_code), topic.partitions.len()), (None, 3));
        assert_eq!(topic.topic_id.is_nil(), version < 10);
        for (index, partition) in (0..).zip(&topic.partitions) {
            assert_eq!((partition.partition_index, partition.leader_id), (index, node.node_id));
            assert_eq!(partition.replica_nodes, [node.node_id]);
            assert_eq!(partition.isr_nodes, [node.node_id]);
            assert_eq!(partition.leader_epoch >= 0, version >= 7);
        }
    }
}

#[test]
fn null_means_all_topics_and_so_does_an_empty_list_in_version_0() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("a", 1, &[]);
    client.create_topic("b", 1, &[]);
    assert_eq!(names(client.call(1, &MetadataRequest::default().with_topics(None))), ["a", "b"]);
    assert_eq!(names(client.call(0, &metadata_request(&[]))), ["a", "b"]);
    assert_eq!(names(client.call(1, &metadata_request(&[]))), [""; 0]);
}

#[test]
fn asking_creates_a_topic_only_if_the_client_allows_it() {
    let broker = Setup::new().set("num.partitions", 4).start();
    let mut client = broker.client();
    for _ in 0..2 {
        assert_eq!(error(client.describe("new").error_code), Some(UnknownTopicOrPartition));
    }
    client.call(12, &metadata_request(&["new"]));
    eventually("the topic exists", || client.describe("new").partitions.len() == 4);

    let response = client.call(12, &metadata_request(&["../escape"]));
    assert_eq!(error(response.topics[0].error_code), Some(InvalidTopicException));
}

#[test]
fn asking_creates_no_topic_if_the_broker_forbids_it() {
    let broker = Setup::new().set("auto.create.topics.enable", false).start();
    let mut client = broker.client();
    for version in [0, 12] {
        let response = client.call(version, &metadata_request(&["new"]));
        assert_eq!(error(response.topics[0].error_code), Some(UnknownTopicOrPartition));
    }
    assert_eq!(error(client.describe("a b").error_code), Some(InvalidTopicException));
}

#[test]
fn a_topic_named_many_times_is_described_once() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 10, &[]);
    assert_eq!(names(client.call(12, &metadata_request(&["events"; 10_000]))), ["events"]);
}

#[test]
fn a_topic_created_again_is_empty_and_its_old_id_is_unknown() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("events", 1, &[]);
    client.append("events", &Batch::of(["old"]));
    let old_id = client.describe("events").topic_id;
    assert_eq!(names(client.call(12, &by_id(old_id))), ["events"]);

    client.delete_topic("events");
    client.create_topic("events", 1, &[]);
    assert_ne!(client.describe("events").topic_id, old_id);
    let request = by_id(old_id).with_include_topic_authorized_operations(true);
    let unknown = client.call(12, &request).topics.remove(0);
    assert_eq!(error(unknown.error_code), Some(UnknownTopicId));
    assert_eq!(unknown.topic_authorized_operations, i32::MIN);

    let mut fetch = fetch_request("", &[(0, 0)]);
    fetch.topics[0].topic_id = old_id;
    let fetched = &client.call(13, &fetch).responses[0];
    assert_eq!(fetched.topic_id, old_id);
    assert_eq!(error(fetched.partitions[0].error_code), Some(UnknownTopicId));

    let mut produce = produce_request("", 0, Batch::of(["late"]).encode());
    produce.topic_data[0].topic_id = old_id;
    let produced = &client.call(13, &produce).responses[0];
    assert_eq!(produced.topic_id, old_id);
    assert_eq!(error(produced.partition_responses[0].error_code), Some(UnknownTopicId));

    assert_eq!(client.append("events", &Batch::of(["new"])), 0);
    let broker = broker.kill().start();
    assert_eq!(broker.client().values("events"), ["new"]);
}

#[test]
fn cluster_and_topic_keep_their_ids_across_a_restart() {
    let ids = |broker: &Broker| {
        let response = broker.client().call(12, &metadata_request(&["events"]));
        (response.cluster_id, response.topics[0].topic_id)
    };
    let broker = Broker::start();
    broker.client().create_topic("events", 1, &[]);
    let before = ids(&broker);
    assert_eq!(ids(&broker.kill().start()), before);
}

#[test]
fn topics_are_described_page_by_page() {
    use describe_topic_partitions_request::{Cursor, TopicRequest};

    let broker = Broker::start();
    let mut client = broker.client();
    for (name, partitions) in [("b", 3), ("a", 2), ("c", 1)] {
        client.create_topic(name, partitions, &[]);
    }
    let mut page = |names: &[&str], limit, cursor: Option<(&str, i32)>| {
        let topics = names.iter().map(|name| TopicRequest::default().with_name(text(name)));
        let cursor = cursor
            .map(|it| Cursor::default().with_topic_name(text(it.0)).with_partition_index(it.1));
        let request = DescribeTopicPartitionsRequest::default().with_topics(topics.collect());
        let response =
            client.call(0, &request.with_response_partition_limit(limit).with_cursor(cursor));
        let topics = response.topics.iter().map(|topic| {
            let is_refused = error(topic.error_code) == Some(InvalidRequest);
            assert_eq!(topic.topic_authorized_operations == i32::MIN, is_refused);
            let indexes = Vec::from_iter(topic.partitions.iter().map(|it| it.partition_index));
            let outcome =
                error(topic.error_code).map_or(format!("{indexes:?}"), |it| format!(" {it:?}"));
            format!("{}{outcome}", topic.name.as_ref().unwrap().0)
        });
        let next = response
            .next_cursor
            .iter()
            .map(|it| format!("then {}-{}", it.topic_name.0, it.partition_index));
        Vec::from_iter(topics.chain(next)).join(", ")
    };
    assert_eq!(page(&[], 3, None), "a[0, 1], b[0], then b-1");
    assert_eq!(page(&[], 2, Some(("b", 1))), "b[1, 2], then c-0");
    assert_eq!(page(&[], i32::MIN, Some(("b", i32::MAX))), "b[], c[0]");
    assert_eq!(
        page(&["c", "no way", "c", "d"], 9, None),
        "c[0], d UnknownTopicOrPartition, no way InvalidTopicException"
    );
    assert_eq!(page(&["a"], 9, Some(("b", 0))), "a InvalidRequest");
    assert_eq!(page(&["a"], 9, Some(("a", -1))), "a InvalidRequest");
}

#[test]
fn the_last_replies_of_a_broker_that_stops_still_name_it() {
    let mut setup = Setup::new().set("num.partitions", 500);
    for _ in 0..6 {
        let broker = setup.start();
        // A large reply, so that the stop is likely to come while one is being made.
        let request = metadata_request(&["wide"]).with_allow_auto_topic_creation(true);
        let mut clients = [(); 4].map(|()| broker.client());
        clients.iter_mut().for_each(|client| _ = client.call(12, &request));
        setup = std::thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| {
                    while let Ok(response) =
                        client.try_send(12, &request).and_then(|it| client.try_receive(it))
                    {
                        assert_eq!(response.brokers.len(), 1);
                    }
                });
            }
            broker.stop()
        });
    }
}
