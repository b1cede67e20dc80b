//! Replicas that move between volumes.

use super::*;
use crate::cluster::NewVolume;

fn crawling(replicas: &[i32]) -> Option<Target> {
    Some(Target { bytes_per_second: Some(1), ..Target::new(replicas.into()) })
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_keeps_the_old_replicas_until_the_new_are_level_and_outlives_a_crash() {
    let mut site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.move_to(crawling(&[3, 2])).await.unwrap();
    eventually(|| broker.core.metrics.copied_bytes.get() > 0).await;
    broker.write_all(10..20).await;
    assert_eq!((broker.assignment().in_sync, broker.assignment().leader), (vec![2, 1], 1));

    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    assert_eq!(broker.assignment().adding(), [3]);
    broker.move_to(Some(Target::new(vec![3, 2]))).await.unwrap();
    eventually(|| broker.assignment().replicas == [3, 2] && site.segments(&broker, 1).is_empty())
        .await;
    site.assert_level(&broker).await;
    broker.assert_has(20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancelled_move_leaves_nothing_behind() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.move_to(crawling(&[3])).await.unwrap();
    eventually(|| !site.segments(&broker, 3).is_empty()).await;
    broker.move_to(None).await.unwrap();
    assert_eq!(broker.assignment(), Assignment::new(vec![1, 2]));
    eventually(|| site.segments(&broker, 3).is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_added_volume_carries_on_when_the_configured_one_is_lost() {
    let site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    for id in [2, 3] {
        let new = NewVolume { path: site.dir(id), ..NewVolume::default() };
        assert_eq!(broker.cluster.add_volume(new.clone()).await.unwrap().id, id);
        assert!(broker.cluster.add_volume(new).await.is_err());
    }
    broker.move_to(Some(Target::new(vec![1, 3]))).await.unwrap();
    site.assert_level(&broker).await;
    site.stop(broker).await;
    site.unplug(1);
    site.run().await.assert_has(10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_throttled_move_ends_even_if_retention_overtakes_it() {
    let site = Site::with_volumes(2, &["policy.retention.grace.ms=0"]);
    let broker = site.run_with(&[1]).await;
    // A batch a second, with far more to come than the test would wait for.
    let bytes_per_second = Some(broker.segment_bytes() / 4);
    broker.move_to(Some(Target { bytes_per_second, ..Target::new(vec![2]) })).await.unwrap();
    eventually(|| broker.core.metrics.copied_bytes.get() > 0).await;
    broker.write_all(10..200).await;
    site.delete_below(&broker, 12).await;
    eventually(|| broker.assignment().replicas == [2]).await;
    assert_eq!(broker.values().await, Vec::from_iter(12..200));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_catching_up_drops_what_has_been_deleted_meanwhile() {
    let site = Site::with_volumes(
        3,
        &["policy.retention.grace.ms=0", "replica.catch.up.bytes.per.second=1"],
    );
    let broker = site.run_with(&[1, 2]).await;
    broker.cluster.take_offline(2, false).await.unwrap();
    broker.write_all(10..20).await;
    site.delete_below(&broker, 8).await;
    broker.cluster.bring_online(2, false).await.unwrap();
    eventually(|| site.segments(&broker, 2).len() == 1).await;
    assert_eq!(broker.assignment().in_sync, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_live_copy_outlasts_the_move_that_made_it() {
    let site = Site::with_volumes(4, &[]);
    let broker = site.run_with(&[1]).await;
    broker.cluster.take_offline(4, false).await.unwrap();
    broker.move_to(Some(Target::new(vec![3, 4]))).await.unwrap();
    eventually(|| broker.assignment().in_sync == [3, 1]).await;
    // The catalog still has volume 1 as in sync when the move is cancelled.
    let assigning = broker.core.assigning.lock().await;
    let cancelling = broker.move_to(None);
    let failing = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        broker.core.partitions.volumes.working(1).unwrap().fuse.pull();
        drop(assigning);
    };
    _ = tokio::join!(cancelling, failing);
    eventually(|| broker.states()[0] == VolumeState::Failed).await;
    broker.move_to(Some(Target::new(vec![3]))).await.unwrap();
    _ = broker.elect(Election::Unclean).await;
    broker.assert_has(10).await;
}

#[tokio::test]
async fn many_new_topics_share_one_call_of_the_policy_and_each_is_still_spread() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run().await;
    let new = |name| NewTopic { name, partitions: Some(3), ..NewTopic::default() };
    let mut topics = Vec::from_iter((0..40).map(|number| new(format!("t{number}"))));
    topics.push(new("no name".into()));
    broker.topics.place_together(topics.iter_mut().collect()).await;

    let refusal = broker.topics.create(topics.pop().unwrap(), false).await.err().unwrap();
    assert_eq!(refusal.code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    for new in topics {
        let (topic, _) = broker.topics.create(new, false).await.unwrap();
        let mut leaders = Vec::from_iter(topic.partitions.iter().map(|it| it.leader));
        leaders.sort_unstable();
        assert_eq!(leaders, [1, 2, 3]);
    }
    let decisions = broker.core.policies.decisions(&Default::default()).unwrap();
    assert_eq!(Vec::from_iter(decisions.iter().map(|it| it.verdicts.len())), [120]);
}

#[tokio::test]
async fn topics_that_are_placed_together_keep_off_volumes_that_are_retired_or_fail_meanwhile() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run().await;
    broker.core.retired.add(3, uuid::Uuid::max(), broker.core.clock.now());
    let mut topics = Vec::from_iter(
        (0..40).map(|number| NewTopic { name: format!("t{number}"), ..NewTopic::default() }),
    );
    topics.push(NewTopic {
        name: "wide".into(),
        replication_factor: Some(3),
        ..NewTopic::default()
    });
    broker.topics.place_together(topics.iter_mut().collect()).await;

    let (wide, _) = broker.topics.create(topics.pop().unwrap(), false).await.unwrap();
    assert_eq!(wide.partitions[0].replicas.len(), 3);
    site.fail(&broker, 2).await;
    for new in topics {
        let (topic, _) = broker.topics.create(new, false).await.unwrap();
        assert_eq!(topic.partitions[0].replicas, [1]);
    }
}
