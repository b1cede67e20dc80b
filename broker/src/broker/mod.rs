//! Puts the parts together: starts a broker from its settings, and stops it cleanly.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod read_only;
#[cfg(test)]
mod simulation;
mod storage;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

pub(crate) use storage::{Storage, Surroundings};

use crate::api::{Listeners, Node};
use crate::backup::{Backup, BackupError, FollowError, Rounds};
use crate::cluster::{self, Fault, ListenError, Refusal, Survey, VolumeError};
use crate::config::{ConfigError, Settings};
use crate::disk::{self, StorageError};
use crate::lifecycle::{Lifecycle, Topics};
use crate::tier::TierError;
use crate::{http, policy};

/// A change takes two scans and a compilation to go live.
const POLICY_SCAN_INTERVAL: Duration = Duration::from_millis(200);

const DRILL: &str = "this broker is a restore drill, and only serves reads; to put it in the place \
                     of a lost broker, run `ottla restore` again with --take-over";

pub(crate) struct Broker {
    node: Arc<Node>,
    /// A read-only broker has none.
    backup: Option<(Arc<Backup>, Arc<Rounds>)>,
    listeners: Listeners,
    http_address: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "log.cleanup.policy would compact topic {topic}, which is tiered; start without compact in \
         it, and give that topic cleanup.policy=delete first"
    )]
    CompactsTier { topic: String },
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Survey(Refusal),
    #[error(transparent)]
    Volume(VolumeError),
    #[error("{0}{remedy}", remedy = storage_remedy(.0))]
    Storage(#[from] StorageError),
    #[error("cannot use the tier: {0}; mend it, or choose another place with --tier")]
    Tier(#[from] TierError),
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Follow(#[from] FollowError),
    #[error(transparent)]
    Policies(#[from] policy::OpenError),
}

impl From<Refusal> for StartError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Fault(Fault::Storage(error)) => error.into(),
            other => Self::Survey(other),
        }
    }
}

impl From<VolumeError> for StartError {
    fn from(error: VolumeError) -> Self {
        match error {
            VolumeError::Storage(error) | VolumeError::Fault(Fault::Storage(error)) => error.into(),
            other => Self::Volume(other),
        }
    }
}

fn storage_remedy(error: &StorageError) -> &'static str {
    match error {
        StorageError::Io { .. } => {
            "; check its permissions and free space, or choose another --data-dir"
        }
        StorageError::Damaged { .. } => {
            "; it was left as it is: restore the whole data directory from a copy"
        }
        StorageError::UnknownFormat { .. } => "",
        StorageError::NoMajority { .. } => "; to start without them, add --accept-data-loss",
    }
}

impl Broker {
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        Self::start_in(settings, Surroundings::real).await
    }

    /// `surroundings` is told how many segments may be open.
    async fn start_in(
        mut settings: Settings,
        surroundings: impl FnOnce(usize) -> Surroundings,
    ) -> Result<Self, StartError> {
        // Half of the descriptors are for clients, a quarter for segments and an eighth for unsent
        // responses. The rest are for the store, the HTTP port and the volumes' own files.
        let descriptors =
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize;
        let connections_max = settings.max_connections.min(descriptors / 2);
        let mut surroundings = surroundings(descriptors / 4);
        let followed = match settings.read_only {
            true => Some(read_only::prepare(&mut settings, &mut surroundings).await?),
            false => None,
        };

        // The lock comes first: a second broker on one directory usually has the same ports too.
        let settings = Arc::new(settings);
        let survey = Survey::take(&settings, &surroundings.disk).await?;
        let survey = survey.or_of_cluster(followed.as_ref().map(|it| it.writer.cluster_id.clone()));
        let (http_listener, http_address) = cluster::listen(&settings.http, "--http").await?;
        let Storage { cluster, groups, transactions, mut registry } =
            Storage::open(settings, survey, surroundings).await?;
        let lifecycle = Lifecycle::new(cluster.core.clone());
        let topics = Topics::new(lifecycle.clone());
        let backup = if let Some(manifest) = followed {
            read_only::follow(&cluster.core, manifest, &topics, &mut registry).await;
            None
        } else {
            let backup = Backup::new(cluster.core.clone(), lifecycle.clone());
            backup.claim_at_start().await?;
            cluster.start();
            if backup.is_drill() {
                tracing::warn!("{DRILL}");
                cluster.core.gate.close(DRILL);
            } else {
                lifecycle.start();
            }
            backup.start();
            let rounds = Rounds::new(backup.clone(), groups.clone(), transactions.clone());
            rounds.register(&mut registry);
            rounds.start();
            Some((backup, rounds))
        };

        let node =
            Arc::new(Node::new(cluster.clone(), topics, groups, transactions, descriptors / 8));
        start_upkeep(&node);
        node.tasks.spawn(http::serve(http_listener, registry, cluster, lifecycle));
        let listeners = Listeners::start(node.clone(), connections_max);
        Ok(Self { node, backup, listeners, http_address })
    }

    /// Of the volumes that are online, by id.
    pub fn kafka_addresses(&self) -> Vec<SocketAddr> {
        self.node.cluster.ports.addresses()
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Uploads what remains, and syncs everything, so that the next start has nothing to recover.
    pub async fn stop(self) -> Result<(), StorageError> {
        self.listeners.stop().await;
        if let Some((backup, rounds)) = &self.backup {
            let is_all_uploaded = rounds.finish().await;
            self.node.tasks.stop().await;
            backup.stop(is_all_uploaded).await;
        }
        self.node.tasks.stop().await;
        let node = self.node.clone();
        disk::run(move || node.policies.flush()).await;
        self.node.cluster.stop().await
    }
}

fn start_upkeep(node: &Arc<Node>) {
    node.topics.resume_deletions();
    let [timers, offsets, policies, gauges] = [(); 4].map(|()| node.clone());
    node.tasks.spawn(async move { timers.groups.run().await });
    let copier = node.clone();
    node.tasks.spawn(async move { copier.keep_copying_offsets().await });
    let coordinator = node.clone();
    node.tasks.spawn(async move { coordinator.transactions.run(&coordinator.partitions).await });
    node.tasks.spawn(async move {
        loop {
            offsets
                .groups
                .retain_topics(|id| offsets.catalog.read().topic_by_id(id).is_some())
                .await;
            offsets.topics.deleted.notified().await;
        }
    });
    node.tasks.spawn(async move {
        loop {
            tokio::time::sleep(POLICY_SCAN_INTERVAL).await;
            let node = policies.clone();
            disk::run(move || node.policies.refresh()).await;
        }
    });
    node.tasks.spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            gauges.policies.tick();
        }
    });
}
