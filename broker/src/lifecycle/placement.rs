//! Finds volumes for new partitions: by the placement policy, or as a client has assigned them.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use ottla_policy_sdk::{self as sdk, ByteSize, PlacementFacts};

use super::Core;
use crate::catalog::Assignment;
use crate::clock::UnixMillis;
use crate::disk;
use crate::partition::Topic;
use crate::policy::PlacementError;
use crate::wire::{ApiError, ErrorCode};

/// How moves that are under way are shown.
#[derive(Clone, Copy)]
pub(crate) enum Ongoing {
    Finished,
    Undone,
}

/// One topic's new partitions.
pub(super) struct Unplaced {
    pub topic: Arc<sdk::Topic>,
    pub partitions: Range<i32>,
    pub replication_factor: u16,
}

impl Core {
    pub(super) async fn place(
        self: &Arc<Self>,
        new: Unplaced,
    ) -> Result<Vec<Assignment>, ApiError> {
        let replicas = self.place_all(vec![new]).await?.into_values().flatten();
        Ok(replicas.map(Assignment::new).collect())
    }

    /// Each partition's replicas, by the name of its topic.
    pub(super) async fn place_all(
        self: &Arc<Self>,
        topics: Vec<Unplaced>,
    ) -> Result<HashMap<String, Vec<Vec<i32>>>, ApiError> {
        let core = self.clone();
        let answer = disk::run(move || {
            let mut facts = core.placement_facts(Ongoing::Finished);
            let widest = topics.iter().map(|it| it.replication_factor).max();
            core.spare_retired(&mut facts.volumes, widest.unwrap_or(0));
            for Unplaced { topic, partitions, replication_factor } in topics {
                facts = facts.with_requests(topic, partitions, replication_factor);
            }
            core.policies.placement(facts)
        });
        let answer = answer.await.map_err(|error| {
            let code = match error {
                PlacementError::ReplicationFactor { .. } => ErrorCode::INVALID_REPLICATION_FACTOR,
                PlacementError::Refused(_) => ErrorCode::POLICY_VIOLATION,
                PlacementError::Failed => ErrorCode::UNKNOWN_SERVER_ERROR,
            };
            ApiError::new(code, error.to_string())
        })?;
        let mut placed = HashMap::<_, Vec<_>>::new();
        for proposal in answer.proposals {
            placed.entry(proposal.topic).or_default().push(proposal.replicas);
        }
        Ok(placed)
    }

    /// Takes what was found for many topics together, unless a volume has since failed or is
    /// retired. Another of those topics may have needed one that this topic should leave empty.
    pub(super) fn adopt(&self, proposed: Vec<Vec<i32>>) -> Option<Vec<Assignment>> {
        let retired = self.retired.volumes(self.clock.now(), &HashSet::new());
        let suits = |id: &i32| self.partitions.volumes.is_working(*id) && !retired.contains(id);
        let holds = !proposed.is_empty() && proposed.iter().flatten().all(suits);
        holds.then(|| proposed.into_iter().map(Assignment::new).collect())
    }

    /// Being empty, they would be the first choice. They are still better than a refusal.
    fn spare_retired(&self, volumes: &mut [sdk::Volume], replication_factor: u16) {
        let retired = self.retired.volumes(self.clock.now(), &HashSet::new());
        let usable = Vec::from_iter(volumes.iter_mut().filter(|it| it.accepts_replicas()));
        let surplus = usable.len().saturating_sub(replication_factor.into());
        let spared = usable.into_iter().filter(|it| retired.contains(&it.id)).take(surplus);
        spared.for_each(|volume| volume.draining = true);
    }

    /// With no request yet. Blocks.
    pub fn placement_facts(&self, ongoing: Ongoing) -> PlacementFacts {
        let (topics, now) = (self.partitions.topics(), self.clock.now());
        let placed = topics.iter().flat_map(|topic| assignment_facts(topic, ongoing, now));
        PlacementFacts::new(self.now(), self.volume_facts()).with_assignments(placed)
    }

    /// Checks that each partition has `replication_factor` replicas, on different known volumes.
    pub(super) fn check_assignments(
        &self,
        assignments: Vec<Vec<i32>>,
        replication_factor: usize,
    ) -> Result<Vec<Assignment>, ApiError> {
        let check = |replicas: Vec<i32>| {
            self.check_replicas(&replicas)?;
            let fault = if replicas.len() != replication_factor {
                "every partition needs the same number of replicas"
            } else if replicas.iter().all(|&id| !self.partitions.volumes.is_working(id)) {
                "a partition needs a replica on a broker that is online"
            } else {
                return Ok(Assignment::new(replicas));
            };
            Err(ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, fault))
        };
        assignments.into_iter().map(check).collect()
    }

    pub fn check_replicas(&self, replicas: &[i32]) -> Result<(), ApiError> {
        let (volumes, mut seen) = (&self.partitions.volumes, HashSet::new());
        let fault = if replicas.is_empty() {
            "a partition needs at least one replica".into()
        } else if let Some(id) = replicas.iter().find(|&&id| volumes.get(id).is_none()) {
            let known = Vec::from_iter(volumes.all().iter().map(|seat| seat.settings.id));
            format!("there is no broker {id}; the ids are {known:?}")
        } else if !replicas.iter().all(|id| seen.insert(id)) {
            "a partition names a broker twice".into()
        } else {
            return Ok(());
        };
        Err(ApiError::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, fault))
    }
}

fn assignment_facts(
    topic: &Topic,
    ongoing: Ongoing,
    now: UnixMillis,
) -> impl Iterator<Item = sdk::Assignment> {
    let partitions = topic.entry.partitions.iter().zip(&topic.partitions);
    (0..).zip(partitions).map(move |(index, (assignment, partition))| {
        let replicas = match (&assignment.moving, ongoing) {
            (Some(moving), Ongoing::Undone) => &moving.from,
            _ => assignment.wanted(),
        };
        let in_sync = &assignment.in_sync;
        let facts = sdk::Assignment::new(&topic.entry.name, index, replicas)
            .with_out_of_sync(replicas.iter().copied().filter(|id| !in_sync.contains(id)));
        // Without a leader there is nothing to measure.
        let Ok(partition) = partition else { return facts };
        facts
            .with_leader(partition.leader_id())
            .with_local_bytes(ByteSize::new(partition.leader().log.bytes()))
            .with_traffic(ByteSize::new(partition.written.per_second(now)))
    })
}
