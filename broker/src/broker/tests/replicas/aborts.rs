//! What `read_committed` is shown, wherever the batches and their markers have come to lie.

use super::ledger::{Ledger, PLAIN, entries};
use super::*;

impl Site {
    /// Asks for every closed segment to be uploaded and evicted.
    pub(super) async fn tier_closed(&self, broker: &Running) {
        let end = broker.partition().leader().log.active().base_offset;
        self.tier_below(broker, end, end).await;
    }
}

async fn write_at_random(ledger: &mut Ledger, broker: &Running, random: &mut fastrand::Rng) {
    for _ in 0..25 {
        ledger.write_any(broker, random).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_last_stable_offset_is_the_first_of_the_oldest_open_transaction() {
    let mut site = Site::with_volumes(1, &[]);
    let (broker, mut ledger) = (site.run().await, Ledger::default());
    broker.create_on(&[1]).await;
    for (producer, text) in [(PLAIN, "a=1"), (1, "b=1"), (2, "c=1"), (PLAIN, "d=1")] {
        ledger.put(&broker, producer, text).await;
    }
    ledger.end(&broker, 2, true).await;
    assert_eq!(broker.facts().last_stable_offset, 1);
    site.cut_power(broker, 1).await;

    let broker = site.run().await;
    assert_eq!(broker.shown().await, entries("a=1"));
    site.afflict(1, Ailment::Hangs);
    let ending = ledger.end(&broker, 1, false);
    tokio::pin!(ending);
    assert!((&mut ending).now_or_never().is_none());
    assert_eq!(broker.partition().last_stable_offset(), 1, "the marker is not synced");
    site.mend(1);
    ending.await;
    assert_eq!(broker.shown().await, entries("a=1 c=1 d=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn aborted_records_stay_hidden_after_a_power_cut_without_indexes_and_on_a_new_replica() {
    for seed in 0..3 {
        let (mut site, mut random) = (Site::with_volumes(2, &[]), fastrand::Rng::with_seed(seed));
        let (broker, mut ledger) = (site.run().await, Ledger::default());
        broker.create_on(&[1]).await;
        write_at_random(&mut ledger, &broker, &mut random).await;
        site.cut_power(broker, seed).await;

        let broker = site.run().await;
        broker.configure(&[("segment.index.bytes", "200")]).await;
        write_at_random(&mut ledger, &broker, &mut random).await;
        let dir = site.log_dir(&broker, 1);
        site.stop(broker).await;
        let mut indexes = site.disk.list(&dir).unwrap();
        indexes.retain(|name| name.ends_with(".txnindex"));
        assert!(!indexes.is_empty());
        indexes.iter().for_each(|name| site.disk.remove_file(&dir.join(name)).unwrap());

        let broker = site.run().await;
        write_at_random(&mut ledger, &broker, &mut random).await;
        ledger.conclude(&broker).await;
        ledger.assert_exact(&broker, 500).await;
        broker.move_to(Some(Target::new(vec![2]))).await.unwrap();
        eventually(|| broker.assignment().replicas == [2]).await;
        ledger.assert_exact(&broker, 0).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tier_alone_knows_what_was_aborted_and_takes_nothing_that_is_open() {
    let (site, mut random) = (Site::new(), fastrand::Rng::with_seed(1));
    let (broker, mut ledger) = (site.start().await, Ledger::default());
    broker.create_topic("durable").await;
    broker.configure(&[("segment.index.bytes", "120")]).await;
    ledger.put(&broker, 9, "a=1").await;
    for _ in 0..3 {
        write_at_random(&mut ledger, &broker, &mut random).await;
    }
    site.tier_closed(&broker).await;
    assert_eq!(site.segment_objects().await, 0);

    ledger.conclude(&broker).await;
    site.tier_closed(&broker).await;
    assert!(broker.disk_start() > 50);
    broker.partition().forget_aborted(broker.disk_start());
    for bytes in [0, 400, 1 << 20] {
        ledger.assert_exact(&broker, bytes).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_marker_in_a_later_chunk_of_an_object_counts() {
    let site = Site::new();
    let (broker, mut ledger) = (site.start().await, Ledger::default());
    broker.create_topic("durable").await;
    broker.configure(&[("segment.index.bytes", "800")]).await;
    for producer in [1, 2, 1, 2] {
        ledger.put(&broker, producer, &format!("key={}", "x".repeat(600_000))).await;
    }
    ledger.conclude(&broker).await;
    broker.close_segment().await;
    site.tier_closed(&broker).await;
    assert_eq!(broker.disk_start(), 6);
    assert!(broker.committed(0, 1 << 20).await.iter().map(|it| it.0).eq([1, 3]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_that_is_cut_back_forgets_the_markers_that_it_had_alone() {
    let site = Site::with_volumes(3, &[]);
    let (broker, mut ledger) = (site.run().await, Ledger::default());
    broker.create_on(&[1, 2]).await;
    broker.configure(&[("segment.index.bytes", "800")]).await;
    ledger.put(&broker, 1, "a=1").await;
    broker.cluster.take_offline(2, false).await.unwrap();
    Ledger::default().end(&broker, 1, true).await;
    broker.cluster.take_offline(1, true).await.unwrap();
    broker.cluster.bring_online(2, false).await.unwrap();
    broker.elect(Election::Unclean).await.unwrap();
    ledger.end(&broker, 1, false).await;
    ledger.put(&broker, PLAIN, "b=1").await;

    broker.cluster.bring_online(1, false).await.unwrap();
    site.assert_level(&broker).await;
    broker.elect(Election::Preferred).await.unwrap();
    ledger.assert_exact(&broker, 1 << 20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relaxed_topic_syncs_a_transactions_batches_and_no_others() {
    for seed in 0..8 {
        let mut site = Site::with_volumes(1, &["log.flush.offset.checkpoint.interval.ms=3600000"]);
        let (broker, mut ledger) = (site.run().await, Ledger::default());
        broker.create_on(&[1]).await;
        broker.configure(&[("durability", "relaxed"), ("segment.index.bytes", "8000000")]).await;
        let (topic, partition) = (broker.core.partitions.topic("t").unwrap(), broker.partition());
        site.afflict(1, Ailment::Takes(Duration::from_millis(2)));
        let is_over = std::cell::Cell::new(false);
        let plain = async {
            while !is_over.get() {
                let batch = Builder::keyed(&[("plain", None)], 0).build();
                let appended = partition.append(batch, &topic.config, 0).unwrap();
                partition.acknowledge(appended.end_offset, Acks::Written).await.unwrap();
            }
        };
        let transactional = async {
            ledger.put(&broker, 1, "a=1").await;
            let log = partition.leader().log;
            eventually(|| log.committed() > log.protected() + 20).await;
            is_over.set(true);
        };
        tokio::join!(plain, transactional);
        site.cut_power(broker, seed).await;

        let broker = site.run().await;
        ledger.end(&broker, 1, true).await;
        assert!(broker.shown().await.contains(&entries("a=1")[0]));
    }
}
