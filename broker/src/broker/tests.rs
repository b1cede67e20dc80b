//! The whole storage path, from append to tier and back, on a disk, store and clock in memory.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};
use prometheus_client::registry::Registry;

use super::{Storage, Surroundings, data_dir};
use crate::clock::{Clock, ManualClock, Random};
use crate::config::Settings;
use crate::disk::{self, MemoryDisk};
use crate::lifecycle::{Core, Lifecycle, NewTopic, Topics};
use crate::partition::{Acks, Partition, Read};
use crate::record::{self, Builder, Limit, Offset};
use crate::tier::Store;

const MINUTE: Duration = Duration::from_secs(60);
/// The topic's segments close after this many batches, when their index is full.
const BATCHES_PER_SEGMENT: Offset = 4;

/// What outlives a broker.
struct Site {
    disk: MemoryDisk,
    bucket: InMemory,
    clock: Arc<ManualClock>,
    /// Policies are read from the real disk.
    data_dir: tempfile::TempDir,
}

struct Running {
    core: Arc<Core>,
    lifecycle: Arc<Lifecycle>,
    topics: Topics,
}

impl Site {
    fn new() -> Self {
        let (disk, clock) = (MemoryDisk::default(), ManualClock::at(1_000_000_000));
        Self { disk, bucket: InMemory::new(), clock, data_dir: tempfile::tempdir().unwrap() }
    }

    async fn start(&self) -> Running {
        let settings = Arc::new(Settings::for_test(self.data_dir.path(), &[]));
        let surroundings = Surroundings {
            disk: Arc::new(self.disk.clone()),
            clock: self.clock.clone(),
            random: Random::from_entropy(),
            store: Some(Store::over(self.bucket.clone(), "cluster".into(), "memory".into())),
            open_files_max: 8,
        };
        data_dir::lock(&self.disk, &settings).unwrap();
        let opening = disk::run(|| Storage::open(settings, surroundings, &mut Registry::default()));
        let core = opening.await.unwrap().core;
        let lifecycle = Lifecycle::new(core.clone());
        lifecycle.check_store_at_start().await.unwrap();
        Running { core, topics: Topics::new(lifecycle.clone()), lifecycle }
    }

    /// Starts again on what is left of the disk.
    async fn restart(&mut self, running: Running, disk: MemoryDisk) -> Running {
        self.disk = disk;
        running.core.tasks.stop().await;
        self.start().await
    }

    async fn segment_objects(&self) -> usize {
        let objects = self.bucket.list(Some(&"cluster/topics".into()));
        objects.try_collect::<Vec<_>>().await.unwrap().len()
    }
}

impl Running {
    async fn create_topic(&self, durability: &str) {
        let overrides = [
            ("durability", durability),
            ("remote.storage.enable", "true"),
            ("index.interval.bytes", "0"),
            ("segment.index.bytes", "24"),
            ("local.retention.ms", "60000"),
            ("retention.ms", "600000"),
        ];
        let overrides = overrides.map(|(name, value)| (name.into(), value.into())).into();
        let new = NewTopic { name: "t".into(), overrides, ..NewTopic::default() };
        self.topics.create(new, false).await.unwrap();
    }

    fn partition(&self) -> Arc<Partition> {
        self.core.partitions.topic("t").unwrap().partition(0, 1).unwrap().clone()
    }

    /// Stops at the first batch that is not acknowledged. Each has the time of the clock.
    async fn produce(&self, count: Offset) {
        let (topic, partition) = (self.core.partitions.topic("t").unwrap(), self.partition());
        for _ in 0..count {
            let now = self.core.clock.now();
            let Ok(appended) = partition.append(Builder::times(&[now]).build(), &topic.config, now)
            else {
                return;
            };
            _ = partition.acknowledge(appended.end_offset, Acks::Committed).await;
        }
    }

    /// Runs hotset passes until what they ask for is done: a roll, uploads, then evictions.
    async fn tier(&self) {
        for _ in 0..3 {
            _ = self.lifecycle.hotset_pass().await;
            _ = self.partition().leader().volume.checkpoint().await;
            self.core.tasks.idle().await;
        }
    }

    /// The offsets of all the batches that a consumer gets.
    async fn consume(&self) -> Vec<Offset> {
        let (partition, mut offsets) = (self.partition(), Vec::new());
        let limit =
            Limit { end_offset: partition.high_watermark(), bytes: 1 << 20, at_least_one: true };
        let mut from = partition.log_start();
        while from < limit.end_offset {
            let download = self.core.partitions.tier.progress.notified();
            let bytes = match self.core.partitions.read(&partition, from, limit, 1).unwrap() {
                Read::Disk { range, .. } => range.read().unwrap(),
                Read::Tier(bytes) => bytes.to_vec(),
                Read::Downloading => {
                    download.await;
                    continue;
                }
            };
            for (header, records) in record::batches(&bytes).map(Result::unwrap) {
                header.check_crc(records).unwrap();
                offsets.push(header.base_offset);
                from = header.end_offset();
            }
        }
        offsets
    }
}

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
            site.disk.fail_after(random.u64(..110));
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
            assert_eq!(broker.partition().leader_epoch, life + 1);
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
    site.bucket.delete(&format!("cluster/{second}").into()).await.unwrap();

    site.clock.advance(2 * MINUTE);
    broker.tier().await;
    broker.tier().await;
    // One for each of the four segments, and one replacement.
    assert_eq!((broker.core.metrics.uploads.get(), broker.partition().local_start()), (5, 13));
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
