//! Makes partitions and ports follow what a round of reconciling has come to.

use std::sync::Arc;

use super::Cluster;
use super::candidates::{Crewing, Prospect, Scene};
use super::reconcile::Assigning;
use crate::catalog::{self, NO_LEADER};
use crate::disk;
use crate::partition::{Partition, Partitions, Served, Topic};
use crate::wire::ApiError;

impl Cluster {
    /// Says whether any partition was closed.
    pub(super) fn serve(&self, scene: &Scene, topic: &Topic, prospects: Vec<Prospect>) -> bool {
        let mut has_closed = false;
        let mut served = Vec::with_capacity(prospects.len());
        let logs = topic.entry.logs().zip(&topic.partitions);
        for ((log, present), Prospect { assignment, crewing }) in logs.zip(prospects) {
            let next = match (crewing, present) {
                (Crewing::Stays, Ok(partition)) => {
                    partition.arrange(&assignment, |replica| {
                        scene.is_fit(replica) && !scene.is_slow(replica.volume.id)
                    });
                    Ok(partition.clone())
                }
                (Crewing::Opens(replicas), _) => {
                    let log_start = self.core.catalog.read().extent(log).log_start;
                    Ok(Partition::new(&assignment, replicas, log_start))
                }
                (Crewing::Closed(reason), _) => Err(reason),
                (Crewing::Stays, Err(reason)) => Err(reason.clone()),
            };
            if let (Ok(partition), Err(reason)) = (present, &next) {
                partition.close(reason.clone());
                has_closed = true;
            }
            served.push(next);
        }
        let entry = self.core.catalog.read().topic_by_id(topic.entry.id).cloned();
        if let Some(entry) = entry {
            self.publish(topic, entry, served);
        }
        has_closed
    }

    /// Reads go on from the replicas that are in sync, under the epochs that the catalog has.
    pub(super) fn serve_without_catalog(self: &Arc<Self>, assigning: &Assigning<'_>) {
        let (scene, Some(failure)) = (self.scene(), self.core.catalog.failure()) else { return };
        if scene.volumes.is_empty() {
            return;
        }
        let refusal = ApiError::from(failure);
        for topic in self.core.partitions.topics() {
            let (mut entry, mut served) =
                (catalog::Topic::clone(&topic.entry), topic.partitions.clone());
            for (assignment, served) in entry.partitions.iter_mut().zip(&mut served) {
                let Ok(partition) = served else { continue };
                let is_fit = |id: &i32| {
                    partition
                        .crew()
                        .replicas
                        .iter()
                        .any(|it| it.volume.id == *id && scene.is_fit(it))
                };
                assignment.in_sync.retain(is_fit);
                if !assignment.in_sync.contains(&assignment.leader) {
                    assignment.leader = assignment.in_sync.first().copied().unwrap_or(NO_LEADER);
                }
                if assignment.leader == NO_LEADER {
                    partition.close(Partitions::leaderless());
                    *served = Err(Partitions::leaderless());
                } else {
                    partition.freeze(assignment, refusal.clone());
                }
            }
            self.publish(&topic, entry.into(), served);
        }
        if self.close_all_but(assigning, &scene) {
            tracing::error!("{}", refusal.message);
        }
    }

    fn publish(&self, topic: &Topic, entry: Arc<catalog::Topic>, served: Vec<Served>) {
        let is_same =
            |(a, b): (&Served, &Served)| a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr);
        if entry != topic.entry || !served.iter().zip(&topic.partitions).all(is_same) {
            self.core.partitions.replace(entry, served);
        }
    }

    /// Says whether there was any other.
    pub(super) fn close_all_but(
        self: &Arc<Self>,
        assigning: &Assigning<'_>,
        scene: &Scene,
    ) -> bool {
        let open = self.core.partitions.volumes.all().into_iter().filter_map(|seat| seat.open);
        let others = Vec::from_iter(open.filter(|it| !scene.volumes.contains_key(&it.id)));
        for volume in &others {
            self.close(assigning, volume.id);
            // One that is leaving has its last checkpoint still to write.
            if !volume.fuse.is_intact() {
                let (cluster, id) = (self.clone(), volume.id);
                self.core.tasks.spawn(async move { cluster.let_go_of(id).await });
            }
        }
        !others.is_empty()
    }

    pub(super) fn close(&self, _: &Assigning<'_>, id: i32) {
        self.core.partitions.volumes.close(id);
        self.ports.close(id);
    }

    /// Closes the last files on a volume whose fuse has blown, so that its disk can be unmounted.
    pub(super) async fn let_go_of(&self, id: i32) {
        let is_out = |post: &super::Post| post.fuse().is_none_or(|it| !it.is_intact());
        let lock = self.post(id, |post| if is_out(post) { post.lock.take() } else { None });
        drop(lock);
        let core = self.core.clone();
        let policies = disk::run(move || core.policies.let_go_of_failed_volumes());
        _ = tokio::join!(
            policies,
            self.groups.flush(),
            self.transactions.flush(),
            self.core.catalog.commit(Vec::new())
        );
    }
}
