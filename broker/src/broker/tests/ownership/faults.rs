//! The store fails, or the power does, at each step of claiming, listing and deleting.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::*;

impl Site {
    /// Gives requests `fate` from the one numbered `first` on, and counts them. Whatever happens,
    /// no object may be deleted that the newest manifest lists.
    fn fail_from(&self, first: u64, fate: Fate) -> Arc<AtomicU64> {
        let (requests, bucket) = (Arc::new(AtomicU64::new(0)), self.bucket.clone());
        let counted = requests.clone();
        self.meddler.set(move |verb, key| {
            if verb == Verb::Delete {
                let newest = newest_in(&bucket, "prefix").unwrap();
                assert!(newest.objects().all(|it| !key.ends_with(&it.to_string())), "{key}");
            }
            if counted.fetch_add(1, Relaxed) < first { Fate::Pass } else { fate }
        });
        requests
    }

    /// Starts, uploads, evicts and deletes, as far as faults allow. Returns whether it got through.
    async fn live_once(&self) -> bool {
        let Ok(broker) = self.try_to_start().await else { return false };
        broker.tier().await;
        let evicted = broker.disk_start();
        let manifest = self.manifest().await;
        assert!(evicted <= manifest.topics[0].logs[0].extent.floor());
        _ = broker.lifecycle.retention_pass().await;
        _ = broker.lifecycle.sweep().await;
        let is_through = evicted == 8 && self.segment_objects().await == 1;
        broker.core.tasks.stop().await;
        is_through && broker.core.catalog.failure().is_none()
    }

    /// Checks that the next start owns the prefix, has every record, and leaves no stray.
    async fn check_recovery(&mut self, seed: u64) {
        self.fail_from(u64::MAX, Fate::Pass);
        self.disk = self.disk.cut_power(seed);
        let broker = self.start().await;
        broker.tier().await;
        broker.lifecycle.retention_pass().await.unwrap();
        broker.lifecycle.sweep().await.unwrap();
        assert!(broker.consume().await.into_iter().eq(4..9), "step {seed}");
        assert_eq!(self.segment_objects().await, 1, "step {seed}");
        assert_eq!(self.manifest().await.topics[0].logs[0].extent.remote, broker.remote());
    }

    /// Leaves a segment that is due for deletion, one for eviction, and an active one.
    async fn prepare(&self) -> (MemoryDisk, InMemory) {
        let broker = self.start().await;
        broker.create_topic("durable").await;
        for (batches, minutes) in [(BATCHES_PER_SEGMENT, 9), (BATCHES_PER_SEGMENT, 2), (1, 0)] {
            broker.produce(batches).await;
            self.clock.advance(minutes * MINUTE);
        }
        broker.backup.flush().await.unwrap();
        broker.cluster.stop().await.unwrap();
        (self.disk.restart(), self.bucket.fork())
    }
}

#[tokio::test]
async fn the_store_may_fail_from_any_request_on_with_or_without_effect() {
    let mut site = Site::owning();
    let (disk, bucket) = site.prepare().await;
    for fate in [Fate::Fail, Fate::FailAfter] {
        for first in 0.. {
            (site.disk, site.bucket) = (disk.backup(), bucket.fork());
            let requests = site.fail_from(first, fate);
            let is_through = site.live_once().await;
            site.check_recovery(first).await;
            if requests.load(Relaxed) <= first {
                assert!(is_through && first > 12);
                break;
            }
        }
    }
}

#[tokio::test]
async fn the_power_may_fail_at_any_step() {
    let mut site = Site::owning();
    let (disk, bucket) = site.prepare().await;
    for step in 0.. {
        (site.disk, site.bucket) = (disk.backup(), bucket.fork());
        site.fail_from(u64::MAX, Fate::Pass);
        site.disk.fail_after(step);
        let is_through = site.live_once().await;
        site.check_recovery(step).await;
        if is_through {
            return assert!(step > 20);
        }
    }
}

#[tokio::test]
async fn the_very_first_claim_may_fail_at_any_request() {
    let mut site = Site::owning();
    for first in 0.. {
        (site.disk, site.bucket) = Default::default();
        let requests = site.fail_from(first, Fate::FailAfter);
        let broker = site.start().await;
        site.meddler.desist();
        // In the same run, or in the next.
        let broker = match first % 2 {
            0 => broker,
            _ => site.restart(broker, site.disk.cut_power(first)).await,
        };
        broker.write_manifest().await.unwrap();
        if requests.load(Relaxed) <= first {
            return assert!(first > 5);
        }
    }
}

