//! What policies are told about replicas, groups, readers and traffic.

use bytes::BufMut;
use ottla_policy_sdk::{Commit, Timestamp};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::*;
use crate::broker::Broker;
use crate::group::{CommitRequest, Committed, Identity, JoinRequest, Member, Protocol};

#[tokio::test]
async fn a_partition_names_its_replicas_and_the_groups_that_committed_to_it() {
    let site = Site::new();
    let broker = site.start().await;
    broker.create_topic("durable").await;
    let (topic, now) = (broker.partition().id.topic, site.clock.now());
    for (group, partition, offset) in [("busy", 0, 3), ("gone", 0, 7), ("elsewhere", 1, 9)] {
        let committed =
            Committed { offset, leader_epoch: 0, metadata: String::new(), committed_at_ms: now };
        let offsets = [(topic, [(partition, committed)].into())].into();
        let who = Identity { member_id: "", instance_id: None };
        let request = CommitRequest { who, generation: -1, offsets, knows_member_epochs: true };
        broker.groups.commit(group, request).await.unwrap();
    }
    let member = Member {
        instance_id: None,
        client_id: "client".into(),
        client_host: "host".into(),
        session_timeout_ms: 60_000,
        rebalance_timeout_ms: 60_000,
        protocols: vec![Protocol { name: "range".into(), metadata: Default::default() }],
        assignment: Default::default(),
    };
    let request = JoinRequest {
        member_id: String::new(),
        protocol_type: "consumer".into(),
        member,
        can_rejoin_with_id: false,
        can_skip_assignment: false,
    };
    // The member is in from the first poll on. The answer would come only after the rebalance.
    assert!(broker.groups.join("busy", request).now_or_never().is_none());

    let commit = |group, offset| Commit::new(group, offset).with_time(Timestamp::from_millis(now));
    assert_eq!(broker.facts().commits, [commit("busy", 3), commit("gone", 7).with_alive(false)]);
    assert_eq!(broker.facts().replicas, [1]);
}

#[tokio::test]
async fn a_segments_last_read_outlives_its_eviction_and_follows_reads_of_the_tier() {
    let site = Site::new();
    let broker = site.start().await;
    broker.create_topic("durable").await;
    broker.produce(BATCHES_PER_SEGMENT + 1).await;
    let first = || broker.facts().segments.remove(0);
    assert_eq!(first().last_read, None);
    broker.consume().await;
    let on_disk = Timestamp::from_millis(site.clock.now());

    site.clock.advance(2 * MINUTE);
    broker.tier().await;
    broker.lifecycle.retention_pass().await.unwrap();
    assert_eq!((first().tier.is_local(), first().last_read), (false, Some(on_disk)));
    broker.consume().await;
    assert_eq!(first().last_read, Some(Timestamp::from_millis(site.clock.now())));
}

/// Fetch v4 for partition 0 of `t`, which waits for up to a minute.
fn fetch_request(offset: Offset) -> Vec<u8> {
    let mut body = vec![0, 1, 0, 4, 0, 0, 0, 0, 0, 0];
    [-1, 60_000, 1, 1 << 20].into_iter().for_each(|field| body.put_i32(field));
    body.put_slice(&[0, 0, 0, 0, 1, 0, 1, b't', 0, 0, 0, 1, 0, 0, 0, 0]);
    body.put_i64(offset);
    body.put_i32(1 << 20);
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

#[tokio::test]
async fn a_connection_is_a_reader_from_its_fetch_until_it_closes() {
    let data_dir = tempfile::tempdir().unwrap();
    let broker = Broker::start(Settings::for_test(data_dir.path(), &[])).await.unwrap();
    let node = &broker.node;
    node.topics.create(NewTopic { name: "t".into(), ..NewTopic::default() }, false).await.unwrap();
    let topic = node.partitions.topic("t").unwrap();
    let (partition, now) = (topic.partition(0, 1).unwrap(), node.clock.now());
    partition.append(Builder::times(&[now]).build(), &topic.config, now).unwrap();
    partition.acknowledge(1, Acks::Committed).await.unwrap();

    // One is outside the log, one has caught up and waits, and one is behind.
    let mut sockets = Vec::new();
    for offset in [-1, 1, 0] {
        let mut socket = TcpStream::connect(broker.kafka_addresses()[0]).await.unwrap();
        socket.write_all(&fetch_request(offset)).await.unwrap();
        sockets.push(socket);
    }
    let facts = || node.log_facts(|_| true).0;
    let readers = || Vec::from_iter(facts().partitions[0].readers.iter().map(|it| it.offset));
    eventually(|| readers() == [0, 1] && facts().volumes[0].read_per_second.as_u64() > 0).await;
    assert!(facts().volumes[0].written_per_second.as_u64() > 0);
    sockets.pop();
    eventually(|| readers() == [1]).await;
    sockets.pop();
    eventually(|| readers().is_empty()).await;
    broker.stop().await.unwrap();
}
