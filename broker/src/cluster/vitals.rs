//! How the volumes and partitions are doing, as far as that can be told without asking a disk.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::watch::TICK;
use super::{Cluster, VolumeState};
use crate::catalog::NO_LEADER;

pub(crate) struct Vitals {
    /// By id.
    pub volumes: Vec<VolumeVitals>,
    pub partitions: usize,
    pub leaderless: usize,
    pub under_replicated: usize,
    /// Those that have a leader, and refuse `acks=all`.
    pub below_min_in_sync: usize,
}

pub(crate) struct VolumeVitals {
    pub id: i32,
    pub state: VolumeState,
    /// Why it has failed.
    pub reason: Option<String>,
    pub is_full: bool,
    /// How long its oldest write or sync has been under way.
    pub stall: Duration,
}

impl Cluster {
    pub fn vitals(&self) -> Vitals {
        let volumes = self.core.partitions.volumes.all().into_iter().map(|seat| {
            let (id, working) = (seat.settings.id, seat.working());
            let state = self.state_of(id);
            VolumeVitals {
                id,
                state,
                reason: self.failure_of(id).filter(|_| state == VolumeState::Failed),
                is_full: working.is_some_and(|it| it.room().is_full.load(Relaxed)),
                stall: TICK * working.map_or(0, |it| it.fuse.ticks_waited()) as u32,
            }
        });
        let topics = self.core.partitions.topics();
        let all = || topics.iter().flat_map(|topic| &topic.entry.partitions);
        let below_min = topics.iter().flat_map(|topic| {
            topic.online().filter(|it| !it.crew().has_in_sync(topic.config.min_in_sync))
        });
        Vitals {
            below_min_in_sync: below_min.count(),
            volumes: volumes.collect(),
            partitions: all().count(),
            leaderless: all().filter(|it| it.leader == NO_LEADER).count(),
            // As in Kafka, a replica that a move is adding is not missed.
            under_replicated: all().filter(|it| it.in_sync.len() < it.factor()).count(),
        }
    }
}
