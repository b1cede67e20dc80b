//! What compaction keeps, on one volume and on several, with power cuts and replicas away.

use super::ledger::{Ledger, PLAIN, Write, entries};
use super::*;
use crate::record::Marker;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

impl Site {
    /// Compacts only when it is told to, and then whatever is new.
    pub(super) async fn run_compacted(&self, replicas: &[i32]) -> (Running, Ledger) {
        let broker = self.run().await;
        broker.create_on(replicas).await;
        broker
            .configure(&[("cleanup.policy", "compact"), ("min.cleanable.dirty.ratio", "0")])
            .await;
        (broker, Ledger::default())
    }

    /// Nothing but the segments that the log has, and their indexes.
    fn assert_no_strays(&self, broker: &Running) {
        let segments = broker.partition().leader().log.segments_from(0);
        let count = segments.iter().filter(|it| it.summary().size > 0).count();
        assert_eq!(self.segments(broker, broker.assignment().leader).len(), count);
    }
}

impl Running {
    pub(super) async fn close_segment(&self) {
        let partition = self.partition();
        partition.roll(partition.leader().log.active().base_offset);
        _ = partition.leader().volume.checkpoint().await;
    }

    pub(super) async fn compact(&self) {
        self.close_segment().await;
        self.lifecycle.compaction_pass().await;
    }

    async fn markers(&self) -> Vec<Offset> {
        self.headers().await.iter().filter(|it| it.is_control()).map(|it| it.base_offset).collect()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_key_keeps_its_latest_record_at_its_offset_and_a_read_in_a_gap_goes_on() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for text in ["a=1 b=1 c=1", "a=2", "a=3", "a=4", "a=5", "a=6", "a=7", "a=8", "c=2 a=9"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    broker.lifecycle.compaction_pass().await;
    assert_eq!(broker.shown().await, entries("b=1 c=1 a=8 c=2 a=9"), "the active segment counts");
    broker.compact().await;
    site.assert_no_strays(&broker);
    site.stop(broker).await;

    let broker = site.run().await;
    let partition = broker.partition();
    for from in 0..12 {
        let offsets = broker.committed(from, 0).await.into_iter().map(|it| it.0);
        assert!(offsets.eq([1, 10, 11].into_iter().filter(|&it| it >= from)), "from {from}");
    }
    assert!(broker.headers().await.iter().all(|it| it.record_count > 0));
    let found = broker.core.partitions.find_time(&partition, 0).await.unwrap().unwrap();
    assert_eq!((found.offset, partition.log_start(), partition.high_watermark()), (1, 0, 12));
}

#[tokio::test(flavor = "multi_thread")]
async fn small_segments_are_merged_and_one_that_would_not_change_is_left_alone() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for key in 0..8 {
        ledger.put(&broker, PLAIN, &format!("{key}=1")).await;
    }
    broker.compact().await;
    let before = site.segments(&broker, 1);
    ledger.put(&broker, PLAIN, "6=2").await;
    broker.compact().await;
    let after = site.segments(&broker, 1);
    assert_eq!(before.keys().filter(|name| after.contains_key(*name)).count(), 1);

    broker.configure(&[("segment.index.bytes", "800")]).await;
    ledger.put(&broker, PLAIN, "7=2").await;
    broker.compact().await;
    assert_eq!(site.segments(&broker, 1).len(), 1);
    ledger.assert_table(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tombstone_stays_for_its_retention_from_the_first_pass_that_sees_it() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, PLAIN, "a=1 b=1").await;
    ledger.put(&broker, PLAIN, "a").await;
    site.clock.advance(2 * DAY);
    broker.compact().await;
    site.clock.advance(DAY - MINUTE);
    ledger.put(&broker, PLAIN, "c=1").await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("b=1 a c=1"));
    site.stop(broker).await;

