//! What clients see of several volumes, while those fail and return.

use std::fs;

use kafka_protocol::ResponseError::{
    FencedLeaderEpoch, InvalidReplicationFactor, KafkaStorageError, LeaderNotAvailable,
    NotEnoughReplicas, NotLeaderOrFollower,
};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, FindCoordinatorRequest, ListGroupsRequest};

use crate::groups::{TOPIC, commit, commit_request, committed};
use crate::harness::*;

fn start_with(replicas: &[i32]) -> Broker {
    let broker = Setup::new().volumes(3).start();
    broker.client().create_topic_on(TOPIC, &[replicas]);
    broker
}

/// Takes a volume's directory from under the broker, and waits until that is noticed.
pub fn vanish(broker: &Broker, volume: i32) {
    let dir = broker.setup.data_dir().join(format!("volume-{volume}"));
    fs::rename(dir, broker.setup.root().join(format!("gone-{volume}"))).unwrap();
    eventually("it has failed", || broker.volume_status(volume)["state"] == "failed");
}

#[test]
fn a_factor_above_the_number_of_volumes_is_refused_with_the_remedy() {
    let broker = Setup::new().volumes(2).start();
    let topic = CreatableTopic::default()
        .with_name(text("t"))
        .with_num_partitions(1)
        .with_replication_factor(3);
    let request = CreateTopicsRequest::default().with_topics(vec![topic]);
    let answer = broker.client().call(7, &request).topics.remove(0);
    assert_eq!(error(answer.error_code), Some(InvalidReplicationFactor));
    assert!(answer.error_message.unwrap().contains("ottla volume add"));
}

#[test]
fn only_the_leader_serves_and_a_failover_fences_the_old_epoch() {
    let broker = start_with(&[2, 1, 3]);
    let mut follower = broker.client_of(1);
    assert_eq!(
        error(follower.produce(TOPIC, 0, &Batch::of(["a"])).error_code),
        Some(NotLeaderOrFollower)
    );
    assert_eq!(error(follower.fetch(TOPIC, 0, 0).error_code), Some(NotLeaderOrFollower));
    let mut leader = broker.client_of(2);
    leader.append(TOPIC, &Batch::of(["a"]));

    broker.volume("offline 2");
    leader.assert_closed();
    let partition = follower.describe(TOPIC).partitions.remove(0);
    assert_eq!((partition.leader_id.0, partition.leader_epoch), (1, 1));
    assert_eq!(
        (ids(&partition.isr_nodes), ids(&partition.offline_replicas)),
        (vec![1, 3], vec![2])
    );
    let mut outdated = fetch_request(TOPIC, &[(0, 0)]);
    outdated.topics[0].partitions[0].current_leader_epoch = 0;
    let answer = follower.call(FETCH_VERSION, &outdated).responses.remove(0).partitions.remove(0);
    assert_eq!(error(answer.error_code), Some(FencedLeaderEpoch));
    assert_eq!(follower.values(TOPIC), ["a"]);
}

#[test]
fn a_long_poll_wakes_when_the_last_replica_has_synced() {
    let broker = start_with(&[1, 2, 3]);
    let (mut producer, mut consumer) = (broker.client(), broker.client());
    for offset in 0..200 {
        // Either may come first, and the fetch may arrive between two of the syncs.
        let sent =
            producer.send(PRODUCE_VERSION, &produce_request(TOPIC, 0, Batch::of(["a"]).encode()));
        let fetched = consumer.call(FETCH_VERSION, &long_poll(TOPIC, &[(0, offset)]));
        assert_eq!(fetched.responses[0].partitions[0].high_watermark, offset + 1);
        producer.receive(sent);
    }
}

#[test]
fn too_few_replicas_in_sync_refuse_acks_all_and_hold_the_high_watermark() {
    let broker = start_with(&[1, 2]);
    let mut client = broker.client();
    // As in Kafka, no more are needed than the partition has.
    client.set_topic_config(TOPIC, "min.insync.replicas", "3");
    client.append(TOPIC, &Batch::of(["all"]));

    broker.volume("offline 2");
    let refused = client.produce(TOPIC, 0, &Batch::of(["refused"]));
    assert_eq!((error(refused.error_code), refused.base_offset), (Some(NotEnoughReplicas), -1));
    client.call(
        PRODUCE_VERSION,
        &produce_request(TOPIC, 0, Batch::of(["one"]).encode()).with_acks(1),
    );
    assert_eq!(client.values(TOPIC), ["all"], "consumers see only what enough replicas have");
    assert_eq!(client.offset(TOPIC, LATEST), 1);
    // Up to the end of the log an offset is in range, and must not make a consumer start over.
    let ahead = client.fetch(TOPIC, 0, 2);
    assert_eq!((error(ahead.error_code), records(&ahead.records).len()), (None, 0));
    assert_eq!(broker.metric("ottla_under_replicated_partitions", &[]), 1.0);

    broker.volume("online 2");
    eventually("it is in sync", || client.placement(TOPIC, 0).in_sync == [1, 2]);
    client.append(TOPIC, &Batch::of(["again"]));
    assert_eq!(client.values(TOPIC), ["all", "one", "again"]);
}

