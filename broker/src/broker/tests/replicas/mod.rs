//! Several volumes, each a directory of the disk in memory, with the cluster's tasks running.

mod aborts;
mod compaction;
mod deletion;
mod failover;
mod ledger;
mod moves;
mod repair;
mod rounds;
mod salvage;
mod starts;
mod transactions;

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::*;
use crate::catalog::{Assignment, Target};
use crate::cluster::{Election, Reassignment, VolumeState};
use crate::disk::{Ailment, Disk};
use crate::log::LogId;
use crate::wire::{ApiError, ErrorCode};

impl Site {
    fn with_volumes(count: usize, settings: &[&str]) -> Self {
        let mut site = Self::new();
        let volumes = format!("volumes={count}");
        site.settings =
            Settings::for_test(site.data_dir.path(), &[&[&*volumes], settings].concat());
        site
    }

    async fn run(&self) -> Running {
        let broker = self.start().await;
        broker.cluster.start();
        broker.topics.resume_deletions();
        let (core, transactions) = (broker.core.clone(), broker.transactions.clone());
        broker.core.tasks.spawn(async move { transactions.run(&core.partitions).await });
        broker
    }

    /// With topic `t`, whose one partition has `replicas` and ten records.
    async fn run_with(&self, replicas: &[i32]) -> Running {
        let broker = self.run().await;
        broker.create_on(replicas).await;
        broker.write_all(0..10).await;
        broker
    }

    async fn stop(&self, broker: Running) {
        broker.core.tasks.stop().await;
        broker.cluster.stop().await.unwrap();
    }

    async fn cut_power(&mut self, broker: Running, seed: u64) {
        self.disk = self.disk.cut_power(seed);
        broker.core.tasks.stop().await;
    }

    async fn refusal(&self) -> String {
        self.try_to_start().await.err().expect("it started").to_string()
    }

    async fn run_at_risk(&mut self) -> Running {
        assert!(self.refusal().await.contains("--accept-data-loss"));
        self.settings.accepts_data_loss = true;
        let broker = self.run().await;
        self.settings.accepts_data_loss = false;
        broker
    }

    fn dir(&self, volume: i32) -> PathBuf {
        self.data_dir.path().join(format!("volume-{volume}"))
    }

    fn afflict(&self, volume: i32, ailment: Ailment) {
        self.disk.afflict(&self.dir(volume), Some(ailment));
    }

    fn mend(&self, volume: i32) {
        self.disk.afflict(&self.dir(volume), None);
    }

    /// Takes a volume's disk out, and returns it.
    fn unplug(&self, volume: i32) -> MemoryDisk {
        let backup = self.disk.backup();
        self.plug(volume, &MemoryDisk::default());
        backup
    }

    fn plug(&self, volume: i32, backup: &MemoryDisk) {
        self.disk.restore(&self.dir(volume), backup, &self.dir(volume));
    }

    /// Makes a volume fail, and waits until the broker has noticed.
    async fn fail(&self, broker: &Running, volume: i32) {
        self.afflict(volume, Ailment::Fails);
        _ = broker.core.catalog.commit(vec![harmless(broker)]).await;
        eventually(|| broker.cluster.ports.endpoints(0).iter().all(|it| it.id != volume)).await;
    }

    /// A volume's segment files by name, without empty ones.
    fn segments(&self, broker: &Running, volume: i32) -> BTreeMap<PathBuf, Vec<u8>> {
        let dir = self.log_dir(broker, volume);
        let names = self.disk.list(&dir).unwrap_or_default();
        let logs = names.into_iter().filter(|name| name.ends_with(".log"));
        let files = logs
            .filter_map(|name| Some((name.clone().into(), self.disk.read(&dir.join(name)).ok()?)));
        files.filter(|(_, bytes)| !bytes.is_empty()).collect()
    }

    fn log_dir(&self, broker: &Running, volume: i32) -> PathBuf {
        self.dir(volume).join("logs").join(broker.log().topic.to_string()).join("t-0")
    }

    /// Waits until all replicas are in sync, and expects their files to be equal.
    async fn assert_level(&self, broker: &Running) {
        eventually(|| {
            broker.assignment().out_of_sync().is_empty() && broker.assignment().leader > 0
        })
        .await;
        let Assignment { replicas, leader, .. } = broker.assignment();
        for volume in replicas {
            assert!(
                self.segments(broker, volume) == self.segments(broker, leader),
                "volume {volume}"
            );
        }
    }
}

fn harmless(broker: &Running) -> crate::catalog::Record {
    crate::catalog::Record::ProducerIds { next: broker.core.catalog.read().next_producer_id }
}

impl Running {
    async fn create_on(&self, replicas: &[i32]) {
        let overrides = [("index.interval.bytes", "0"), ("segment.index.bytes", "24")];
        let overrides = overrides.map(|(name, value)| (name.into(), value.into())).into();
        let assignments = vec![replicas.into()];
        let new = NewTopic { name: "t".into(), overrides, assignments, ..NewTopic::default() };
        self.topics.create(new, false).await.unwrap();
    }

    async fn configure(&self, configs: &[(&str, &str)]) {
        let configs = configs.iter().map(|&(name, value)| (name.into(), value.into()));
        let change =
            |old: &crate::config::Overrides| Ok(old.clone().into_iter().chain(configs).collect());
        self.topics.reconfigure("t", false, change).await.unwrap();
    }

    fn log(&self) -> LogId {
        LogId { topic: self.core.partitions.topic("t").unwrap().entry.id, partition: 0 }
    }

    /// As clients are told.
    fn assignment(&self) -> Assignment {
        self.core.partitions.topic("t").unwrap().entry.partitions[0].clone()
    }

    fn states(&self) -> Vec<VolumeState> {
        self.cluster.volumes().iter().map(|it| it.state).collect()
    }

    /// One record, whose time is `value`, as an idempotent producer's batch number `sequence`.
    async fn write(&self, sequence: i32, value: i64) -> Result<Offset, ApiError> {
        let topic = self.core.partitions.topic("t").unwrap();
        let partition = topic.partitions[0].clone()?;
        let batch = Builder::times(&[value]).producer(7, 0, sequence).build();
        let appended = partition.append(batch, &topic.config, self.core.clock.now())?;
        let acknowledged = partition.acknowledge(appended.end_offset, Acks::Committed);
        tokio::time::timeout(MINUTE, acknowledged).await.unwrap().map(|()| appended.base_offset)
    }

    async fn write_all(&self, values: std::ops::Range<i32>) {
        for value in values {
            assert_eq!(self.write(value, value.into()).await, Ok(value.into()));
        }
    }

    async fn values(&self) -> Vec<i64> {
        self.headers().await.iter().map(|header| header.max_timestamp).collect()
    }

    async fn assert_has(&self, count: i64) {
        assert_eq!(self.values().await, Vec::from_iter(0..count));
    }

    async fn move_to(&self, to: Option<Target>) -> Result<(), ApiError> {
        self.cluster.reassign(vec![Reassignment { log: self.log(), to }]).await.remove(0)
    }

    async fn elect(&self, election: Election) -> Result<(), ErrorCode> {
        self.cluster.elect(vec![self.log()], election).await.remove(0).map_err(|error| error.code)
    }
}
