//! Damage in one copy, and the scrub that mends it from another.

use super::*;
use crate::partition::ReadError;

impl Site {
    pub(super) fn flip(&self, broker: &Running, volume: i32, base_offset: Offset, position: u64) {
        let file =
            self.disk.open(&self.log_dir(broker, volume).join(format!("{base_offset:020}.log")));
        let file = file.unwrap();
        file.write_at(position, &[!file.read_vec(position, 1).unwrap()[0]]).unwrap();
        file.sync().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_to_any_byte_of_a_batch_is_found_and_undone() {
    let site = Site::with_volumes(2, &[]);
    let broker = site.run_with(&[1, 2]).await;
    let (intact, batch_bytes) = (site.segments(&broker, 1), broker.segment_bytes() / 4);
    for position in 0..batch_bytes {
        // Neither copy of the segment is whole, and the active one is damaged too.
        site.flip(&broker, 1, 4, position);
        site.flip(&broker, 2, 4, 2 * batch_bytes + position);
        site.flip(&broker, 2, 8, position);
        assert_eq!(broker.cluster.scrub().await.repaired_batches, 3, "byte {position}");
        assert!(site.segments(&broker, 1) == intact && site.segments(&broker, 2) == intact);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_scrub_runs_by_itself() {
    let site = Site::with_volumes(2, &["log.scrub.interval.ms=10"]);
    let broker = site.run_with(&[1, 2]).await;
    site.disk
        .open(&site.log_dir(&broker, 2).join(format!("{:020}.log", 4)))
        .unwrap()
        .set_len(9)
        .unwrap();
    eventually(|| broker.core.metrics.repaired_batches.get() == 4).await;
    site.assert_level(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_batch_before_a_crash_does_not_raise_the_leader_epoch_by_its_damage() {
    let mut site = Site::with_volumes(1, &[]);
    let broker = site.run_with(&[1]).await;
    broker.configure(&[("durability", "relaxed")]).await;
    broker.write_all(10..11).await;
    site.flip(&broker, 1, 8, broker.segment_bytes() / 2 + 14);
    let broker = site.restart(broker, site.disk.restart()).await;
    assert_eq!(broker.assignment().leader_epoch, 1);
}

#[tokio::test(start_paused = true)]
async fn a_small_segment_takes_the_scrub_as_long_as_half_a_mebibyte() {
    let settings = ["log.scrub.interval.ms=1000", "log.scrub.bytes.per.second=52429"];
    let site = Site::with_volumes(1, &settings);
    let broker = site.run_with(&[1]).await;
    for segments in 1..=2 {
        tokio::time::sleep(Duration::from_secs(8)).await;
        assert_eq!(broker.core.metrics.scrubbed_bytes.get(), segments * broker.segment_bytes());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tier_mends_an_only_replica_and_what_nothing_can_mend_is_reported() {
    let site = Site::new();
    let broker = site.start_filled().await;
    site.tier_below(&broker, 4, 0).await;
    let intact = site.segments(&broker, 1);
    [0, 4].into_iter().for_each(|base_offset| site.flip(&broker, 1, base_offset, 30));
    let report = broker.cluster.scrub().await;
    assert_eq!((report.repaired_batches, report.damaged.len()), (1, 1));
    assert!(report.damaged[0].contains("00004.log is damaged"), "{report:?}");
    assert_eq!(site.segments(&broker, 1).first_key_value(), intact.first_key_value());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_that_meets_damage_has_it_mended() {
    let site = Site::with_volumes(2, &[]);
    let broker = site.run_with(&[1, 2]).await;
    site.flip(&broker, 1, 0, 30);
    site.stop(broker).await;
    let broker = site.run().await;
    let limit = Limit { end_offset: 10, bytes: 1 << 20, at_least_one: true };
    let read = || {
        broker.core.partitions.read(&broker.partition(), 0, limit, Isolation::ReadUncommitted, 0)
    };
    assert!(matches!(read(), Err(ReadError::Disk(_))));
    eventually(|| read().is_ok()).await;
    broker.assert_has(10).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_recovery_finds_damaged_is_set_aside_and_copied_anew() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2, 3]).await;
    let segment = site.log_dir(&broker, 1).join(format!("{:020}.log", 4));
    site.stop(broker).await;
    site.disk.remove_file(&segment).unwrap();
    let broker = site.run().await;
    broker.assert_has(10).await;
    site.assert_level(&broker).await;
    assert_eq!(site.disk.list(&site.dir(1).join("set-aside")).unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_is_mended_as_soon_as_the_good_copy_returns() {
    let site = Site::with_volumes(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.cluster.take_offline(2, false).await.unwrap();
    site.flip(&broker, 1, 0, 30);
    assert_eq!(broker.cluster.scrub().await.damaged.len(), 1);
    broker.cluster.bring_online(2, false).await.unwrap();
    eventually(|| broker.core.metrics.repaired_batches.get() == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_read_error_that_passes_holds_up_neither_the_partition_nor_its_uploads() {
    let site = Site::new();
    let broker = site.start_filled().await;
    let segment = site.log_dir(&broker, 1).join(format!("{:020}.log", 4));
    site.disk.afflict(&segment, Some(Ailment::IsUnreadable));
    assert_eq!(broker.cluster.scrub().await.damaged.len(), 1);
    site.disk.afflict(&segment, None);
    site.tier_below(&broker, 16, 16).await;
    assert_eq!(broker.disk_start(), 16);
    assert_eq!(broker.consume().await, Vec::from_iter(0..17));
}
