//! Transactions and committed offsets move on in one step, or not at all.

use super::super::ledger::{Ledger, PLAIN};
use super::*;
use crate::lifecycle::Deletion;
use crate::restore;

impl Running {
    fn both(&self) -> [LogId; 2] {
        [0, 1].map(|partition| LogId { partition, ..self.log() })
    }

    async fn transact_on(&self, assignments: Vec<Vec<i32>>) -> crate::txn::Producer {
        let new = NewTopic { name: "t".into(), assignments, ..NewTopic::default() };
        self.topics.create(new, false).await.unwrap();
        self.transactions.init("app", 900_000, None).await.unwrap()
    }

    async fn evict_all(&self) {
        self.configure(&[("local.retention.bytes", "0")]).await;
        let end_offset = self.partition().high_watermark();
        persist(async || {
            self.lifecycle.hotset_pass().await.unwrap();
            self.disk_start() == end_offset
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_cut_amid_commits_has_each_transaction_and_its_offset_whole_or_open() {
    const COMMITS: i64 = 150;
    let site = Site::backed_up(1, &[]);
    let broker = Arc::new(site.run().await);
    let (mut producer, app) = (broker.transact_on(vec![vec![1]; 2]).await, broker.clone());
    let committing = tokio::spawn(async move {
        for value in 1..=COMMITS {
            while app.phase() == "PrepareCommit" {
                tokio::task::yield_now().await;
            }
            app.write_everywhere(producer, value).await.unwrap();
            producer = app.end(producer, true).await.unwrap();
        }
    });
    while !committing.is_finished() {
        _ = broker.rounds.round().await;
        let (ends, offset) = broker.restorable(broker.both()).await;
        // Each transaction takes two offsets, of which the second is its marker's.
        assert_eq!(ends.map(|end| end / 2), [offset.unwrap_or(0); 2]);
        tokio::task::yield_now().await;
    }
    committing.await.unwrap();
    persist(async || broker.rounds.round().await.is_ok()).await;
    assert_eq!(broker.restorable(broker.both()).await, ([2 * COMMITS; 2], Some(COMMITS)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_with_a_marker_missing_holds_back_all_but_plain_logs() {
    let mut site = Site::backed_up(3, &["min.insync.replicas=2"]);
    let broker = site.run().await;
    let producer = broker.transact_on(vec![vec![1, 2], vec![2, 3]]).await;
    let ([a, b], plain) = (broker.both(), broker.create_named("plain", &[1]).await);
    broker.write_everywhere(producer, 1).await.unwrap();
    broker.cluster.take_offline(3, false).await.unwrap();
    broker.end(producer, true).await.unwrap();
    eventually(|| broker.partition().last_stable_offset() == 2).await;
    broker.produce_to("plain", 1).await;
    let segments = broker.segment_count();
    assert!(matches!(broker.rounds.round().await, Err(Setback::Unmarked)));
    assert_eq!(broker.restorable([a, b, plain]).await, ([0, 0, 1], None));
    assert_eq!(broker.segment_count(), segments);

    // Also before a start has written the markers again.
    site.cut_power(broker, 0).await;
    let broker = site.start().await;
    assert!(broker.rounds.round().await.is_err());
    assert_eq!(broker.restorable([a, b]).await, ([0, 0], None));
    site.stop(broker).await;

    let broker = site.run().await;
    broker.cluster.bring_online(3, false).await.unwrap();
    eventually(|| broker.phase() == "CompleteCommit").await;
    broker.rounds.round().await.unwrap();
    assert_eq!(broker.restorable([b]).await, ([2], Some(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gauge_counts_a_commit_that_was_answered_and_has_no_marker_yet() {
    let site = Site::backed_up(1, &[]);
    // Without the task that writes markers.
    let broker = site.start().await;
    let producer = broker.transact_on(vec![vec![1]; 2]).await;
    broker.write_everywhere(producer, 1).await.unwrap();
    broker.rounds.round().await.unwrap();
    assert_eq!(broker.rounds.lag(), Duration::ZERO);
    broker.end(producer, true).await.unwrap();
    site.clock.advance(DUE);
    assert!(broker.rounds.lag() >= DUE);
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_and_transactions_wait_for_a_log_that_fails_and_the_others_do_not() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run().await;
    let producer = broker.transact_on(vec![vec![1]; 2]).await;
    let (output, other) =
        (broker.create_named("output", &[1]).await, broker.create_named("other", &[1]).await);
    let logs = [broker.both()[0], broker.both()[1], output, other];
    broker.produce_to("output", 2).await;
    broker.write_everywhere(producer, 1).await.unwrap();
    broker.end(producer, true).await.unwrap();
    eventually(|| broker.phase() == "CompleteCommit").await;

    site.refuse_puts(output.topic);
    for written in 1..=3 {
        broker.produce_to("other", 1).await;
        site.clock.advance(DUE);
        // The first failure ends a pass.
        for _ in 0..2 {
            assert!(broker.look().await.is_err());
        }
        assert_eq!(broker.restorable(logs).await, ([0, 0, 0, written], None));
    }
    site.meddler.desist();
    broker.look().await.unwrap();
    assert_eq!(broker.restorable(logs).await, ([2, 2, 2, 3], Some(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_takes_no_partition_for_idle_that_its_manifests_writer_could_not_see() {
    let mut site = Site::backed_up(3, &[]);
    let broker = site.run_with(&[1]).await;
    broker.create_named("output", &[3]).await;
    broker.produce_to("output", 1).await;
    broker.rounds.round().await.unwrap();
    let saved = site.clock.now();
    site.clock.advance(MINUTE);
    broker.produce_to("output", 1).await;
    broker.cluster.take_offline(3, true).await.unwrap();
    broker.backup.flush().await.unwrap();

    // The second restore goes by the manifest with which the first has taken over.
    site.cut_power(broker, 0).await;
    for of_t in [site.clock.now(), saved] {
        site.disk = MemoryDisk::default();
        site.clock.advance(MINUTE);
        let options =
            restore::Options { role: Some(restore::Role::TakeOver), names_volumes: false };
        let settings = Arc::new(site.settings.clone());
        let report = restore::run(&settings, site.surroundings(), options).await.unwrap();
        let times = Vec::from_iter(report.topics.iter().map(|topic| topic.partitions[0].as_of));
        assert_eq!(times, [Some(saved), Some(of_t)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_manifest_knows_of_records_that_the_high_watermark_has_not_passed() {
    let site = Site::backed_up(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    broker.configure(&[("min.insync.replicas", "2")]).await;
    broker.cluster.take_offline(2, true).await.unwrap();
    let held = broker.partition().high_watermark();
    broker.produce(1).await;
    assert_eq!(broker.partition().high_watermark(), held);

    broker.create_named("news", &[1]).await;
    broker.backup.flush().await.unwrap();
    let manifest = broker.newest().await;
    let known = manifest.logs().find(|(id, _)| *id == broker.log()).unwrap().1.known_end;
    assert_eq!(known, held + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_offline_partition_holds_back_offsets_only_if_it_may_have_unsaved_records() {
    let site = Site::backed_up(3, &[]);
    let broker = site.run_with(&[1]).await;
    let logs = [broker.log(), broker.create_named("output", &[3]).await];
    broker.produce_to("output", 1).await;
    broker.commit_offset(1).await;
    broker.cluster.take_offline(3, true).await.unwrap();
    let setback = broker.rounds.round().await.unwrap_err().to_string();
    assert!(setback.contains("output-0 is offline"), "{setback}");
    assert_eq!(broker.restorable(logs).await, ([10, 0], None));

    broker.cluster.bring_online(3, false).await.unwrap();
    eventually(|| broker.core.partitions.get(logs[1]).is_some()).await;
    broker.rounds.round().await.unwrap();
    broker.cluster.take_offline(3, true).await.unwrap();
    broker.commit_offset(2).await;
    assert!(site.stop_with_last_round(broker).await);
    let broker = site.run().await;
    broker.commit_offset(3).await;
    broker.rounds.round().await.unwrap();
    assert_eq!(broker.restorable(logs).await, ([10, 1], Some(3)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_segment_holds_back_offsets_until_it_is_mended_and_causes_no_further_rolls() {
    let site = Site::backed_up(2, &[]);
    // Nothing repairs by itself.
    let broker = site.start().await;
    broker.create_on(&[1, 2]).await;
    broker.write_all(0..10).await;
    site.flip(&broker, 1, 4, 30);
    broker.commit_offset(1).await;
    for value in 10..13 {
        site.clock.advance(DUE);
        assert!(broker.look().await.is_err());
        broker.write_all(value..value + 1).await;
    }
    assert_eq!((broker.restorable([broker.log()]).await, broker.segment_count()), (([4], None), 4));

    broker.cluster.scrub().await;
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log()]).await, ([13], Some(1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_outlives_a_failover_and_the_deletion_of_topics_and_records() {
    let site = Site::backed_up(3, &[]);
    let broker = site.run_with(&[1, 2]).await;
    let (gone, emptied) =
        (broker.create_named("gone", &[2]).await, broker.create_named("emptied", &[2]).await);
    for name in ["gone", "emptied"] {
        broker.produce_to(name, 2).await;
    }
    broker.commit_offset(5).await;
    site.refuse_puts(".segment");
    assert!(broker.rounds.round().await.is_err());

    broker.write_all(10..11).await;
    broker.commit_offset(11).await;
    site.fail(&broker, 1).await;
    broker.topics.delete(gone.topic).await.unwrap();
    let (topic, partition) = broker.core.partitions.get(emptied).unwrap();
    let deletion = Deletion::new(&topic, &partition, None).unwrap();
    broker.topics.delete_records(vec![deletion]).await.remove(0).unwrap();
    site.meddler.desist();
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log(), gone, emptied]).await, ([10, 0, 2], Some(5)));
}

#[tokio::test(flavor = "multi_thread")]
async fn uploads_move_a_point_on_only_while_no_transaction_writes() {
    let site = Site::backed_up(1, &[]);
    let broker = site.start().await;
    broker.create_on(&[1]).await;
    let mut ledger = Ledger::default();
    for _ in 0..5 {
        ledger.put(&broker, PLAIN, "a=1").await;
    }
    broker.tier().await;
    assert_eq!(broker.restorable([broker.log()]).await.0, [4]);

    ledger.put(&broker, 1, "a=2").await;
    ledger.end(&broker, 1, true).await;
    for _ in 0..6 {
        ledger.put(&broker, PLAIN, "a=3").await;
    }
    broker.tier().await;
    assert_eq!((site.segment_objects().await, broker.restorable([broker.log()]).await.0), (3, [4]));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tier_shows_how_transactions_ended_that_were_open_when_it_got_their_records() {
    let mut site = Site::backed_up(1, &[]);
    let broker = site.run().await;
    broker.create_on(&[1]).await;
    let (mut ledger, mut random) = (Ledger::default(), fastrand::Rng::with_seed(1));
    for _ in 0..12 {
        for _ in 0..5 {
            ledger.write_any(&broker, &mut random).await.unwrap();
        }
        broker.rounds.round().await.unwrap();
        assert_eq!(
            broker.point_of(broker.log()).await.end_offset,
            broker.partition().high_watermark()
        );
    }
    ledger.conclude(&broker).await;
    broker.rounds.round().await.unwrap();
    broker.evict_all().await;
    site.cut_power(broker, 0).await;
    ledger.assert_exact(&site.run().await, 200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_begins_anew_after_its_disk_is_lost_remembers_the_tiers_transactions() {
    let site = Site::backed_up(3, &[]);
    let broker = site.run().await;
    broker.create_on(&[3]).await;
    let mut ledger = Ledger::default();
    ledger.put(&broker, 1, "aborted=1").await;
    broker.rounds.round().await.unwrap();
    ledger.end(&broker, 1, false).await;
    ledger.put(&broker, PLAIN, "a=1").await;
    ledger.put(&broker, 2, "open=1").await;
    broker.rounds.round().await.unwrap();

    site.fail(&broker, 3).await;
    site.unplug(3);
    site.mend(3);
    broker.cluster.bring_online(3, true).await.unwrap();
    _ = broker.elect(Election::Unclean).await;
    eventually(|| broker.core.partitions.get(broker.log()).is_some()).await;
    assert_eq!(broker.disk_start(), 4);
    assert_eq!(broker.shown().await, super::super::ledger::entries("a=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_topic_is_saved_while_it_is_tiered_and_its_uploads_are_not_disabled() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run_with(&[1]).await;
    let after = async |configs: &[(&str, &str)]| {
        broker.configure(configs).await;
        broker.lifecycle.hotset_pass().await.unwrap();
        broker.rounds.round().await.unwrap();
        assert_eq!(broker.rounds.lag(), Duration::ZERO);
        broker.restorable([broker.log()]).await.0[0]
    };
    broker.rounds.round().await.unwrap();
    broker.write_all(10..11).await;
    assert_eq!(after(&[("remote.log.copy.disable", "true")]).await, 10);
    let off = [("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true")];
    assert_eq!(after(&off).await, 0);
    assert_eq!(
        after(&[("remote.storage.enable", "true"), ("remote.log.copy.disable", "false")]).await,
        11
    );
}
