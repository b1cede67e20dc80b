//! Puts the parts together: starts a broker from its settings, and stops it cleanly.

mod data_dir;
mod storage;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket};

pub(crate) use storage::{Storage, Surroundings};

use crate::api::{Endpoint, Listeners, Node};
use crate::config::{HostPort, Settings, VolumeSettings};
use crate::disk::{self, Lock, StorageError};
use crate::lifecycle::{Lifecycle, StoreCheckError, Topics};
use crate::tier::TierError;
use crate::{http, policy};

/// A change takes two scans and a compilation to go live.
const POLICY_SCAN_INTERVAL: Duration = Duration::from_millis(200);
const LISTEN_BACKLOG: u32 = 4096;

pub(crate) struct Broker {
    node: Arc<Node>,
    listeners: Listeners,
    kafka_addresses: Vec<SocketAddr>,
    http_address: SocketAddr,
    _locks: Vec<Lock>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(
        "cannot listen on {address}: {cause}; {}, or choose another address with {flag}",
        listen_remedy(cause)
    )]
    Listen { address: HostPort, flag: &'static str, cause: io::Error },
    #[error(transparent)]
    DataDir(#[from] data_dir::Refusal),
    #[error("{0}{remedy}", remedy = storage_remedy(.0))]
    Storage(#[from] StorageError),
    #[error("cannot use the tier: {0}; mend it, or choose another place with --tier")]
    Tier(#[from] TierError),
    #[error(transparent)]
    Store(#[from] StoreCheckError),
    #[error(transparent)]
    Policies(#[from] policy::OpenError),
}

fn listen_remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => "stop the program that has the port",
        _ => "check that the host is this machine's and the port is allowed",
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
    }
}

impl Broker {
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        // Half of the descriptors are for clients, a quarter for segments and an eighth for unsent
        // responses. The rest are for the store, the HTTP port and the volumes' own files.
        let descriptors =
            getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 20) as usize;
        let connections_max = settings.max_connections.min(descriptors / 2);
        let surroundings = Surroundings::real(descriptors / 4);

        // The lock comes first: a second broker on one directory usually has the same ports too.
        let (settings, locking) = (Arc::new(settings), surroundings.disk.clone());
        let to_lock = settings.clone();
        let locks = disk::run(move || data_dir::lock(&*locking, &to_lock)).await?;
        let mut kafka = Vec::new();
        for volume in &settings.volumes {
            kafka.push(listen(&volume.listen, "--listen").await?);
        }
        let (http_listener, http_address) = listen(&settings.http, "--http").await?;
        let kafka_addresses = Vec::from_iter(kafka.iter().map(|(_, address)| *address));

        let mut registry = Registry::default();
        let (Storage { core, groups }, registry) = disk::run(move || {
            Storage::open(settings, surroundings, &mut registry).map(|storage| (storage, registry))
        })
        .await?;
        let lifecycle = Lifecycle::new(core.clone());
        lifecycle.check_store_at_start().await?;

        let volumes = &core.settings.volumes;
        let endpoints = volumes.iter().zip(&kafka_addresses).map(endpoint).collect();
        let node = Arc::new(Node::new(
            core.clone(),
            Topics::new(lifecycle.clone()),
            groups,
            endpoints,
            descriptors / 8,
        ));
        lifecycle.start();
        start_upkeep(&node);
        let watched = node.clone();
        let parts = (core.clone(), lifecycle);
        core.tasks.spawn(http::serve(http_listener, registry, parts, move || watched.failure()));
        let listeners = Listeners::new(node.clone(), connections_max);
        for (volume, (listener, _)) in volumes.iter().zip(kafka) {
            listeners.add(listener, volume.id);
        }
        Ok(Self { node, listeners, kafka_addresses, http_address, _locks: locks })
    }

    pub fn kafka_addresses(&self) -> &[SocketAddr] {
        &self.kafka_addresses
    }

    pub fn http_address(&self) -> SocketAddr {
        self.http_address
    }

    /// Syncs everything, so that the next start has nothing to recover.
    pub async fn stop(self) -> Result<(), StorageError> {
        self.listeners.stop().await;
        self.node.tasks.stop().await;
        for volume in self.node.partitions.volumes.values() {
            volume.stop().await?;
        }
        let node = self.node.clone();
        disk::run(move || node.policies.flush()).await;
        // Waits for what the stopped tasks had queued, which must not outlive the lock.
        self.node.catalog.commit(Vec::new()).await
    }
}

fn start_upkeep(node: &Arc<Node>) {
    node.topics.resume_deletions();
    for volume in node.partitions.volumes.values() {
        let (volume, interval) = (volume.clone(), node.settings.checkpoint_interval);
        node.tasks.spawn(async move { volume.keep_checkpointing(interval).await });
    }
    let [timers, offsets, policies, gauges, space] = [(); 5].map(|()| node.clone());
    node.tasks.spawn(async move { timers.groups.run().await });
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
    node.tasks.spawn(async move {
        loop {
            let node = space.clone();
            disk::run(move || node.measure_volumes()).await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    });
}

async fn listen(
    address: &HostPort,
    flag: &'static str,
) -> Result<(TcpListener, SocketAddr), StartError> {
    let bind = async {
        let mut resolved =
            Vec::from_iter(tokio::net::lookup_host((&*address.host, address.port)).await?);
        // Clients that are given a name with both kinds of address all manage IPv4.
        resolved.sort_by_key(SocketAddr::is_ipv6);
        let first = *resolved.first().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let socket = if first.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(first)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(LISTEN_BACKLOG)?, bound))
    };
    bind.await.map_err(|cause| StartError::Listen { address: address.clone(), flag, cause })
}

fn endpoint((volume, bound): (&VolumeSettings, &SocketAddr)) -> Endpoint {
    let host = match &volume.advertise {
        Some(advertised) => advertised.host.clone(),
        // No client can connect to "every address".
        None if bound.ip().is_unspecified() => {
            rustix::system::uname().nodename().to_string_lossy().into()
        }
        None => volume.listen.host.clone(),
    };
    let port = volume.advertise.as_ref().and_then(|it| it.port).unwrap_or(bound.port());
    Endpoint { id: volume.id, host, port, rack: volume.rack.clone() }
}
