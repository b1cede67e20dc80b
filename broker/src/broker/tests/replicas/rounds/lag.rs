//! When rounds are taken, what the gauge says meanwhile, and the last round at a stop.

use super::*;
use crate::backup::WriterState;
use crate::record::NO_TIMESTAMP;

const MILLI: Duration = Duration::from_millis(1);

#[tokio::test(flavor = "multi_thread")]
async fn a_tail_is_uploaded_by_the_brokers_clock_whatever_its_timestamps_and_the_policy_say() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run().await;
    let (log, idle) =
        (broker.create_named("t", &[1]).await, broker.create_named("idle", &[1]).await);
    site.install_puppet(&broker, "t", "upload_below = 0");
    for (written, time) in (0_i32..).zip([1, NO_TIMESTAMP, site.clock.now() + 100_000_000]) {
        broker.write(written, time).await.unwrap();
        broker.lifecycle.hotset_pass().await.unwrap();
        site.clock.advance(DUE / 2);
        broker.look().await.unwrap();
        assert_eq!(broker.restorable([log, idle]).await.0, [Offset::from(written), 0]);
        assert!(broker.rounds.lag() >= DUE / 2);

        site.clock.advance(DUE / 2);
        broker.look().await.unwrap();
        assert_eq!(broker.restorable([log, idle]).await.0, [Offset::from(written) + 1, 0]);
        assert_eq!(broker.rounds.lag(), Duration::ZERO);
    }

    let keys = site.keys().await;
    site.clock.advance(10 * DUE);
    broker.look().await.unwrap();
    assert_eq!((site.keys().await, site.segment_objects().await), (keys, 3));
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_a_restart_nor_a_clock_that_is_set_back_puts_a_round_off() {
    let mut site = Site::backed_up(1, &[]);
    // Without checkpoints, so that recovery is not told when the records were written.
    let broker = site.start().await;
    broker.create_on(&[1]).await;
    broker.look().await.unwrap();
    broker.write_all(0..10).await;
    site.clock.advance(DUE / 2);
    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    assert!(broker.rounds.lag() >= DUE / 2);
    site.clock.advance(DUE / 2);
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log()]).await.0, [10]);

    broker.write_all(10..11).await;
    site.stop(broker).await;
    site.clock = ManualClock::at(site.clock.now() - 1_000_000);
    let broker = site.run().await;
    assert!(broker.rounds.lag() > Duration::ZERO);
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log()]).await.0, [11]);
}

