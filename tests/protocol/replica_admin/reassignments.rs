//! Moving partitions between volumes with Kafka's APIs.

use bytes::Bytes;
use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::list_partition_reassignments_request::ListPartitionReassignmentsTopics;
use kafka_protocol::messages::*;

use super::three_volumes;
use super::throttles::{ALL_BROKERS, DELETE, FOLLOWER_RATE, SET, edit};
use crate::harness::*;

/// A topic, a partition, and its new replicas or `None` to cancel.
type Wish<'a> = (&'a str, i32, Option<&'a [i32]>);

fn request(wishes: &[Wish]) -> AlterPartitionReassignmentsRequest {
    let topics = wishes.iter().map(|&(topic, index, replicas)| {
        let partition = ReassignablePartition::default().with_partition_index(index);
        let partitions = vec![partition.with_replicas(replicas.map(broker_ids))];
        ReassignableTopic::default().with_name(text(topic)).with_partitions(partitions)
    });
    AlterPartitionReassignmentsRequest::default().with_topics(topics.collect())
}

#[track_caller]
fn reassign(client: &mut Client, wishes: &[Wish]) -> Vec<Option<ResponseError>> {
    let response = client.call(0, &request(wishes));
    assert_eq!((error(response.error_code), response.responses.len()), (None, wishes.len()));
    let outcomes = response.responses.iter().zip(wishes).map(|(topic, &(name, index, _))| {
        let partition = &topic.partitions[0];
        assert_eq!((topic.name.as_str(), partition.partition_index), (name, index));
        assert_eq!(partition.error_message.is_some(), partition.error_code != 0);
        error(partition.error_code)
    });
    outcomes.collect()
}

/// Each move as its topic and partition, its replicas, and those that are added and removed.
fn list(client: &mut Client, selection: Option<&[(&str, i32)]>) -> Vec<String> {
    let topic = |&(name, index): &(&str, i32)| {
        let topic = ListPartitionReassignmentsTopics::default();
        topic.with_name(text(name)).with_partition_indexes(vec![index])
    };
    let topics = selection.map(|selection| selection.iter().map(topic).collect());
    let response =
        client.call(0, &ListPartitionReassignmentsRequest::default().with_topics(topics));
    assert_eq!(error(response.error_code), None);
    let moves = response.topics.iter().flat_map(|topic| {
        topic.partitions.iter().map(|it| {
            let [mut all, adding, removing] =
                [&it.replicas, &it.adding_replicas, &it.removing_replicas].map(|it| ids(it));
            all.sort_unstable();
            format!("{}-{} {all:?} +{adding:?} -{removing:?}", topic.name.0, it.partition_index)
        })
    });
    moves.collect()
}

fn await_rest(client: &mut Client) {
    eventually("no move is under way", || list(client, None).is_empty());
}

/// Starts to move `t-0` from volumes 1 and 2 to 3 and 2, at a rate that would take months.
fn start_endless_move(broker: &Broker) -> Vec<Bytes> {
    let mut client = broker.client_of(1);
    client.create_topic_on("t", &[&[1, 2], &[2, 3]]);
    let values = client.fill("t", 30);
    client.set_topic_config("t", "follower.replication.throttled.replicas", "0:3");
    assert_eq!(edit(&mut client, ALL_BROKERS, &[(SET, FOLLOWER_RATE, "1")]), None);
    assert_eq!(reassign(&mut client, &[("t", 0, Some(&[3, 2]))]), [None]);
    values
}

const ENDLESS_MOVE: &str = "t-0 [1, 2, 3] +[3] -[1]";

#[test]
fn a_throttled_move_is_listed_outlives_a_crash_and_ends_once_the_throttle_is_lifted() {
    let broker = three_volumes();
    let values = start_endless_move(&broker);
    let mut client = broker.client();
    assert_eq!(list(&mut client, None), [ENDLESS_MOVE]);
    assert_eq!(list(&mut client, Some(&[("t", 1), ("t", 0), ("t", 0)])), [ENDLESS_MOVE]);
    assert_eq!(list(&mut client, Some(&[("t", 1), ("t", -1), ("other", 0)])), [""; 0]);
    assert_eq!(list(&mut client, Some(&[])), [""; 0]);

    let broker = broker.kill().start();
    let mut client = broker.client();
    assert_eq!(list(&mut client, None), [ENDLESS_MOVE]);
    assert_eq!(edit(&mut client, ALL_BROKERS, &[(DELETE, FOLLOWER_RATE, "")]), None);
    await_rest(&mut client);
    let Placement { leader, replicas, in_sync } = client.placement("t", 0);
    assert_eq!((replicas, in_sync), (vec![3, 2], vec![2, 3]));
    assert_eq!(broker.client_of(leader).values("t"), values);
    eventually("the old replica's files are gone", || broker.setup.segments("t").is_empty());
}

