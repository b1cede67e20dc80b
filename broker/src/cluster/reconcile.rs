//! The one route by which volumes' standings, in-sync sets and leaders change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::candidates::{Crewing, Prospect, Scene};
use super::roll_call::RollCall;
use super::witness::Testimony;
use super::{Cluster, Election};
use crate::catalog::{self, Assignment, Fork, Member, NO_LEADER, Record, Standing};
use crate::disk::{self, Stamp, StorageError};
use crate::log::LogId;
use crate::partition::{Partition, Partitions, Served, Topic};
use crate::wire::ApiError;

/// Shows that [`Core::assigning`](crate::lifecycle::Core) is held.
pub(super) type Assigning<'a> = MutexGuard<'a, ()>;

/// What is asked for, beyond following the volumes.
#[derive(Default)]
pub(super) struct Change {
    pub wishes: HashMap<LogId, Wish>,
    pub leaving: Option<i32>,
    /// Go on even without a majority.
    pub accepts_loss: bool,
    pub records: Vec<Record>,
    /// At start-up: the newest catalog that was found, and whether a newer one may exist.
    pub started_from: Option<Stamp>,
    pub is_forced: bool,
}

pub(super) enum Wish {
    Assign(Assignment),
    Elect(Election),
}

impl Cluster {
    /// Says whether every partition has a leader afterwards.
    pub(super) async fn reconcile(
        self: &Arc<Self>,
        assigning: &Assigning<'_>,
        change: Change,
    ) -> disk::Result<bool> {
        let has_departure = change.leaving.is_some();
        let outcome = self.record_and_act(assigning, change).await;
        let outcome = match outcome {
            // A partition is closed in one round, and can be opened from other logs in the next.
            // A departure can leave a survivor of two.
            Ok(has_closed) if has_closed || has_departure => {
                self.record_and_act(assigning, Change::default()).await
            }
            other => other,
        };
        if outcome.is_err() {
            self.serve_without_catalog(assigning);
        }
        let is_settled = self.count_partitions();
        outcome.map(|_| is_settled)
    }

    /// Says whether any partition was closed.
    async fn record_and_act(
        self: &Arc<Self>,
        assigning: &Assigning<'_>,
        mut change: Change,
    ) -> disk::Result<bool> {
        let core = &self.core;
        let mut scene = self.scene();
        let working = BTreeSet::from_iter(scene.volumes.keys().copied());
        let is_accepted = change.accepts_loss || change.is_forced;
        let call =
            RollCall::take(&core.catalog.read().members, &working, change.leaving, is_accepted);
        let call = call.filter(|_| !working.is_empty()).ok_or_else(|| self.no_majority(&change))?;
        let mut records = std::mem::take(&mut change.records);
        records.extend(self.member_records(&call, &change));
        let members_change = !records.is_empty();

        scene.volumes.retain(|&id, _| Some(id) != change.leaving);
        scene.is_forced = change.is_forced;
        let mut changed = Vec::new();
        for topic in core.partitions.topics() {
            let prospects = self.prospects(&scene, &topic, &mut change.wishes, &mut records).await;
            changed.push((topic, prospects));
            tokio::task::consume_budget().await;
        }

        if call.forks {
            self.quorum.set_voters(call.voters());
        }
        let outcome = if records.is_empty() { Ok(()) } else { core.catalog.commit(records).await };
        if !core.catalog.read().members.is_empty() {
            self.quorum.set_voters(core.catalog.read().voters());
        }
        outcome?;
        if members_change {
            let testimony = Testimony::of(&core.catalog.read(), core.catalog.status().stamp);
            self.witness.record(testimony).await;
        }

        let mut has_closed = false;
        for (topic, prospects) in changed {
            has_closed |= self.serve(&scene, &topic, prospects);
        }
        self.close_all_but(assigning, &scene);
        self.trust_again(&scene).await;
        self.tend(&scene);
        Ok(has_closed)
    }

    fn no_majority(&self, change: &Change) -> StorageError {
        self.core.catalog.failure().unwrap_or_else(|| {
            let mut voters = self.core.catalog.read().voters();
            voters.retain(|&id| Some(id) != change.leaving);
            let is_missing = |id: &i32| self.core.partitions.volumes.working(*id).is_none();
            StorageError::NoMajority {
                of: voters.len(),
                missing: voters.into_iter().filter(is_missing).collect(),
            }
        })
    }

    fn member_records(&self, call: &RollCall, change: &Change) -> Vec<Record> {
        let (catalog, status) = (self.core.catalog.read(), self.core.catalog.status());
        let posts = self.posts.lock();
        let members = call.standings.iter().filter_map(|(&id, &standing)| {
            let (post, old) = (posts.get(&id)?, catalog.members.get(&id));
            let is_news = old.is_none_or(|old| old.standing != standing);
            match standing {
                _ if !is_news => {}
                Standing::Online => tracing::info!(volume = id, "volume online"),
                Standing::Offline => tracing::info!(volume = id, "volume offline"),
                Standing::Failed | Standing::Abandoned => {
                    tracing::error!(volume = id, "going on without this volume")
                }
            }
            let is_current = self.core.partitions.volumes.working(id).is_some();
            let left_at = if is_current { status.held } else { post.seen };
            (is_news || old.is_some_and(|old| old.place != post.place)).then(|| {
                Record::Member(Member { id, place: post.place.clone(), standing, left_at })
            })
        });
        let fork =
            || Fork { id: self.core.random.u64(), at: change.started_from.unwrap_or(status.stamp) };
        members.chain((call.forks || change.is_forced).then(fork).map(Record::Forked)).collect()
    }

    /// Says whether any partition was closed.
    fn serve(&self, scene: &Scene, topic: &Topic, prospects: Vec<Prospect>) -> bool {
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
        entry.into_iter().for_each(|entry| self.publish(topic, entry, std::mem::take(&mut served)));
        has_closed
    }

    /// Reads go on from the replicas that are in sync, under the epochs that the catalog has.
    fn serve_without_catalog(self: &Arc<Self>, assigning: &Assigning<'_>) {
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
    fn close_all_but(self: &Arc<Self>, assigning: &Assigning<'_>, scene: &Scene) -> bool {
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
        let is_out = |post: &super::Post| post.fuse.as_ref().is_none_or(|it| !it.is_intact());
        let lock = self.post(id, |post| if is_out(post) { post.lock.take() } else { None });
        drop(lock);
        let core = self.core.clone();
        let policies = disk::run(move || core.policies.let_go_of_failed_volumes());
        _ = tokio::join!(policies, self.groups.flush(), self.core.catalog.commit(Vec::new()));
    }

    /// The catalog no longer expects anything of the volumes that were distrusted.
    async fn trust_again(&self, scene: &Scene) {
        let homes = BTreeMap::from_iter(self.quorum.working().into_iter().map(|it| (it.id, it)));
        for id in &scene.distrusted {
            let needs_identity = self.post(*id, |post| post.needs_identity) == Some(true);
            if let Some(home) = homes.get(id).filter(|_| needs_identity) {
                _ = self.write_identity(home).await;
            }
            self.post(*id, |post| (post.is_distrusted, post.needs_identity) = (false, false));
        }
    }
}
