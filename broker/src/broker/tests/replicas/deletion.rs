//! DeleteRecords, which can put a log's start inside a segment, among power cuts and lost volumes.

use super::*;
use crate::lifecycle::Deletion;

impl Running {
    async fn delete_records(&self, below: Offset) -> Result<(), ApiError> {
        let topic = self.core.partitions.topic("t").unwrap();
        let deletion = Deletion::new(&topic, &self.partition(), Some(below))?;
        self.topics.delete_records(vec![deletion]).await.remove(0)
    }

    #[track_caller]
    fn assert_spans(&self, start: Offset, end: Offset) {
        assert_eq!((self.partition().log_start(), self.partition().high_watermark()), (start, end));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_step_leaves_a_log_that_reaches_its_start() {
    for (durability, below) in [("durable", 6), ("durable", 7), ("relaxed", 2), ("relaxed", 7)] {
        let mut site = Site::new();
        let mut broker = site.start().await;
        broker.create_topic(durability).await;
        let disk = site.disk.restart();
        for changes in 0.. {
            broker = site.restart(broker, disk.restart()).await;
            broker.produce(7).await;
            site.disk.fail_after(changes);
            let is_answered = broker.delete_records(below).await.is_ok();
            let is_unharmed = site.disk.sync_dir("/".as_ref()).is_ok();

            broker = site.restart(broker, site.disk.cut_power(changes)).await;
            let (start, end) =
                (broker.partition().log_start(), broker.partition().high_watermark());
            let case = format!("{durability}, below {below}, after {changes} changes");
            assert!(start == below || (start == 0 && !is_answered), "{case}");
            assert!(end == 7 || (durability == "relaxed" && end >= start), "{case}");
            assert!(broker.consume().await.into_iter().eq(start..end), "{case}");
            if is_unharmed {
                assert!(is_answered);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_start_inside_the_active_segment_takes_no_checkpoint_and_the_journal_still_counts() {
    for seed in 0..8 {
        let mut site = Site::new();
        let broker = site.start().await;
        broker.create_topic("durable").await;
        broker.produce(3).await;
        broker.delete_records(2).await.unwrap();
        assert_eq!(broker.partition().leader().log.checkpointed(), 0);
        let broker = site.restart(broker, site.disk.cut_power(seed)).await;
        assert_eq!(broker.consume().await, [2]);
    }
}

#[tokio::test]
async fn whole_segments_leave_the_disk_and_the_tier_and_the_rest_is_tiered_as_before() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 8, 8).await;
    for (below, objects, disk_start) in [(5, 1, 8), (13, 0, 12)] {
        broker.delete_records(below).await.unwrap();
        broker.lifecycle.sweep().await.unwrap();
        assert_eq!((site.segment_objects().await, broker.disk_start()), (objects, disk_start));
        assert!(broker.consume().await.into_iter().eq(below..17));
        let facts = broker.facts();
        assert_eq!((facts.log_start_offset, facts.segments[0].base_offset), (below, below - 1));
        assert_eq!(facts.local_start_offset, below.max(disk_start));
    }
    site.tier_below(&broker, 16, 16).await;
    assert_eq!((site.segment_objects().await, broker.disk_start()), (1, 16));
    assert!(broker.consume().await.into_iter().eq(13..17));

    broker.delete_records(17).await.unwrap();
    assert_eq!(broker.disk_start(), 16);
    broker.lifecycle.retention_pass().await.unwrap();
    broker.lifecycle.sweep().await.unwrap();
    assert_eq!((site.segment_objects().await, broker.disk_start()), (0, 17));
}

#[tokio::test]
async fn undelete_brings_back_nothing_that_a_client_has_deleted() {
    for below in [3, 5, 8, 10] {
        let mut site = Site::new();
        let broker = site.start_filled().await;
        site.delete_below(&broker, 8).await;
        broker.delete_records(below).await.unwrap();
        broker.assert_spans(below.max(8), 17);
        assert_eq!(broker.disk_start(), below - below % BATCHES_PER_SEGMENT);
        let broker = site.restart(broker, site.disk.cut_power(1)).await;
        assert_eq!(broker.undelete().await, below);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_start_holds_through_a_failover_and_a_catch_up() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2, 3]).await;
    broker.delete_records(1).await.unwrap();
    site.fail(&broker, 1).await;
    eventually(|| broker.assignment().leader == 2).await;
    broker.assert_spans(1, 10);
    broker.write_all(10..20).await;
    broker.delete_records(14).await.unwrap();

    site.mend(1);
    broker.cluster.bring_online(1, false).await.unwrap();
    site.assert_level(&broker).await;
    broker.elect(Election::Preferred).await.unwrap();
    broker.assert_spans(14, 20);
    assert!(broker.values().await.into_iter().eq(14..20));
    // A producer outlives its records.
    broker.delete_records(20).await.unwrap();
    broker.lifecycle.retention_pass().await.unwrap();
    assert_eq!(broker.write(19, 19).await, Ok(19));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unclean_election_gives_out_no_deleted_offset_again() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.cluster.take_offline(2, false).await.unwrap();
    broker.write_all(10..20).await;
    broker.delete_records(14).await.unwrap();
    broker.cluster.take_offline(1, true).await.unwrap();
    broker.cluster.bring_online(2, false).await.unwrap();
    broker.elect(Election::Unclean).await.unwrap();
    broker.assert_spans(14, 14);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_whose_checkpoint_is_below_the_start_keeps_what_its_journal_has() {
    let site = Site::with_volumes(3, &["log.flush.offset.checkpoint.interval.ms=3600000"]);
    let broker = site.run().await;
    broker.create_on(&[1, 2]).await;
    broker.configure(&[("segment.index.bytes", "800")]).await;
    broker.write_all(0..9).await;
    broker.delete_records(8).await.unwrap();
    site.fail(&broker, 2).await;
    broker.cluster.take_offline(1, true).await.unwrap();
    site.mend(2);
    broker.cluster.bring_online(2, false).await.unwrap();
    broker.elect(Election::Unclean).await.unwrap();
    broker.assert_spans(8, 9);
}
