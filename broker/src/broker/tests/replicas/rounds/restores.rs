//! What comes back on a new machine, and what becomes of a restore that is disturbed.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::super::ledger::{Ledger, PLAIN, entries};
use super::*;
use crate::policy::State;
use crate::restore::{self, Options, Report, RestoreError, Role};

impl Site {
    async fn try_restore(&self, role: Role) -> Result<Report, RestoreError> {
        let options = Options { role: Some(role), names_volumes: false };
        restore::run(&Arc::new(self.settings.clone()), self.surroundings(), options).await
    }

    async fn lose_machine(&mut self, broker: Running) {
        self.cut_power(broker, 0).await;
        self.disk = MemoryDisk::default();
        std::fs::remove_dir_all(self.data_dir.path().join("policies")).unwrap();
    }

    async fn come_back(&mut self, broker: Running) -> (Running, Report) {
        self.lose_machine(broker).await;
        let report = self.try_restore(Role::TakeOver).await.unwrap();
        (self.run().await, report)
    }

    /// Runs `t` compacted on two volumes, with a copy of `a=1 b=1` and of an open transaction.
    async fn run_copied(&self) -> (Running, Ledger) {
        let (broker, mut ledger) = self.run_compacted(&[1, 2]).await;
        ledger.put(&broker, PLAIN, "a=1 b=1").await;
        ledger.put(&broker, 1, "a=open").await;
        broker.rounds.round().await.unwrap();
        (broker, ledger)
    }

    /// Takes an object out of the bucket, until just before the first such request.
    async fn hide_until(&self, key: String, verb: Verb, part: &'static str) {
        let (bucket, key) = (self.bucket.clone(), key.into());
        let mut bytes = Some(bucket.get(&key).await.unwrap().bytes().await.unwrap());
        bucket.delete(&key).await.unwrap();
        self.meddler.set(move |asked, of| {
            if let Some(bytes) = bytes.take_if(|_| asked == verb && of.contains(part)) {
                bucket.put(&key, bytes.into()).now_or_never().unwrap().unwrap();
            }
            Fate::Pass
        });
    }

