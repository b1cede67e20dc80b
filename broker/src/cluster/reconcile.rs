//! The one route by which volumes' standings, in-sync sets and leaders change.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::MutexGuard;

use super::roll_call::RollCall;
use super::{Cluster, Election};
use crate::catalog::{Assignment, Fork, Member, Record, Standing};
use crate::disk::{self, Stamp, StorageError};
use crate::log::LogId;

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
    /// The catalog that a start went on from, although a newer one may exist.
    pub forced_from: Option<Stamp>,
}

pub(super) enum Wish {
    Assign(Assignment),
    Elect(Election),
}

impl Cluster {
    pub(super) async fn reconcile(
        self: &Arc<Self>,
        assigning: &Assigning<'_>,
        change: Change,
    ) -> disk::Result<()> {
        let has_departure = change.leaving.is_some();
        let outcome = self.record_and_act(assigning, change).await;
        // A partition is closed in one round, and can be opened from other logs in the next.
        // A departure can leave a survivor of two.
        let is_recorded = match outcome {
            Ok(has_closed) if has_closed || has_departure => {
                self.record_and_act(assigning, Change::default()).await.is_ok()
            }
            _ => outcome.is_ok(),
        };
        if !is_recorded {
            self.serve_without_catalog(assigning);
        }
        outcome.map(drop)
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
        let is_accepted = change.accepts_loss || change.forced_from.is_some();
        let call =
            RollCall::take(&core.catalog.read().members, &working, change.leaving, is_accepted);
        let call = call.filter(|_| !working.is_empty()).ok_or_else(|| self.no_majority(&change))?;
        if call.forks {
            // A commit that is under way may yet have reached a volume that is left behind.
            _ = core.catalog.commit(Vec::new()).await;
        }
        let mut records = std::mem::take(&mut change.records);
        records.extend(self.member_records(&call, &change));
        let members_change = !records.is_empty();

        scene.volumes.retain(|&id, _| Some(id) != change.leaving);
        scene.is_forced = change.forced_from.is_some();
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
            self.testify().await;
        }

        let mut has_closed = false;
        for (topic, prospects) in changed {
            has_closed |= self.serve(&scene, &topic, prospects);
            tokio::task::consume_budget().await;
        }
        self.close_all_but(assigning, &scene);
        self.trust_again(scene.distrusted.iter().copied()).await;
        self.tend(&scene);
        Ok(has_closed)
    }

    fn no_majority(&self, change: &Change) -> StorageError {
        self.core.catalog.failure().unwrap_or_else(|| {
            let mut voters = self.core.catalog.read().voters();
            voters.retain(|&id| Some(id) != change.leaving);
            let is_missing = |id: &i32| !self.core.partitions.volumes.is_working(*id);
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
                    tracing::error!(volume = id, "going on without this volume; mend its disk, then run `ottla volume online {id}`")
                }
            }
            let is_current = self.core.partitions.volumes.is_working(id);
            let left_at = if is_current { status.held } else { post.seen };
            (is_news || old.is_some_and(|old| old.place != post.place)).then(|| {
                Record::Member(Member { id, place: post.place.clone(), standing, left_at })
            })
        });
        let fork =
            || Fork { id: self.core.random.u64(), at: change.forced_from.unwrap_or(status.stamp) };
        members
            .chain((call.forks || change.forced_from.is_some()).then(fork).map(Record::Forked))
            .collect()
    }
}
