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
