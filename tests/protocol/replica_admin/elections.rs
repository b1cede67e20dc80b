//! Preferred and unclean elections.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::ElectLeadersRequest;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;

use super::{await_in_sync, three_volumes};
use crate::harness::*;

const PREFERRED: i8 = 0;
const UNCLEAN: i8 = 1;

/// The outcomes by partition, of topic `t` or, with `None`, of all topics.
fn elect(
    client: &mut Client,
    election: i8,
    partitions: Option<&[i32]>,
) -> Vec<(i32, Option<ResponseError>)> {
    let topic = TopicPartitions::default().with_topic(text("t"));
    let topics = partitions.map(|partitions| vec![topic.with_partitions(partitions.into())]);
    let request = ElectLeadersRequest::default().with_topic_partitions(topics);
    let response = client.call(2, &request.with_election_type(election));
    // The topic is listed even if none of its partitions is.
    let results = response.replica_election_results[0].partition_result.iter();
    results.map(|it| (it.partition_id, error(it.error_code))).collect()
}

#[test]
fn the_preferred_replica_leads_again_once_it_is_back_in_sync() {
    let broker = three_volumes();
    let mut client = broker.client_of(3);
    client.create_topic_on("t", &[&[1, 2], &[2, 1], &[1, 3]]);
    broker.volume("offline 1");
    broker.client_of(2).append("t", &Batch::of(["while 1 was away"]));
    assert_eq!(
        elect(&mut client, PREFERRED, Some(&[3, 1, 0])),
        [
            (3, Some(UnknownTopicOrPartition)),
            (1, Some(ElectionNotNeeded)),
            (0, Some(PreferredLeaderNotAvailable)),
        ]
    );

    broker.volume("online 1");
    await_in_sync(&mut client, "t", 0, &[1, 2]);
    await_in_sync(&mut client, "t", 2, &[1, 3]);
    assert_eq!(elect(&mut client, PREFERRED, Some(&[0])), [(0, None)]);
    assert_eq!(broker.client_of(1).values("t"), ["while 1 was away"]);
    assert_eq!(client.placement("t", 2).leader, 3);
    assert_eq!(elect(&mut client, PREFERRED, None), [(2, None)]);
    assert_eq!(client.placement("t", 2).leader, 1);
    assert_eq!(elect(&mut client, PREFERRED, None), []);
}

#[test]
fn an_unclean_election_gives_up_what_only_the_lost_leader_had() {
    let broker = three_volumes();
    let mut client = broker.client_of(3);
    client.create_topic_on("t", &[&[1, 2], &[3, 1]]);
    broker.client_of(1).append("t", &Batch::of(["on both"]));
    broker.volume("offline 2");
    broker.client_of(1).append("t", &Batch::of(["only on 1"]));
    broker.volume("offline 1");
    assert_eq!(elect(&mut client, UNCLEAN, None), [(0, Some(EligibleLeadersNotAvailable))]);
    broker.volume("online 2");
    assert_eq!(client.placement("t", 0).leader, -1);

    assert_eq!(
        elect(&mut client, UNCLEAN, Some(&[0, 1])),
        [(0, None), (1, Some(ElectionNotNeeded))]
    );
    assert_eq!(broker.client_of(2).values("t"), ["on both"]);
}

#[test]
fn every_version_works_and_an_unknown_kind_of_election_is_refused() {
    let broker = Broker::start();
    let mut client = broker.client();
    client.create_topic("t", 1, &[]);
    let topic = TopicPartitions::default().with_topic(text("t")).with_partitions(vec![0]);
    let request = ElectLeadersRequest::default().with_topic_partitions(Some(vec![topic]));
    for version in client.versions::<ElectLeadersRequest>() {
        let results = client.call(version, &request).replica_election_results;
        assert_eq!(error(results[0].partition_result[0].error_code), Some(ElectionNotNeeded));
    }
    let unknown = client.call(1, &request.with_election_type(2));
    assert_eq!(error(unknown.error_code), Some(InvalidRequest));
    assert_eq!(elect(&mut client, 2, Some(&[0])), [(0, Some(InvalidRequest))]);
}
