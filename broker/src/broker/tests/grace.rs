//! What a custom policy deletes is out of sight at once, and can be brought back for an hour.

use super::*;
use crate::disk::Disk;
use crate::lifecycle::{Restored, UndeleteError};

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn local_segments_come_back_and_can_be_deleted_again() {
    let site = Site::new();
    let broker = site.start_filled().await;
    let bytes = 2 * broker.segment_bytes();
    for _ in 0..2 {
        site.delete_below(&broker, 8).await;
        assert!(broker.lifecycle.grace_pass().await.unwrap());
        assert!(broker.consume().await.into_iter().eq(8..17) && !broker.partition().spans(7));
        assert_eq!(broker.core.metrics.grace_bytes.get(), bytes as i64);

        let restored =
            Restored { partition: 0, first_offset: 0, end_offset: 8, segments: 2, bytes };
        assert_eq!(broker.lifecycle.undelete("t").await.unwrap(), [restored]);
        assert_eq!(broker.core.metrics.grace_bytes.get(), 0);
        assert_eq!(broker.lifecycle.undelete("t").await.unwrap(), []);
        // The grace that was undone must not take the records with it.
        site.clock.advance(2 * HOUR);
        assert!(!broker.lifecycle.grace_pass().await.unwrap());
        assert!(broker.consume().await.into_iter().eq(0..17));
    }
    assert!(matches!(broker.lifecycle.undelete("u").await, Err(UndeleteError::UnknownTopic(_))));
}

#[tokio::test]
async fn segments_come_back_after_a_restart_wherever_they_are() {
    for (uploaded, evicted, deleted) in [(0, 0, 17), (16, 16, 12), (8, 4, 12), (16, 4, 17)] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.tier_below(&broker, uploaded, evicted).await;
        site.delete_below(&broker, deleted).await;
        let broker = site.restart(broker, site.disk.cut_power(1)).await;
        broker.lifecycle.grace_pass().await.unwrap();
        broker.lifecycle.sweep().await.unwrap();
        assert!(broker.consume().await.into_iter().eq(deleted..17));

        let restored = broker.lifecycle.undelete("t").await.unwrap().remove(0);
        let bytes = deleted as u64 * broker.segment_bytes() / BATCHES_PER_SEGMENT as u64;
        assert_eq!((restored.end_offset, restored.bytes), (deleted, bytes));
        let broker = site.restart(broker, site.disk.cut_power(2)).await;
        assert!(broker.consume().await.into_iter().eq(0..17));
    }
}

#[tokio::test]
async fn neither_a_search_by_time_nor_a_policy_sees_what_is_in_grace() {
    let site = Site::new();
    let broker = site.start().await;
    broker.create_topic("durable").await;
    let (topic, partition) = (broker.core.partitions.topic("t").unwrap(), broker.partition());
    let now = site.clock.now();
    partition.append(Builder::times(&[now + 1]).build(), &topic.config, now).unwrap();
    broker.produce(16).await;
    site.tier_below(&broker, 16, 12).await;
    site.delete_below(&broker, 8).await;

    let first = broker.core.partitions.find_time(&partition, 0).await.unwrap().unwrap();
    let latest = broker.core.partitions.find_max_time(&partition).await.unwrap().unwrap();
    assert_eq!((first.offset, latest.offset), (8, 8));
    assert!(broker.facts().segments.iter().map(|it| it.base_offset).eq([8, 12, 16]));
}

#[tokio::test]
async fn segments_in_grace_are_uploaded_and_evicted_ahead_of_later_ones() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.delete_below(&broker, 8).await;
    site.tier_below(&broker, 16, 12).await;
    assert_eq!((site.segment_objects().await, broker.disk_start()), (4, 12));
    assert_eq!(broker.undelete().await, 0);
}

