//! What operators are told of the volumes and of the partitions' health.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Cluster, VolumeError};
use crate::catalog::{NO_LEADER, Standing};
use crate::config::HostPort;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct VolumeStatus {
    pub id: i32,
    pub path: PathBuf,
    pub rack: String,
    /// What the clients of the first listener are told.
    pub host: String,
    pub port: u16,
    /// The same for each listener, as `HOST:PORT`.
    #[serde(default)]
    pub listeners: BTreeMap<String, String>,
    pub state: VolumeState,
    /// Why it has failed.
    pub reason: Option<String>,
    /// Of its segments.
    pub used_bytes: Option<u64>,
    pub capacity_bytes: Option<u64>,
    /// Of its capacity, which other files may take from as well.
    pub free_bytes: Option<u64>,
    #[serde(default)]
    pub bytes_in_per_second: u64,
    /// What consumers get from the tier is not in this.
    #[serde(default)]
    pub bytes_out_per_second: u64,
    pub replicas: usize,
    /// Of its replicas: those that lead, are not in sync, and belong to a partition with no leader.
    pub leaders: usize,
    pub out_of_sync: usize,
    pub leaderless: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum VolumeState {
    Online,
    Failed,
    Offline,
}

impl Cluster {
    /// By id.
    pub fn volumes(&self) -> Vec<VolumeStatus> {
        let (topics, facts) =
            (self.core.partitions.topics(), Vec::from_iter(self.core.volume_facts()));
        let statuses = facts.into_iter().filter_map(|facts| {
            let id = facts.id;
            let (seat, endpoints) =
                (self.core.partitions.volumes.get(id)?, self.ports.endpoints_of(id));
            let HostPort { host, port } = endpoints.first()?.address();
            let names = self.core.settings.listeners.iter().map(|it| it.name.clone());
            let state = self.state_of(id);
            let all = topics.iter().flat_map(|topic| &topic.entry.partitions);
            let own = Vec::from_iter(all.filter(|it| it.replicas.contains(&id)));
            Some(VolumeStatus {
                id,
                path: seat.settings.absolute_path(),
                rack: facts.rack,
                host,
                port,
                listeners: names.zip(endpoints.iter().map(|it| it.address().to_string())).collect(),
                state,
                reason: self.failure_of(id).filter(|_| state == VolumeState::Failed),
                used_bytes: seat.working().map(|volume| volume.log_bytes()),
                capacity_bytes: facts.online.then_some(facts.capacity.as_u64()),
                free_bytes: (facts.online)
                    .then_some(facts.capacity.as_u64().saturating_sub(facts.used.as_u64())),
                bytes_in_per_second: facts.written_per_second.as_u64(),
                bytes_out_per_second: facts.read_per_second.as_u64(),
                replicas: own.len(),
                leaders: own.iter().filter(|it| it.leader == id).count(),
                out_of_sync: own.iter().filter(|it| !it.in_sync.contains(&id)).count(),
                leaderless: own.iter().filter(|it| it.leader == NO_LEADER).count(),
            })
        });
        statuses.collect()
    }

    pub(super) fn status_of(&self, id: i32) -> Result<VolumeStatus, VolumeError> {
        self.volumes().into_iter().find(|it| it.id == id).ok_or(VolumeError::Unknown(id))
    }

    /// Why the volume is not online, if that is known.
    pub(super) fn failure_of(&self, id: i32) -> Option<String> {
        self.post(id, |post| {
            post.absence.clone().or_else(|| Some(post.fuse()?.failure()?.to_string()))
        })?
    }

    pub(super) fn state_of(&self, id: i32) -> VolumeState {
        match self.core.catalog.read().members.get(&id).map(|member| member.standing) {
            _ if self.core.partitions.volumes.is_working(id) => VolumeState::Online,
            Some(Standing::Offline) => VolumeState::Offline,
            _ => VolumeState::Failed,
        }
    }
}
