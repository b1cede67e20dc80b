//! The volumes and partitions at one moment, with what is measured about them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ottla_policy_sdk as sdk;
use uuid::Uuid;

use super::Cluster;
use crate::catalog::Move;
use crate::clock::UnixMillis;
use crate::log::LogId;
use crate::partition::{Topic, Volumes};

#[derive(Clone)]
pub(crate) struct Snapshot {
    pub volumes: BTreeMap<i32, VolumeView>,
    /// By topic name, then by index.
    pub partitions: Vec<PartitionView>,
}

#[derive(Clone)]
pub(crate) struct VolumeView {
    pub host: String,
    pub path: PathBuf,
    pub facts: sdk::Volume,
    /// Tells its file system from others, unless it is offline.
    pub device: Option<u64>,
    /// If not, the capacity and the use in its facts are those of the whole file system.
    pub has_own_capacity: bool,
}

#[derive(Clone)]
pub(crate) struct PartitionView {
    pub log: LogId,
    pub topic: Arc<Topic>,
    pub replicas: Vec<ReplicaView>,
    /// `None` if no replica can be read, and so none can be copied either.
    pub leader: Option<i32>,
    pub moving: Option<Box<Move>>,
    /// What the leader has on its volume.
    pub bytes: u64,
    pub rates: Rates,
}

#[derive(Clone, Copy)]
pub(crate) struct ReplicaView {
    pub volume: i32,
    pub is_in_sync: bool,
    pub bytes: u64,
}

/// For each second, over about the last ten.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub records_in: u64,
}

/// What a volume carries. Traffic is in bytes a second.
#[derive(Clone, Copy, Default)]
pub(crate) struct Load {
    pub replicas: usize,
    pub leaders: usize,
    pub out_of_sync: usize,
    pub bytes: u64,
    pub leader_in: u64,
    pub follower_in: u64,
    pub out: u64,
    /// What consumers would read from it if it led all of its partitions.
    pub potential_out: u64,
}

impl Cluster {
    /// Blocks.
    pub fn snapshot(&self) -> Snapshot {
        let mut facts = BTreeMap::from_iter(self.core.volume_facts().map(|it| (it.id, it)));
        let volumes = self.volumes().into_iter().filter_map(|it| {
            let seat = self.core.partitions.volumes.get(it.id)?;
            let view = VolumeView {
                host: it.host,
                path: it.path,
                facts: facts.remove(&it.id)?,
                device: seat.working().and_then(|volume| Some(volume.last_space()?.device)),
                has_own_capacity: seat.settings.capacity.is_some(),
            };
            Some((it.id, view))
        });
        Snapshot { volumes: volumes.collect(), partitions: self.partition_views() }
    }

    pub fn partition_views(&self) -> Vec<PartitionView> {
        let (topics, now) = (self.core.partitions.topics(), self.core.clock.now());
        topics
            .iter()
            .flat_map(|topic| views_of(topic, &self.core.partitions.volumes, now))
            .collect()
    }
}

fn views_of(
    topic: &Arc<Topic>,
    volumes: &Volumes,
    now: UnixMillis,
) -> impl Iterator<Item = PartitionView> {
    let assigned = topic.entry.logs().zip(&topic.entry.partitions);
    assigned.zip(&topic.partitions).map(move |((log, assignment), served)| {
        let served = served.as_ref().ok();
        let replicas = assignment.replicas.iter().map(|&volume| {
            let copy = volumes.working(volume).and_then(|it| it.log(log)?.ok());
            // Without a leader, the catalog lists those that were in sync last.
            let is_in_sync = served.is_some() && assignment.in_sync.contains(&volume);
            ReplicaView { volume, is_in_sync, bytes: copy.map_or(0, |it| it.bytes()) }
        });
        PartitionView {
            log,
            topic: topic.clone(),
            replicas: replicas.collect(),
            leader: served.map(|_| assignment.leader),
            moving: assignment.moving.clone(),
            bytes: served.map_or(0, |it| it.leader().log.bytes()),
            rates: served.map_or(Rates::default(), |it| Rates {
                bytes_in: it.written.per_second(now),
                bytes_out: it.fetched.per_second(now),
                records_in: it.records.per_second(now),
            }),
        }
    })
}

impl Snapshot {
    pub fn is_online(&self, volume: i32) -> bool {
        self.volumes.get(&volume).is_some_and(|it| it.facts.online)
    }

    /// The partitions of each topic.
    pub fn topics(&self) -> impl Iterator<Item = &[PartitionView]> {
        self.partitions.chunk_by(|a, b| a.log.topic == b.log.topic)
    }

    /// There is one for every volume.
    pub fn loads(&self) -> BTreeMap<i32, Load> {
        let mut loads = BTreeMap::from_iter(self.volumes.keys().map(|&id| (id, Load::default())));
        for PartitionView { replicas, leader, rates, .. } in &self.partitions {
            for replica in replicas {
                let Some(load) = loads.get_mut(&replica.volume) else { continue };
                load.replicas += 1;
                load.out_of_sync += usize::from(!replica.is_in_sync);
                load.bytes += replica.bytes;
                load.potential_out += rates.bytes_out;
                if *leader == Some(replica.volume) {
                    load.leaders += 1;
                    load.leader_in += rates.bytes_in;
                    load.out += rates.bytes_out;
                } else if replica.is_in_sync {
                    load.follower_in += rates.bytes_in;
                }
            }
        }
        loads
    }
}

impl PartitionView {
    pub fn topic_name(&self) -> &str {
        &self.topic.entry.name
    }

    /// As Kafka writes it.
    pub fn name(&self) -> String {
        format!("{}-{}", self.topic_name(), self.log.partition)
    }

    pub fn volumes(&self) -> impl Iterator<Item = i32> {
        self.replicas.iter().map(|replica| replica.volume)
    }

    /// The task that is moving it.
    pub fn task(&self) -> Option<Uuid> {
        self.moving.as_ref()?.to.task
    }

    pub fn has_begun_to_move(&self) -> bool {
        self.newcomers().any(|replica| replica.is_in_sync || replica.bytes > 0)
    }

    /// What a move still has to copy.
    pub fn bytes_to_copy(&self) -> u64 {
        let behind = self.newcomers().filter(|replica| !replica.is_in_sync);
        behind.map(|replica| self.bytes.saturating_sub(replica.bytes)).sum()
    }

    fn newcomers(&self) -> impl Iterator<Item = &ReplicaView> {
        let is_new = |id| self.moving.as_ref().is_some_and(|moving| !moving.from.contains(id));
        self.replicas.iter().filter(move |replica| is_new(&replica.volume))
    }

    /// Shows it as it will be after a move to these volumes.
    pub(super) fn settle_on(&mut self, volumes: &[i32], leads_first: bool) {
        let replica = |&volume| ReplicaView { volume, is_in_sync: true, bytes: self.bytes };
        self.replicas = volumes.iter().map(replica).collect();
        if self.leader.is_some_and(|leader| leads_first || !volumes.contains(&leader)) {
            self.leader = volumes.first().copied();
        }
        self.moving = None;
    }
}

impl std::iter::Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), |a, b| Self {
            replicas: a.replicas + b.replicas,
            leaders: a.leaders + b.leaders,
            out_of_sync: a.out_of_sync + b.out_of_sync,
            bytes: a.bytes + b.bytes,
            leader_in: a.leader_in + b.leader_in,
            follower_in: a.follower_in + b.follower_in,
            out: a.out + b.out,
            potential_out: a.potential_out + b.potential_out,
        })
    }
}