    async fn newest_key(&self) -> String {
        self.keys().await.into_iter().filter(|it| it.ends_with(".manifest")).max().unwrap()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_open_at_the_cut_stays_aborted_though_it_was_committed_and_uploaded_later() {
    for (seed, is_compacted) in [(1, false), (2, true)] {
        let (mut site, mut random) = (Site::backed_up(2, &[]), fastrand::Rng::with_seed(seed));
        let (mut broker, mut ledger) = site.run_compacted(&[2, 1]).await;
        if !is_compacted {
            broker.configure(&[("cleanup.policy", "delete")]).await;
        }
        for _ in 0..40 {
            ledger.write_any(&broker, &mut random).await.unwrap();
        }
        ledger.conclude(&broker).await;
        broker.lifecycle.compaction_pass().await;
        for (producer, text) in [(8, "x=1"), (PLAIN, "y=1"), (9, "x=2"), (7, "z=1")] {
            ledger.put(&broker, producer, text).await;
        }
        ledger.end(&broker, 7, false).await;
        let end = broker.partition().high_watermark();
        broker.rounds.round().await.unwrap();
        for producer in [8, 9] {
            Ledger::default().end(&broker, producer, true).await;
        }
        broker.close_segment().await;
        if !is_compacted {
            broker.lifecycle.upload_through(&broker.partition(), end + 2).await.unwrap();
        }
        broker.backup.flush().await.unwrap();

        // The second time, the markers have been backed up too.
        for (end, aborted) in [(end, vec![end - 5, end - 3]), (end + 2, vec![])] {
            let report;
            (broker, report) = site.come_back(broker).await;
            let partition = &report.topics[0].partitions[0];
            assert_eq!((partition.end_offset, &partition.aborted), (end, &aborted));
            assert_eq!(broker.assignment().in_sync, [2, 1]);
            site.assert_level(&broker).await;
            assert_eq!(broker.partition().leader().log.compacted_end() > 0, is_compacted);
            match is_compacted {
                true => ledger.assert_table(&broker).await,
                false => ledger.assert_exact(&broker, 300).await,
            }
            broker.rounds.round().await.unwrap();
            broker.lifecycle.sweep().await.unwrap();
            assert_eq!(site.segment_objects().await, broker.newest().await.objects().count());
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn history_that_outlasts_an_opting_out_shows_nothing_aborted_or_open() {
    let mut site = Site::backed_up(1, &[]);
    let (broker, mut ledger) = (site.start().await, Ledger::default());
    broker.create_on(&[1]).await;
    ledger.put(&broker, 1, "aborted=1").await;
    broker.rounds.round().await.unwrap();
    ledger.end(&broker, 1, false).await;
    ledger.put(&broker, 2, "open=1").await;
    ledger.put(&broker, PLAIN, "a=1").await;
    broker.rounds.round().await.unwrap();
    let off = [("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true")];
    broker.configure(&off).await;
    broker.backup.flush().await.unwrap();

    site.lose_machine(broker).await;
    site.try_restore(Role::TakeOver).await.unwrap();
    assert_eq!(site.start().await.shown().await, entries("a=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn ids_and_epochs_go_beyond_the_lost_brokers_and_offsets_go_back() {
    let mut site = Site::backed_up(2, &[]);
    let mut broker = site.run_with(&[1, 2]).await;
    broker.commit_offset(15).await;
    broker.rounds.round().await.unwrap();
    site.clock.advance(30 * 24 * 60 * MINUTE);
    for clamps in [1, 0] {
        // None of this reaches a manifest.
        site.refuse_puts("");
        broker.cluster.take_offline(1, false).await.unwrap();
        broker.write_all(10..20).await;
        let (epoch, producer) =
            (broker.partition().leader_epoch(), broker.transactions.new_producer().await.unwrap());
        site.lose_machine(broker).await;
        site.meddler.desist();
        assert_eq!(site.try_restore(Role::TakeOver).await.unwrap().clamped.len(), clamps);

        broker = site.run().await;
        assert!(broker.transactions.new_producer().await.unwrap().id > producer.id + 1000);
        assert_eq!(broker.write(9, 9).await, Ok(9), "a retry is still known for one");
        assert_eq!(broker.partition().end_of_epoch(epoch).unwrap().1, 10);
        let offset = broker.groups.offsets(GROUP).get(broker.log().topic, 0).unwrap().clone();
        let written_in = broker.partition().epoch_at(9);
        assert_eq!((offset.offset, offset.leader_epoch), (10, written_in));
        assert_eq!(offset.committed_at_ms, site.clock.now());
        broker.assert_has(10).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retention_policy_goes_on_without_its_file_and_what_it_deleted_stays_in_grace() {
    let mut site = Site::backed_up(1, &[]);
    let broker = site.start_filled().await;
    broker.rounds.round().await.unwrap();
    site.clock.advance(MINUTE);
    site.delete_below(&broker, 8).await;
    broker.rounds.round().await.unwrap();

    let (broker, report) = site.come_back(broker).await;
    assert_eq!(report.topics[0].partitions[0].as_of, Some(site.clock.now()), "it was idle");
    assert_eq!((&*report.policies, broker.partition().log_start()), (&["puppet".into()][..], 8));
    (0..2).for_each(|_| broker.core.policies.refresh());
    let listed = broker.core.policies.list(&[]);
    assert!(listed.iter().any(|it| it.name == "puppet" && it.state == State::Running));
    assert_eq!(broker.undelete().await, 0);
    // The default policy would delete all of it by now.
    site.clock.advance(11 * MINUTE);
    broker.lifecycle.retention_pass().await.unwrap();
    assert_eq!(broker.partition().log_start(), 8);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_whose_start_has_passed_its_point_keeps_what_is_in_grace_or_else_its_start() {
    for is_in_grace in [true, false] {
        let mut site = Site::backed_up(1, &[]);
        let broker = site.start_filled().await;
        broker.rounds.round().await.unwrap();
        broker.produce(9).await;
        if is_in_grace {
            site.delete_below(&broker, 21).await;
        } else {
            let deletion = crate::catalog::Record::LogStart { log: broker.log(), offset: 21 };
            broker.core.catalog.commit(vec![deletion]).await.unwrap();
        }
        broker.backup.flush().await.unwrap();

        let (broker, _) = site.come_back(broker).await;
        let end = if is_in_grace { 17 } else { 21 };
        broker.produce(1).await;
        assert_eq!(broker.consume().await, [end]);
        assert!(!is_in_grace || broker.undelete().await == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_power_cut_at_any_step_leaves_the_old_drill_or_nothing_or_the_whole() {
    let mut site = Site::backed_up(2, &[]);
    let (broker, ledger) = site.run_copied().await;
    site.lose_machine(broker).await;
    site.try_restore(Role::Drill).await.unwrap();
    let drill = site.run().await;
    site.stop(drill).await;
    let (drill, mut refusals) = (site.disk.backup(), 0);
    for changes in 0.. {
        site.disk = if changes % 2 == 0 { drill.backup() } else { MemoryDisk::default() };
        site.disk.fail_after(changes);
        let is_done = site.try_restore(Role::Drill).await.is_ok();
        let left = site.disk.cut_power(changes);
        site.disk = left.backup();
        match site.try_to_start().await {
            Ok(broker) => ledger.assert_table(&broker).await,
            Err(error) => {
                assert!(!is_done && error.to_string().contains("`ottla restore`"), "{error}");
                refusals += usize::from(error.to_string().contains("did not finish"));
            }
        }
        site.disk = left;
        site.try_restore(Role::Drill).await.unwrap();
        if changes % 16 == 0 {
            ledger.assert_table(&site.start().await).await;
        }
        if is_done && changes % 2 == 0 {
            break;
        }
    }
    assert!(refusals > 100);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_take_over_that_loses_a_race_or_its_answer_goes_by_the_newest_manifest() {
    let mut site = Site::backed_up(1, &[]);
    let live = site.run_with(&[1]).await;
    live.rounds.round().await.unwrap();
    live.write_all(10..12).await;
    live.rounds.round().await.unwrap();
    site.disk = MemoryDisk::default();
    site.hide_until(site.newest_key().await, Verb::Create, "manifest").await;
    let report = site.try_restore(Role::TakeOver).await.unwrap();
    assert_eq!(report.topics[0].partitions[0].end_offset, 12);
    live.write_all(12..13).await;
    assert!(live.rounds.round().await.is_err() && live.core.gate.check().is_err());

    site.disk = MemoryDisk::default();
    site.meddler.set(|verb, key| match verb {
        Verb::Create if key.contains("manifest") => Fate::FailAfter,
        _ => Fate::Pass,
    });
    assert!(matches!(site.try_restore(Role::TakeOver).await, Err(RestoreError::InDoubt { .. })));
    site.meddler.desist();
    assert!(site.refusal().await.contains("did not finish"));
    site.try_restore(Role::TakeOver).await.unwrap();
    let again = site.try_restore(Role::TakeOver).await.unwrap_err();
    assert!(again.to_string().contains("holds a broker's data"), "{again}");
    site.run().await.assert_has(12).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drill_follows_copies_that_are_replaced_and_a_lost_one_is_given_up_only_on_request() {
    let mut site = Site::backed_up(2, &[]);
    let (live, mut ledger) = site.run_copied().await;
    let first = live.point_of(live.log()).await.copies[0].segment.object;
    ledger.end(&live, 1, true).await;
    live.compact().await;
    live.rounds.round().await.unwrap();
    assert!(live.newest().await.objects().all(|it| it != first));
    site.lose(first).await;
    site.disk = MemoryDisk::default();
    site.hide_until(site.newest_key().await, Verb::Read, ".segment").await;
    site.try_restore(Role::Drill).await.unwrap();
    assert_eq!(site.start().await.shown().await, entries("b=1 a=open"));

    let last = live.point_of(live.log()).await.copies.pop().unwrap().segment.object;
    site.lose(last).await;
    site.lose_machine(live).await;
    let refusal = site.try_restore(Role::TakeOver).await.unwrap_err().to_string();
    assert!(refusal.contains("t-0") && refusal.contains(&last.to_string()), "{refusal}");
    site.settings.tier.accept_missing_objects = true;
    let report = site.try_restore(Role::TakeOver).await.unwrap();
    assert_eq!(report.topics[0].partitions[0].lost_object, Some(last.to_string()));
    let broker = site.run().await;
    ledger.put(&broker, PLAIN, "c=1").await;
    assert_eq!((broker.partition().log_start(), broker.shown().await), (4, entries("c=1")));
    broker.rounds.round().await.unwrap();
    assert_eq!(site.come_back(broker).await.0.shown().await, entries("c=1"));
}

#[tokio::test(flavor = "multi_thread")]
async fn more_tiered_partitions_take_no_more_syncs_or_requests() {
    let mut costs = Vec::new();
    for count in [1, 20] {
        let mut site = Site::backed_up(1, &[]);
        let broker = site.run().await;
        for name in (0..count).map(|number| format!("t{number}")) {
            broker.create_named(&name, &[1]).await;
            broker.produce_to(&name, 1).await;
        }
        broker.rounds.round().await.unwrap();
        site.lose_machine(broker).await;
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        site.meddler.set(move |_, _| {
            counter.fetch_add(1, SeqCst);
            Fate::Pass
        });
        let report = site.try_restore(Role::TakeOver).await.unwrap();
        assert!(report.topics.iter().map(|it| it.partitions[0].end_offset).eq(vec![1; count]));
        site.start().await;
        costs.push((site.disk.file_syncs(), requests.load(SeqCst)));
    }
    // A start looks for up to four objects.
    assert_eq!(costs[1], (costs[0].0, costs[0].1 + 3));
}