#[tokio::test(flavor = "multi_thread")]
async fn rounds_come_by_themselves_even_if_the_clock_stands_still() {
    let site = Site::backed_up(1, &["tier.upload.lag.ms=40"]);
    let broker = site.run_with(&[1]).await;
    broker.rounds.start();
    for end in 11..14 {
        broker.write_all(end - 1..end).await;
        eventually(|| broker.rounds.lag().is_zero()).await;
        assert_eq!(broker.restorable([broker.log()]).await.0, [Offset::from(end)]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_with_a_long_way_to_go_does_not_make_a_small_one_late() {
    let site = Site::backed_up(1, &["tier.upload.lag.ms=40"]);
    let broker = site.run().await;
    let logs = [broker.create_named("large", &[1]).await, broker.create_named("t", &[1]).await];
    let (topic, large) = broker.core.partitions.get(logs[0]).unwrap();
    for _ in 0..2 {
        let batch = Builder::values(&[&vec![0; 600_000]]).build();
        let appended = large.append(batch, &topic.config, site.clock.now()).unwrap();
        large.acknowledge(appended.end_offset, Acks::Committed).await.unwrap();
    }
    let slow = large.tiering.lock().await;
    broker.rounds.start();
    for end in 1..4 {
        broker.write_all(end - 1..end).await;
        persist(async || {
            broker.backup.flush().await.unwrap();
            broker.restorable(logs).await.0 == [0, Offset::from(end)]
        })
        .await;
    }
    drop(slow);
    eventually(|| broker.rounds.lag().is_zero()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_are_saved_at_once_if_that_rolls_nothing() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run_with(&[1]).await;
    broker.commit_offset(3).await;
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log()]).await, ([0], None));
    broker.rounds.round().await.unwrap();

    broker.commit_offset(7).await;
    assert!(broker.rounds.lag() > Duration::ZERO);
    broker.look().await.unwrap();
    assert_eq!(broker.restorable([broker.log()]).await, ([10], Some(7)));

    let keys = site.keys().await;
    site.clock.advance(MINUTE);
    broker.commit_offset(7).await;
    broker.look().await.unwrap();
    assert_eq!((site.keys().await, broker.rounds.lag()), (keys, Duration::ZERO));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_rolls_a_log_once_and_the_gauge_tells_its_length_even_after_a_restart() {
    let mut site = Site::backed_up(1, &[]);
    let broker = site.run().await;
    let log = broker.create_named("t", &[1]).await;
    broker.write_all(0..1).await;
    site.clock.advance(DUE);
    broker.look().await.unwrap();

    site.clock.advance(100 * DUE);
    site.meddler.set(|_, _| Fate::Fail);
    for value in 1..=8 {
        broker.write_all(value..value + 1).await;
        site.clock.advance(DUE);
        assert!(broker.look().await.is_err());
    }
    assert_eq!(broker.segment_count(), 3);
    let is_true = |lag| (8 * DUE..8 * DUE + 5 * MINUTE).contains(&lag);
    assert!(is_true(broker.rounds.lag()), "{:?}", broker.rounds.lag());
    site.cut_power(broker, 0).await;
    let broker = site.run().await;
    assert!(is_true(broker.rounds.lag()), "{:?}", broker.rounds.lag());

    site.meddler.desist();
    broker.backup.flush().await.unwrap();
    assert!(is_true(broker.rounds.lag()), "{:?}", broker.rounds.lag());
    broker.look().await.unwrap();
    assert_eq!((broker.restorable([log]).await.0, broker.rounds.lag()), ([9], Duration::ZERO));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_gauge_counts_what_is_uploaded_until_a_manifest_has_it() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run_with(&[1]).await;
    site.refuse_puts("manifests");
    site.clock.advance(DUE);
    assert!(broker.look().await.is_err());
    assert_eq!(site.segment_objects().await, 3);
    assert!(broker.rounds.lag() >= DUE);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_without_the_store_knows_whether_anything_is_missing() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run_with(&[1]).await;
    broker.commit_offset(3).await;
    site.clock.advance(MILLI);
    assert!(site.stop_with_last_round(broker).await);

    site.clock.advance(100 * DUE);
    site.meddler.set(|_, _| Fate::Fail);
    let broker = site.run().await;
    assert_eq!(broker.rounds.lag(), Duration::ZERO);
    broker.commit_offset(4).await;
    site.clock.advance(DUE);
    assert!((DUE..2 * DUE).contains(&broker.rounds.lag()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_uploads_what_remains_and_records_whether_that_was_all() {
    let site = Site::backed_up(1, &[]);
    let broker = site.run_with(&[1]).await;
    let (store, log) = (broker.core.store.clone(), broker.log());
    let outcome = async || {
        let manifest = Shelf(&store).newest().await.unwrap().unwrap();
        (manifest.writer.state, manifest.saved().points[&log].end_offset)
    };
    assert!(site.stop_with_last_round(broker).await);
    assert_eq!(outcome().await, (WriterState::Stopped, 10));

    let broker = site.run().await;
    broker.write_all(10..11).await;
    site.refuse_puts(".segment");
    assert!(!site.stop_with_last_round(broker).await);
    assert_eq!(outcome().await, (WriterState::StoppedBehind, 10));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_does_not_wait_for_an_upload_that_hangs() {
    let site = Site::backed_up(1, &["tier.stop.timeout.ms=20"]);
    let broker = site.run_with(&[1]).await;
    let partition = broker.partition();
    let _stuck = partition.tiering.lock().await;
    assert!(!site.stop_with_last_round(broker).await);
}