#[tokio::test]
async fn each_grace_ends_at_its_time_and_frees_the_disk_and_the_tier() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 16, 0).await;
    site.delete_below(&broker, 4).await;
    site.clock.advance(HOUR / 2);
    site.delete_below(&broker, 12).await;
    for (wait, objects, disk_start) in
        [(HOUR / 2 - MINUTE, 4, 0), (MINUTE, 3, 4), (HOUR / 2, 1, 12)]
    {
        site.clock.advance(wait);
        broker.lifecycle.grace_pass().await.unwrap();
        broker.lifecycle.sweep().await.unwrap();
        assert_eq!((site.segment_objects().await, broker.disk_start()), (objects, disk_start));
    }
    assert_eq!(broker.undelete().await, 12);
}

#[tokio::test]
async fn a_grace_ends_without_a_retention_pass() {
    let site = Site::new();
    let broker = site.start_filled().await;
    broker.lifecycle.start();
    site.delete_below(&broker, 8).await;
    eventually(|| broker.core.metrics.grace_bytes.get() > 0).await;
    site.clock.advance(HOUR);
    eventually(|| broker.core.metrics.grace_bytes.get() == 0).await;
    assert_eq!(broker.disk_start(), 8);
}

#[tokio::test]
async fn a_grace_of_zero_keeps_nothing() {
    let mut site = Site::new();
    site.settings.retention_grace = Duration::ZERO;
    let broker = site.start_filled().await;
    site.delete_below(&broker, 8).await;
    assert_eq!((broker.disk_start(), broker.undelete().await), (8, 8));
}

#[tokio::test]
async fn what_the_default_deletes_waits_behind_a_grace_and_has_its_own_only_after_a_handover() {
    // An hour after the custom policy has given the topic up, that no longer looks like a slip.
    for (is_noticed_early, wait, start) in
        [(true, MINUTE * 11, 0), (true, HOUR, 17), (false, HOUR, 4)]
    {
        let site = Site::new();
        let broker = site.start_filled().await;
        site.delete_below(&broker, 4).await;
        site.install_puppet(&broker, "another", "");
        if is_noticed_early {
            broker.lifecycle.retention_pass().await.unwrap();
        }
        site.clock.advance(wait);
        broker.lifecycle.retention_pass().await.unwrap();
        broker.lifecycle.grace_pass().await.unwrap();
        assert_eq!((broker.partition().log_start(), broker.disk_start()), (17, start));
        assert_eq!(broker.undelete().await, start);
    }
}

#[tokio::test]
async fn a_handover_is_noticed_even_if_no_pass_saw_the_custom_policy() {
    for (pattern, is_named, start) in [("t", false, 0), ("", true, 0), ("", false, 17)] {
        let site = Site::new();
        let broker = site.start_filled().await;
        site.install_puppet(&broker, pattern, "");
        if is_named {
            let plain = broker.core.partitions.topic("t").unwrap().entry.overrides.clone();
            let mut naming = plain.clone();
            naming.insert("policy.retention".into(), "puppet".into());
            for overrides in [naming, plain] {
                broker.topics.reconfigure("t", false, |_| Ok(overrides)).await.unwrap();
            }
        }
        site.install_puppet(&broker, "another", "");
        site.clock.advance(MINUTE * 11);
        broker.lifecycle.retention_pass().await.unwrap();
        assert_eq!((broker.partition().log_start(), broker.undelete().await), (17, start));
    }
}

#[tokio::test]
async fn dropping_the_tier_or_the_topic_takes_what_it_held_in_grace() {
    let mut site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 8, 4).await;
    site.delete_below(&broker, 12).await;
    let changes = [("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true")];
    let changes = changes.map(|(name, value)| (name.into(), value.into()));
    broker.topics.reconfigure("t", false, |_| Ok(changes.into())).await.unwrap();
    broker.tier().await;
    broker.lifecycle.sweep().await.unwrap();
    assert_eq!((site.segment_objects().await, broker.partition().log_start()), (0, 12));
    let broker = site.restart(broker, site.disk.cut_power(1)).await;
    assert_eq!(broker.undelete().await, 4);

    let site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 8, 4).await;
    site.delete_below(&broker, 12).await;
    broker.topics.delete(broker.partition().id.topic).await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    assert!(site.segment_objects().await == 0 && !broker.lifecycle.grace_pass().await.unwrap());
}