#[test]
fn a_cancelled_move_leaves_the_partition_where_it_was() {
    let broker = three_volumes();
    let values = start_endless_move(&broker);
    let mut client = broker.client_of(1);
    let outcomes = reassign(&mut client, &[("t", 0, None), ("t", 1, None)]);
    assert_eq!(outcomes, [None, Some(NoReassignmentInProgress)]);
    assert_eq!(list(&mut client, None), [""; 0]);
    let before = Placement { leader: 1, replicas: vec![1, 2], in_sync: vec![1, 2] };
    assert_eq!(client.placement("t", 0), before);
    assert_eq!(client.values("t"), values);
}

#[test]
fn each_wrong_wish_gets_its_own_error_and_the_others_are_carried_out() {
    let broker = three_volumes();
    let mut client = broker.client();
    client.create_topic_on("t", &[&[1][..]; 6]);
    let (wishes, expected): (Vec<Wish>, Vec<_>) = [
        (("other", 0, Some(&[2][..])), Some(UnknownTopicOrPartition)),
        (("t", -1, Some(&[2])), Some(UnknownTopicOrPartition)),
        (("t", 6, None), Some(UnknownTopicOrPartition)),
        (("t", 0, Some(&[])), Some(InvalidReplicaAssignment)),
        (("t", 1, Some(&[2, 2])), Some(InvalidReplicaAssignment)),
        (("t", 2, Some(&[2])), Some(InvalidRequest)),
        (("t", 5, Some(&[2, 3])), None),
        (("t", 2, Some(&[3])), Some(InvalidRequest)),
        (("t", 3, Some(&[4])), Some(InvalidReplicaAssignment)),
        (("t", 4, Some(&[-1])), Some(InvalidReplicaAssignment)),
    ]
    .into_iter()
    .unzip();
    assert_eq!(reassign(&mut client, &wishes), expected);
    await_rest(&mut client);
    (0..5).for_each(|index| assert_eq!(client.placement("t", index).replicas, [1]));
    assert_eq!(client.placement("t", 5).replicas, [2, 3]);
}

#[test]
fn a_request_can_forbid_a_change_of_the_replication_factor() {
    let broker = three_volumes();
    start_endless_move(&broker);
    let mut client = broker.client();
    let mut strictly = |wish: Wish| {
        let response =
            client.call(1, &request(&[wish]).with_allow_replication_factor_change(false));
        assert!(!response.allow_replication_factor_change);
        error(response.responses[0].partitions[0].error_code)
    };
    assert_eq!(strictly(("t", 1, Some(&[2]))), Some(InvalidReplicationFactor));
    assert_eq!(strictly(("t", 1, Some(&[9]))), Some(InvalidReplicaAssignment));
    assert_eq!(strictly(("t", 1, Some(&[2, 1]))), None);
    // The partition on the move has three replicas, but only for now.
    assert_eq!(strictly(("t", 0, Some(&[1, 2, 3]))), Some(InvalidReplicationFactor));
    assert_eq!(strictly(("t", 0, Some(&[3, 1]))), None);
    assert_eq!(strictly(("t", 0, None)), None);
}

#[test]
fn a_replica_can_only_be_put_in_the_directory_that_it_is_in() {
    let broker = three_volumes();
    let mut client = broker.client_of(2);
    client.create_topic_on("t", &[&[1, 2], &[1, 3]]);
    let own = client.call(4, &DescribeLogDirsRequest::default()).results.remove(0).log_dir;
    let mut put = |path: &str| {
        let topic = AlterReplicaLogDirTopic::default().with_name(text("t"));
        let topics = vec![topic.with_partitions(vec![0, 1, 2])];
        let dir = AlterReplicaLogDir::default().with_path(text(path)).with_topics(topics);
        let response = client.call(2, &AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]));
        Vec::from_iter(response.results[0].partitions.iter().map(|it| error(it.error_code)))
    };
    assert_eq!(put(&own), [None, Some(ReplicaNotAvailable), Some(UnknownTopicOrPartition)]);
    assert_eq!(put(&own.replace("volume-2", "volume-1")), [Some(LogDirNotFound); 3]);
}