#[tokio::test]
async fn a_manifest_that_arrives_after_a_restart_is_known_for_the_brokers_own() {
    let mut site = Site::owning();
    let broker = site.start_evicted().await;
    site.meddler.set(|verb, _| if verb == Verb::Create { Fate::FailAfter } else { Fate::Pass });
    assert!(broker.write_manifest().await.is_err());
    let late = site.manifest().await;
    let key = format!("prefix/{}", Shelf::key(late.edition.number));
    site.bucket.delete(&key.as_str().into()).await.unwrap();

    site.fail_manifests();
    let broker = site.restart(broker, site.disk.restart()).await;
    site.put(&key, late.encode().unwrap()).await;
    site.meddler.desist();
    broker.backup.flush().await.unwrap();
    let newest = site.manifest().await;
    assert_eq!((newest.edition.follows, newest.writer.epoch), (Some(late.edition.claim), 2));
}

#[tokio::test]
async fn a_connection_that_breaks_once_fails_no_manifest() {
    let site = Site::owning();
    let broker = site.start().await;
    for fate in [Fate::Fail, Fate::FailAfter] {
        let mut once = Some(fate);
        site.meddler
            .set(move |verb, _| once.take_if(|_| verb == Verb::Create).unwrap_or(Fate::Pass));
        broker.write_manifest().await.unwrap();
    }
    assert_eq!(site.manifest().await.edition.number, 3);
}

#[tokio::test]
async fn a_manifest_that_reads_back_damaged_fences_nobody() {
    let site = Site::owning();
    let broker = site.start().await;
    site.meddler.set(|verb, _| if verb == Verb::Create { Fate::FailAfter } else { Fate::Pass });
    assert!(broker.write_manifest().await.is_err());
    site.meddler.desist();
    let (key, good) =
        (format!("prefix/{}", Shelf::key(2)), site.manifest().await.encode().unwrap());
    site.put(&key, good.slice(..good.len() - 1)).await;
    assert!(matches!(broker.backup.flush().await, Err(BackupError::Unreadable { .. })));
    site.put(&key, good).await;
    broker.write_manifest().await.unwrap();
}

#[tokio::test]
async fn a_full_store_gives_up_old_manifests_and_does_not_stop_a_start() {
    let mut site = Site::owning();
    let broker = site.start_evicted().await;
    site.meddler.set(|verb, key| match verb {
        Verb::Create if key.ends_with(".manifest") => Fate::Refuse(400),
        _ => Fate::Pass,
    });
    assert!(Shelf(&broker.core.store).numbers().await.unwrap().len() > 1);
    let broker = site.restart(broker, site.disk.restart()).await;
    assert_eq!(Shelf(&broker.core.store).numbers().await.unwrap().len(), 1);
    assert!(broker.consume().await.into_iter().eq(0..18));
}

/// `cargo test manifests_at_scale -- --ignored --nocapture`
#[tokio::test]
#[ignore = "a measurement"]
async fn manifests_at_scale() {
    let site = Site::owning();
    let (broker, random) = (site.start_evicted().await, Random::seeded(1));
    let mut last = broker.remote()[3];
    let records = (0..100_000).map(|_| {
        let noise = |limit: u64| random.u64() % limit;
        let time = last.last_write + 60_000 + noise(60_000) as i64;
        let (size, object_size) = ((1 << 27) - noise(1 << 20), (1 << 25) + noise(1 << 22));
        last = RemoteSegment {
            object: ObjectId { base_offset: last.end_offset, attempt: random.u64(), ..last.object },
            end_offset: last.end_offset + 100_000 + noise(50_000) as i64,
            max_timestamp: time - noise(50) as i64,
            first_write: last.last_write + noise(50) as i64,
            last_write: time,
            footer_position: object_size - 15_000 - noise(2000),
            size,
            object_size,
        };
        Record::Uploaded(last)
    });
    broker.core.catalog.commit(records.collect()).await.unwrap();
    broker.backup.flush().await.unwrap();
    let manifest = site.manifest().await;
    let (segments, bytes) = (manifest.objects().count(), manifest.encode().unwrap().len());
    println!("{segments} segments take {bytes} bytes");
    assert!(bytes < 64 * segments);
}