    site.clock.advance(MINUTE);
    let broker = site.run().await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("b=1 c=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_record_is_compacted_between_the_two_lags() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    let lags = [("min.compaction.lag.ms", "60000"), ("max.compaction.lag.ms", "120000")];
    broker.configure(&lags).await;
    ledger.put(&broker, PLAIN, "a=1 a=2").await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("a=1 a=2"));
    site.clock.advance(MINUTE);
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("a=2"));

    broker.configure(&[("min.cleanable.dirty.ratio", "1")]).await;
    ledger.put(&broker, PLAIN, "a=3").await;
    for expected in ["a=2 a=3", "a=2 a=3", "a=3"] {
        site.clock.advance(MINUTE);
        broker.lifecycle.compaction_pass().await;
        assert_eq!(broker.shown().await, entries(expected), "though nothing closes the segment");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn aborted_and_open_records_replace_nothing() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for (producer, text) in
        [(PLAIN, "a=1 b=1"), (1, "a=2 b"), (PLAIN, "c=1"), (PLAIN, "c=2"), (PLAIN, "c=3")]
    {
        ledger.put(&broker, producer, text).await;
    }
    ledger.end(&broker, 1, false).await;
    broker.close_segment().await;
    ledger.put(&broker, 2, "b=3").await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("a=1 b=1 c=3"));
    assert!(broker.headers().await.iter().all(|it| it.producer_id != 1 || it.is_control()));
    ledger.end(&broker, 2, true).await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries("a=1 c=3 b=3"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_outlives_its_records_by_the_retention_and_is_no_key() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    let commit_key = "\0\0\0\x01";
    ledger.put(&broker, PLAIN, &format!("{commit_key}=1")).await;
    ledger.put(&broker, 1, "a=1").await;
    ledger.end(&broker, 1, true).await;
    ledger.put(&broker, PLAIN, "b=1").await;
    broker.compact().await;
    assert_eq!(broker.shown().await, entries(&format!("{commit_key}=1 a=1 b=1")));

    site.clock.advance(2 * DAY);
    ledger.put(&broker, PLAIN, &format!("a=2 {commit_key}=2")).await;
    broker.compact().await;
    assert_eq!(broker.markers().await, [2]);
    site.clock.advance(DAY);
    broker.compact().await;
    assert_eq!(broker.markers().await, [0; 0]);
    ledger.assert_table(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn more_keys_than_fit_in_memory_take_more_passes() {
    let site = Site::with_volumes(1, &["log.cleaner.dedupe.buffer.size=1048576"]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    broker.configure(&[("segment.index.bytes", "800"), ("delete.retention.ms", "0")]).await;
    let all = |value: Option<&str>| {
        (0..15_000).map(|key| (key.to_string(), value.map(Into::into))).collect()
    };
    for (producer, entries) in [(PLAIN, all(Some("1"))), (1, all(Some("2"))), (PLAIN, all(None))] {
        ledger.write(&broker, Write::Records { producer, entries }).await.unwrap();
    }
    ledger.conclude(&broker).await;
    let count = async || broker.headers().await.iter().map(|it| it.record_count).sum::<i32>();
    for expected in [30_001, 16_329, 15_001, 1] {
        broker.compact().await;
        assert_eq!(count().await, expected);
    }
    assert_eq!(broker.shown().await, []);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_step_leaves_the_table_and_no_stray_file() {
    let (mut site, mut random) = (Site::with_volumes(2, &[]), fastrand::Rng::with_seed(1));
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    for _ in 0..10 {
        ledger.write_any(&broker, &mut random).await.unwrap();
    }
    ledger.conclude(&broker).await;
    broker.configure(&[("segment.index.bytes", "50")]).await;
    broker.close_segment().await;
    // The journal still has the batches of the segments that are about to go.
    site.cut_power(broker, 0).await;
    let before = site.disk.backup();
    for changes in (0..).step_by(2) {
        site.disk = before.backup();
        let broker = site.run().await;
        site.assert_level(&broker).await;
        // A read makes the indexes anew, which is not what is to be cut short.
        ledger.assert_table(&broker).await;
        site.disk.fail_after(changes);
        broker.lifecycle.compaction_pass().await;
        let is_whole = (1..=2).all(|id| broker.core.partitions.volumes.is_working(id));
        site.cut_power(broker, changes).await;

        let broker = site.run().await;
        site.assert_level(&broker).await;
        ledger.assert_table(&broker).await;
        site.assert_no_strays(&broker);
        let compacted_end = broker.partition().leader().log.compacted_end();
        broker.core.tasks.stop().await;
        if is_whole {
            return assert!(changes > 40 && compacted_end > 10, "{changes}, {compacted_end}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_missed_a_tombstone_and_a_marker_keeps_nothing_that_they_stood_for() {
    let site = Site::with_volumes(3, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    ledger.put(&broker, PLAIN, "a=1 b=1").await;
    ledger.put(&broker, 1, "c=1").await;
    broker.cluster.take_offline(1, false).await.unwrap();
    ledger.put(&broker, PLAIN, "a").await;
    ledger.end(&broker, 1, false).await;
    ledger.put(&broker, PLAIN, "d=1").await;
    broker.configure(&[("segment.index.bytes", "800")]).await;
    broker.compact().await;
    site.clock.advance(DAY);
    broker.compact().await;
    assert_eq!(broker.headers().await.len(), 2);

    broker.cluster.bring_online(1, false).await.unwrap();
    site.assert_level(&broker).await;
    broker.elect(Election::Preferred).await.unwrap();
    site.stop(broker).await;
    let broker = site.run().await;
    assert_eq!((broker.assignment().leader, broker.partition().last_stable_offset()), (1, 6));
    assert_eq!(broker.shown().await, entries("b=1 d=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_producer_is_remembered_without_its_batches_even_by_a_new_replica() {
    let site = Site::with_volumes(2, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, 1, "a=1").await;
    ledger.end(&broker, 1, true).await;
    ledger.put(&broker, PLAIN, "a=2").await;
    broker.compact().await;
    broker.move_to(Some(Target::new(vec![2]))).await.unwrap();
    eventually(|| broker.assignment().replicas == [2]).await;
    site.stop(broker).await;

    let broker = site.run().await;
    Ledger::default().put(&broker, 1, "a=1").await;
    assert_eq!(broker.partition().high_watermark(), 3, "that was a retry");
    let marker = Marker { producer_id: 1, producer_epoch: -1, commit: true, coordinator_epoch: 0 };
    let config = &broker.core.partitions.topic("t").unwrap().config;
    let stale = broker.partition().append_marker(marker, config, 0);
    assert_eq!(stale.unwrap_err().code, ErrorCode::INVALID_PRODUCER_EPOCH);
}

#[tokio::test(flavor = "multi_thread")]
async fn damage_in_a_compacted_segment_is_mended_from_its_twin_and_never_copied() {
    let site = Site::with_volumes(2, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    for text in ["a=1", "b=1", "a=2", "c=1"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    broker.compact().await;
    let intact = site.segments(&broker, 1);
    let (name, bytes) = intact.first_key_value().unwrap();
    let file = site.disk.open(&site.log_dir(&broker, 1).join(name)).unwrap();
    for (position, byte) in (0..).zip(bytes) {
        file.write_at(position, &[!byte]).unwrap();
        assert_eq!(broker.cluster.scrub().await.repaired_batches, 1, "byte {position}");
        assert!(site.segments(&broker, 1) == intact, "byte {position}");
    }

    file.write_at(40, &[!bytes[40]]).unwrap();
    ledger.put(&broker, PLAIN, "c=2").await;
    broker.compact().await;
    eventually(|| broker.core.metrics.repaired_batches.get() > bytes.len() as u64).await;
    assert_eq!(broker.core.metrics.compaction_failures.get(), 1);
    ledger.assert_table(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_leader_epoch_is_not_compacted_into_every_replica() {
    let site = Site::with_volumes(2, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    for text in ["a=1", "b=1", "b=2"] {
        ledger.put(&broker, PLAIN, text).await;
    }
    site.flip(&broker, 1, 0, 14);
    broker.compact().await;
    assert_eq!(broker.core.metrics.compaction_failures.get(), 1);
    eventually(|| broker.core.metrics.repaired_batches.get() == 1).await;
    assert_eq!(broker.cluster.scrub().await.damaged, [""; 0]);
    ledger.assert_table(&broker).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn retention_applies_to_compacted_segments_only_with_delete() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, PLAIN, "a=1 a=2").await;
    broker.compact().await;
    site.clock.advance(8 * DAY);
    ledger.put(&broker, PLAIN, "b=1 b=2").await;
    broker.lifecycle.retention_pass().await.unwrap();
    assert_eq!(broker.partition().log_start(), 0);
    broker.configure(&[("cleanup.policy", "compact,delete")]).await;
    broker.compact().await;
    broker.lifecycle.retention_pass().await.unwrap();
    assert_eq!(broker.shown().await, entries("b=2"));
    site.assert_no_strays(&broker);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_topic_that_was_compacted_can_be_tiered_with_its_gaps() {
    let (site, mut random) = (Site::with_volumes(1, &[]), fastrand::Rng::with_seed(2));
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    for _ in 0..40 {
        ledger.write_any(&broker, &mut random).await.unwrap();
    }
    ledger.conclude(&broker).await;
    broker.compact().await;
    let compacted = broker.shown().await;
    broker.configure(&[("cleanup.policy", "delete"), ("remote.storage.enable", "true")]).await;
    site.stop(broker).await;
    let broker = site.start().await;
    site.tier_closed(&broker).await;
    assert_eq!(broker.disk_start(), broker.partition().high_watermark());
    assert_eq!(broker.shown().await, compacted);
    let one = Limit { end_offset: broker.disk_start(), bytes: 0, at_least_one: true };
    for from in 0..compacted.len() as Offset {
        let (batches, _) = broker.fetch_committed(&broker.partition(), from, one).await;
        assert!(record::Header::parse(&batches).unwrap().record_count > 0, "from {from}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_volume_without_room_for_the_new_segment_stays_as_it_is() {
    let mut site = Site::with_volumes(1, &["volume.reserve.bytes=0"]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, PLAIN, "a=1 a=2").await;
    site.settings.volumes[0].capacity = Some(broker.partition().leader().log.bytes() + 10);
    site.stop(broker).await;
    let broker = site.run().await;
    for failures in [1, 1, 2] {
        broker.compact().await;
        assert_eq!(broker.core.metrics.compaction_failures.get(), failures);
        site.clock.advance(3 * MINUTE);
    }
    assert_eq!(
        (broker.shown().await, broker.states()),
        (entries("a=1 a=2"), vec![VolumeState::Online])
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_returns_to_a_log_that_has_lost_its_start_and_been_compacted() {
    let site = Site::with_volumes(3, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1, 2]).await;
    broker.configure(&[("cleanup.policy", "compact,delete")]).await;
    for (text, days) in [("a=1", 8), ("b=1 b=2", 0)] {
        ledger.put(&broker, PLAIN, text).await;
        broker.close_segment().await;
        site.clock.advance(days * DAY);
    }
    broker.cluster.take_offline(2, false).await.unwrap();
    broker.lifecycle.retention_pass().await.unwrap();
    broker.compact().await;
    broker.cluster.bring_online(2, false).await.unwrap();
    site.assert_level(&broker).await;
    assert_eq!(broker.shown().await, entries("b=2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_that_must_stay_at_the_end_does_not_keep_a_pass_due() {
    let site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = site.run_compacted(&[1]).await;
    ledger.put(&broker, 1, "a=1").await;
    ledger.end(&broker, 1, false).await;
    let (topic, log) =
        (broker.core.partitions.topic("t").unwrap(), broker.partition().leader().log);
    for _ in 0..2 {
        broker.compact().await;
        site.clock.advance(DAY);
    }
    let (random, clock) = (&broker.core.random, &*broker.core.clock);
    assert!(crate::log::Pass::new(&log, 2, &topic.config, 1 << 20, random, clock).is_none());
    assert_eq!(broker.markers().await, [1]);
}
