//! The whole storage path, from append to tier and back, on a disk, store and clock in memory.

mod facts;
mod grace;
#[cfg(feature = "cli")]
mod http;
mod meddling;
mod ownership;
mod reads;
mod replicas;
mod shortage;
mod tiering;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::{ObjectStore, ObjectStoreExt};

use self::meddling::{Meddled, Meddler};
use super::{StartError, Storage, Surroundings};
use crate::backup::{Backup, Rounds};
use crate::clock::{Clock, ManualClock, Random};
use crate::cluster::{Cluster, Survey};
use crate::config::{Settings, TierLocation};
use crate::disk::MemoryDisk;
use crate::group::Groups;
use crate::lifecycle::{Core, Lifecycle, NewTopic, Topics};
use crate::partition::{Acks, Isolation, Partition, Read};
use crate::record::{self, Builder, Limit, Offset};
use crate::tier::{ObjectId, Store};
use crate::txn::Transactions;

const PUPPET: &[u8] = include_bytes!("../../../../tests/policies/puppet/puppet.wasm");

const MINUTE: Duration = Duration::from_secs(60);
/// The topic's segments close after this many batches, when their index is full.
const BATCHES_PER_SEGMENT: Offset = 4;

/// What outlives a broker.
struct Site {
    disk: MemoryDisk,
    bucket: InMemory,
    prefix: String,
    meddler: Meddler,
    /// A real directory to use instead of the bucket.
    tier: Option<TierLocation>,
    clock: Arc<ManualClock>,
    /// Policies are read from the real disk.
    data_dir: tempfile::TempDir,
    settings: Settings,
}

/// Frees the threads that hang on it, for which the runtime would wait.
impl Drop for Site {
    fn drop(&mut self) {
        self.disk.fail_after(0);
    }
}

struct Running {
    core: Arc<Core>,
    cluster: Arc<Cluster>,
    groups: Arc<Groups>,
    transactions: Arc<Transactions>,
    lifecycle: Arc<Lifecycle>,
    backup: Arc<Backup>,
    rounds: Arc<Rounds>,
    topics: Topics,
}

impl Site {
    fn new() -> Self {
        let (disk, clock) = (MemoryDisk::default(), ManualClock::at(1_000_000_000));
        let data_dir = tempfile::tempdir().unwrap();
        let settings = Settings::for_test(data_dir.path(), &[]);
        let (bucket, prefix, meddler) = (InMemory::new(), "prefix".into(), Meddler::default());
        Self { disk, bucket, prefix, meddler, tier: None, clock, data_dir, settings }
    }

    /// Has a custom module govern the topics that match, and do as its `parameters` say.
    fn install_puppet(&self, broker: &Running, topics: &str, parameters: &str) {
        let directory = self.data_dir.path().join("policies");
        let settings = format!("topics = '{topics}'\nparameters = {{ {parameters} }}");
        for (file, contents) in [("puppet.toml", settings.as_bytes()), ("puppet.wasm", PUPPET)] {
            std::fs::write(directory.join(".new"), contents).unwrap();
            std::fs::rename(directory.join(".new"), directory.join(file)).unwrap();
        }
        // A change is followed once two scans have seen it.
        (0..2).for_each(|_| broker.core.policies.refresh());
    }

    /// Has the puppet delete from `t`.
    async fn delete_below(&self, broker: &Running, offset: Offset) {
        self.install_puppet(broker, "t", &format!("delete_below = {offset}"));
        broker.lifecycle.retention_pass().await.unwrap();
    }

    /// Has the puppet upload from `t`, and then evict.
    async fn tier_below(&self, broker: &Running, upload: Offset, evict: Offset) {
        for parameters in [format!("upload_below = {upload}"), format!("evict_below = {evict}")] {
            self.install_puppet(broker, "t", &parameters);
            broker.tier().await;
        }
    }

    async fn start(&self) -> Running {
        self.try_to_start().await.unwrap()
    }

    fn surroundings(&self) -> Surroundings {
        Surroundings {
            disk: Arc::new(self.disk.clone()),
            clock: self.clock.clone(),
            random: Random::from_entropy(),
            store: Some(match &self.tier {
                Some(location) => Store::open(location).unwrap(),
                None => {
                    let bucket = Meddled(self.bucket.clone(), self.meddler.clone());
                    Store::over(
                        bucket,
                        self.prefix.as_str().into(),
                        format!("memory:{}", self.prefix),
                    )
                }
            }),
            open_files_max: 8,
            embedder: Default::default(),
        }
    }

