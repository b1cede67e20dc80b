//! Uploads, evictions and deletions by the default policies, and power cuts among them.

use super::*;
use crate::metrics::Count;

#[tokio::test]
async fn a_segment_is_uploaded_then_evicted_then_deleted_as_the_clock_moves() {
    let site = Site::new();
    let broker = site.start().await;
    broker.create_topic("durable").await;
    broker.produce(2 * BATCHES_PER_SEGMENT).await;
    site.clock.advance(MINUTE / 2);
    let later = site.clock.now();
    broker.produce(1).await;

    broker.tier().await;
    assert_eq!((site.segment_objects().await, broker.partition().local_start()), (2, 0));
    site.clock.advance(MINUTE * 3 / 4);
    broker.tier().await;
    assert_eq!((site.segment_objects().await, broker.partition().local_start()), (2, 8));
    assert!(broker.consume().await.into_iter().eq(0..9));
    for (time, offset) in [(0, Some(0)), (later, Some(8)), (later + 1, None)] {
        let found = broker.core.partitions.find_time(&broker.partition(), time).await.unwrap();
        assert_eq!(found.map(|found| found.offset), offset);
    }

    site.clock.advance(9 * MINUTE);
    broker.lifecycle.retention_pass().await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    assert_eq!((site.segment_objects().await, broker.consume().await), (0, vec![8]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_during_tiering_loses_nothing_and_leaves_no_stray_object() {
    for (seed, durability) in [(1, "durable"), (2, "relaxed")] {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut site = Site::new();
        let mut broker = site.start().await;
        broker.create_topic(durability).await;
        for life in 0..25 {
            site.disk.fail_after(random.u64(..200));
            broker.produce(2 * BATCHES_PER_SEGMENT + 1).await;
            site.clock.advance(2 * MINUTE);
            broker.tier().await;
            _ = broker.lifecycle.sweep().await;
            let partition = broker.partition();
            let uploaded = broker.core.catalog.read().extent(partition.id).floor();
            let safe = if durability == "durable" { partition.high_watermark() } else { uploaded };

            broker = site.restart(broker, site.disk.cut_power(random.u64(..))).await;
            let (offsets, end) = (broker.consume().await, broker.partition().high_watermark());
            assert!(end >= safe && offsets.into_iter().eq(0..end), "{durability}, life {life}");
            assert_eq!(broker.partition().leader_epoch(), life + 1);
            broker.lifecycle.sweep().await.unwrap();
            let recorded = broker.core.catalog.read().extent(partition.id).remote.len();
            assert_eq!(site.segment_objects().await, recorded, "{durability}, life {life}");
        }
        assert!(broker.partition().local_start() > 10 * BATCHES_PER_SEGMENT);
    }
}

#[tokio::test]
async fn no_object_is_swept_on_the_word_of_a_catalog_whose_commit_failed() {
    // One of these fails the commit of the upload after its line has reached the file.
    for successes in 0..8 {
        let mut site = Site::new();
        let broker = site.start().await;
        broker.create_topic("durable").await;
        broker.produce(BATCHES_PER_SEGMENT + 1).await;
        broker.partition().leader().volume.checkpoint().await.unwrap();
        site.disk.fail_after(successes);
        broker.tier().await;
        _ = broker.lifecycle.sweep().await;

        let broker = site.restart(broker, site.disk.restart()).await;
        let recorded = broker.core.catalog.read().extent(broker.partition().id).remote.len();
        assert!(site.segment_objects().await >= recorded, "after {successes} changes");
    }
}

#[tokio::test]
async fn a_segment_whose_object_was_lost_is_uploaded_again_before_it_is_evicted() {
    let site = Site::new();
    let broker = site.start().await;
    broker.create_topic("durable").await;
    broker.produce(3 * BATCHES_PER_SEGMENT + 1).await;
    broker.tier().await;
    let second = broker.core.catalog.read().extent(broker.partition().id).remote[1].object;
    site.lose(second).await;

    site.clock.advance(2 * MINUTE);
    broker.tier().await;
    broker.tier().await;
    // One for each of the four segments, and one replacement.
    assert_eq!(
        (broker.core.metrics.topics.total(Count::Uploads), broker.partition().local_start()),
        (5, 13)
    );
    assert!(broker.consume().await.into_iter().eq(0..13));
}

#[tokio::test]
async fn what_a_relaxed_topic_has_uploaded_survives_a_power_cut() {
    for seed in 0..3 {
        let mut site = Site::new();
        let broker = site.start().await;
        broker.create_topic("relaxed").await;
        broker.produce(BATCHES_PER_SEGMENT + 1).await;
        broker.lifecycle.hotset_pass().await.unwrap();
        broker.core.tasks.idle().await;
        assert_eq!(site.segment_objects().await, 1);

        let broker = site.restart(broker, site.disk.cut_power(seed)).await;
        assert!(broker.consume().await.starts_with(&[0, 1, 2, 3]));
    }
}