#[test]
fn a_partition_without_a_replica_online_has_no_leader_until_one_returns() {
    let broker = start_with(&[2]);
    broker.client_of(2).append(TOPIC, &Batch::of(["kept"]));
    broker.volume("offline 2");
    let partition = broker.client().describe(TOPIC).partitions.remove(0);
    assert_eq!(
        (error(partition.error_code), partition.leader_id.0),
        (Some(LeaderNotAvailable), -1)
    );
    let broker = broker.stop().start();
    assert_eq!(broker.metric("ottla_leaderless_partitions", &[]), 1.0);
    broker.volume("online 2");
    assert_eq!(broker.client_of(2).values(TOPIC), ["kept"]);
}

#[test]
fn each_group_has_one_broker_and_its_offsets_outlive_that() {
    let broker = start_with(&[1, 2, 3]);
    let names = Vec::from_iter((0..30).map(|number| format!("group-{number}")));
    for name in &names {
        assert_eq!(
            commit(&mut broker.client(), 9, &commit_request(name, &[(TOPIC, 0, 7, "")])),
            [None]
        );
    }
    let assert_shared_among = |broker: &Broker, volumes: &[i32]| {
        let mut listed = 0;
        for &volume in volumes {
            let mut client = broker.client_of(volume);
            let groups = client.call(4, &ListGroupsRequest::default()).groups;
            assert!(!groups.is_empty());
            listed += groups.len();
            for group in groups.into_iter().map(|it| it.group_id.0) {
                let found =
                    client.call(3, &FindCoordinatorRequest::default().with_key(group.clone()));
                assert_eq!((found.node_id.0, committed(&mut client, &group)), (volume, 7));
            }
        }
        assert_eq!(listed, names.len());
    };
    assert_shared_among(&broker, &[1, 2, 3]);
    let setup = broker.kill();
    fs::remove_dir_all(setup.data_dir().join("volume-1")).unwrap();
    assert_shared_among(&setup.start(), &[2, 3]);
}

#[test]
fn after_losing_a_majority_the_broker_only_reads_until_the_risk_is_accepted() {
    let broker = start_with(&[1, 2, 3]);
    broker.client().append(TOPIC, &Batch::of(["before"]));
    let mut survivor = broker.client_of(3);
    [1, 2].into_iter().for_each(|volume| vanish(&broker, volume));
    eventually("it leads", || survivor.placement(TOPIC, 0).in_sync == [3]);
    assert_eq!(survivor.values(TOPIC), ["before"]);
    assert_eq!(
        error(survivor.produce(TOPIC, 0, &Batch::of(["no"])).error_code),
        Some(KafkaStorageError)
    );
    let offsets = commit_request("g", &[(TOPIC, 0, 1, "")]);
    assert_ne!(commit(&mut survivor, 9, &offsets), [None]);
    assert_eq!(broker.request("GET /healthz HTTP/1.0\r\n", b"").0, 503);

    assert!(broker.try_volume("offline 1").unwrap_err().contains("--accept-data-loss"));
    broker.volume("offline 1 --accept-data-loss");
    survivor.append(TOPIC, &Batch::of(["after"]));
    assert_eq!(commit(&mut survivor, 9, &offsets), [None]);
    assert_eq!(broker.kill().start().client().values(TOPIC), ["before", "after"]);
}

#[test]
#[cfg(target_os = "linux")]
fn no_file_stays_open_on_a_volume_that_is_offline_or_has_failed() {
    let broker = Setup::new().volumes(4).start();
    broker.client().create_topic_on(TOPIC, &[&[1, 2, 3]]);
    broker.client().fill(TOPIC, 3);
    broker.client().values(TOPIC);
    let has_open =
        |dir: &str| broker.open_files().iter().any(|path| path.iter().any(|it| it == dir));
    assert!(has_open("volume-1"));
    broker.volume("offline 1");
    eventually("its disk can be unmounted", || !has_open("volume-1"));
    vanish(&broker, 2);
    eventually("so can that of the other", || !has_open("gone-2"));
}