    async fn try_to_start(&self) -> Result<Running, StartError> {
        let settings = Arc::new(self.settings.clone());
        let surroundings = self.surroundings();
        let survey = Survey::take(&settings, &surroundings.disk).await?;
        let Storage { cluster, groups, transactions, .. } =
            Storage::open(settings, survey, surroundings).await?;
        let core = cluster.core.clone();
        let lifecycle = Lifecycle::new(core.clone());
        let backup = Backup::new(core.clone(), lifecycle.clone());
        backup.claim_at_start().await?;
        Ok(Running {
            rounds: Rounds::new(backup.clone(), groups.clone(), transactions.clone()),
            core,
            cluster,
            groups,
            transactions,
            topics: Topics::new(lifecycle.clone()),
            lifecycle,
            backup,
        })
    }

    /// With four closed segments in `t`, and offset 16 in the active one.
    async fn start_filled(&self) -> Running {
        let broker = self.start().await;
        broker.create_topic("durable").await;
        broker.produce(4 * BATCHES_PER_SEGMENT + 1).await;
        broker
    }

    /// Starts again on what is left of the disk.
    async fn restart(&mut self, running: Running, disk: MemoryDisk) -> Running {
        self.disk = disk;
        running.core.tasks.stop().await;
        self.start().await
    }

    async fn segment_objects(&self) -> usize {
        self.keys().await.iter().filter(|key| key.ends_with(".segment")).count()
    }

    async fn keys(&self) -> Vec<String> {
        self.bucket.list(None).map_ok(|it| it.location.into()).try_collect().await.unwrap()
    }

    async fn lose(&self, object: ObjectId) {
        let key = self.keys().await.into_iter().find(|key| key.ends_with(&object.to_string()));
        self.bucket.delete(&key.unwrap().into()).await.unwrap();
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
        self.core.partitions.topic("t").unwrap().partitions[0].clone().unwrap()
    }

    /// The first offset that is in a file, whether or not it is deleted.
    fn disk_start(&self) -> Offset {
        self.partition().leader().log.start_offset()
    }

    fn segment_bytes(&self) -> u64 {
        Builder::times(&[0]).build().header.size as u64 * BATCHES_PER_SEGMENT as u64
    }

    /// Undeletes `t`, and checks that a consumer then gets every offset from the start returned.
    async fn undelete(&self) -> Offset {
        self.lifecycle.undelete("t").await.unwrap();
        let (start, end) = (self.partition().log_start(), self.partition().high_watermark());
        assert_eq!(self.consume().await, Vec::from_iter(start..end));
        start
    }

    fn facts(&self) -> ottla_policy_sdk::Partition {
        self.core.log_facts(|_| true).0.partitions.remove(0)
    }

    async fn produce(&self, count: Offset) {
        self.produce_to("t", count).await;
    }

    /// Stops at the first batch that is not acknowledged. Each has the time of the clock.
    async fn produce_to(&self, topic: &str, count: Offset) {
        let topic = self.core.partitions.topic(topic).unwrap();
        let partition = topic.partitions[0].as_ref().unwrap();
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
            _ = self.backup.flush().await;
        }
    }

    async fn consume(&self) -> Vec<Offset> {
        self.headers().await.iter().map(|header| header.base_offset).collect()
    }

    /// Of all the batches that a consumer gets.
    async fn headers(&self) -> Vec<record::Header> {
        let (partition, mut headers) = (self.partition(), Vec::new());
        let limit =
            Limit { end_offset: partition.high_watermark(), bytes: 1 << 20, at_least_one: true };
        let mut from = partition.log_start();
        while from < limit.end_offset {
            let download = self.core.partitions.tier.progress.notified();
            let now = self.core.clock.now();
            let read =
                self.core.partitions.read(&partition, from, limit, Isolation::ReadUncommitted, now);
            let bytes = match read.unwrap() {
                Read::Disk { range, .. } => range.read().unwrap(),
                Read::Tier(excerpt) => excerpt.batches.to_vec(),
                Read::Downloading => {
                    download.await;
                    continue;
                }
            };
            for (header, records) in record::batches(&bytes).map(Result::unwrap) {
                header.check_crc(records).unwrap();
                headers.push(header);
                from = header.end_offset();
            }
        }
        headers
    }
}

/// For what a background task does by the real clock.
async fn eventually(holds: impl Fn() -> bool) {
    persist(async || holds()).await;
}

/// Repeats `step` until it says that it is done.
async fn persist(mut step: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !step().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(MINUTE, waiting).await.unwrap();
}