#[tokio::test]
async fn a_pass_that_is_under_way_can_be_awaited() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.install_puppet(&broker, "t", "delete_below = 8");
    let afterwards = async {
        broker.lifecycle.await_retention().await;
        broker.partition().log_start()
    };
    let (_, start) = tokio::join!(biased; broker.lifecycle.retention_pass(), afterwards);
    assert_eq!(start, 8);
}

#[tokio::test]
async fn an_undelete_whose_caller_gives_up_is_still_carried_out_whole() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.delete_below(&broker, 8).await;
    assert!(broker.lifecycle.undelete("t").now_or_never().is_none());
    broker.core.tasks.idle().await;
    assert!(broker.consume().await.into_iter().eq(0..17));
}

#[tokio::test(flavor = "multi_thread")]
async fn undelete_races_with_deletion_expiry_uploads_and_evictions() {
    let mut random = fastrand::Rng::with_seed(1);
    let site = Site::new();
    let broker = site.start_filled().await;
    let lifecycle = &broker.lifecycle;
    for _ in 0..12 {
        let end = broker.partition().high_watermark();
        site.delete_below(&broker, end - 8).await;
        broker.produce(2 * BATCHES_PER_SEGMENT).await;
        let evict = broker.facts().uploaded_below();
        let parameters = format!("delete_below = {end}, upload_below = 999, evict_below = {evict}");
        site.install_puppet(&broker, "t", &parameters);
        site.clock.advance(HOUR * random.u32(..2));
        let mut after = |millis| tokio::time::sleep(Duration::from_millis(random.u64(..millis)));
        let (restored, ..) = tokio::join!(
            after(4).then(|()| lifecycle.undelete("t")),
            after(4).then(|()| lifecycle.grace_pass()),
            after(4).then(|()| lifecycle.retention_pass()),
            broker.tier(),
        );
        lifecycle.sweep().await.unwrap();
        let start = broker.undelete().await;
        assert!(restored.unwrap().iter().all(|it| it.first_offset == start) && start <= end - 7);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_step_loses_nothing_in_grace_and_takes_back_no_undelete() {
    let mut site = Site::new();
    let mut broker = site.start().await;
    // A durable topic's journal would bring back a segment that was wrongly removed.
    broker.create_topic("relaxed").await;
    broker.produce(4 * BATCHES_PER_SEGMENT + 1).await;
    site.tier_below(&broker, 8, 4).await;
    site.delete_below(&broker, 4).await;
    site.clock.advance(HOUR);
    site.install_puppet(&broker, "t", "delete_below = 17, upload_below = 12");
    let (disk, bucket) = (site.disk.restart(), site.bucket.fork());
    for changes in 0.. {
        site.bucket = bucket.fork();
        broker = site.restart(broker, disk.restart()).await;
        site.disk.fail_after(changes);
        _ = broker.lifecycle.retention_pass().await;
        let has_expired = broker.lifecycle.grace_pass().await.is_ok();
        let is_undeleted = broker.lifecycle.undelete("t").await.is_ok();
        broker.tier().await;
        _ = broker.lifecycle.sweep().await;
        let is_unharmed = site.disk.sync_dir("/".as_ref()).is_ok();

        broker = site.restart(broker, site.disk.cut_power(changes)).await;
        assert!(!is_undeleted || broker.partition().log_start() <= 4, "after {changes} changes");
        broker.lifecycle.sweep().await.unwrap();
        let start = broker.undelete().await;
        assert!(start == 4 || (start == 0 && !has_expired), "after {changes} changes");
        assert_eq!(broker.partition().high_watermark(), 17);
        if is_unharmed {
            assert!(changes > 10 && is_undeleted);
            break;
        }
    }
}
