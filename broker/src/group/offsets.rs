//! The part of the shell that stores and reads offsets.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use ottla_policy_sdk::{self as sdk, Timestamp};
use parking_lot::{MappedRwLockReadGuard, RwLockReadGuard};
use uuid::Uuid;

use super::stored::{GroupOffsets, Offsets, Partitions, Record, entries};
use super::{CommitRequest, Groups};
use crate::disk::Stamp;
use crate::log::LogId;
use crate::wire::ErrorCode;

impl Groups {
    /// Stores all of the offsets or none.
    pub async fn commit(&self, group: &str, request: CommitRequest<'_>) -> Result<(), ErrorCode> {
        self.change(|coordinator, world| coordinator.commit(group, request, None, world)).await
    }

    /// Stores the offsets as pending. The transaction must not end before this returns.
    pub async fn commit_in_transaction(
        &self,
        group: &str,
        producer_id: i64,
        request: CommitRequest<'_>,
    ) -> Result<(), ErrorCode> {
        self.change(|coordinator, world| {
            coordinator.commit(group, request, Some(producer_id), world)
        })
        .await
    }

    /// Commits or drops whatever the producer has pending in the group.
    pub async fn end_transaction(
        &self,
        group: &str,
        producer_id: i64,
        commit: bool,
    ) -> Result<(), ErrorCode> {
        self.change(|coordinator, world| {
            coordinator.end_transaction(group, producer_id, commit, world);
            Ok(())
        })
        .await
    }

    /// Returns the topics whose offsets stay because the group subscribes to them.
    pub async fn delete_offsets(
        &self,
        group: &str,
        partitions: Partitions,
    ) -> Result<HashSet<Uuid>, ErrorCode> {
        self.change(|coordinator, world| coordinator.delete_offsets(group, partitions, world)).await
    }

    pub(super) async fn keep_expiring_offsets(&self) {
        loop {
            tokio::time::sleep(self.offsets_check_interval).await;
            self.expire_offsets().await;
        }
    }

    /// Drops the groups and the offsets that have expired by now, and waits until that is stored.
    pub async fn expire_at_once(&self) {
        self.step(|coordinator, world| coordinator.handle_timeouts(world));
        self.expire_offsets().await;
        self.flush().await;
    }

    /// Takes one group at a time, so that no heartbeat or commit waits for all of them.
    async fn expire_offsets(&self) {
        let groups = self.coordinator.lock().ids();
        for group in groups {
            self.step(|coordinator, world| coordinator.expire_offsets(&group, world));
            tokio::task::yield_now().await;
        }
    }

    /// Drops the offsets of topics that no longer exist. `is_live` must consult the catalog as it
    /// is when called: an older copy would not know a topic that has just been created.
    pub async fn retain_topics(&self, is_live: impl Fn(Uuid) -> bool) {
        let mut topic_ids = self.log.read().topic_ids();
        topic_ids.retain(|id| !is_live(*id));
        if !topic_ids.is_empty() {
            // Offsets that stay behind are harmless: no topic will have their id again.
            _ = self.log.commit(vec![Record::TopicsDeleted { topic_ids }]).await;
        }
    }

    /// Checks the epoch of a member that is about to read the group's offsets.
    pub fn allow_fetch(&self, group: &str, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        self.coordinator.lock().allow_fetch(group, member_id, epoch)
    }

    /// The group's synced offsets. Commits wait while this is held.
    pub fn offsets(&self, group: &str) -> MappedRwLockReadGuard<'_, GroupOffsets> {
        RwLockReadGuard::map(self.log.read(), |stored| stored.offsets(group))
    }

    /// The synced offsets of every group that has any, all as of one moment.
    pub fn all_offsets(&self) -> BTreeMap<Arc<str>, Offsets> {
        let stored = self.log.read();
        let all = stored.groups.iter().map(|(id, group)| (id, &group.offsets.committed));
        all.filter(|(_, it)| !it.is_empty()).map(|(id, it)| (id.clone(), it.clone())).collect()
    }

    /// Moves on after every change of offsets, and after some other changes.
    pub fn stamp(&self) -> Stamp {
        self.log.status().stamp
    }

    /// Every group's synced offsets, as policies see them. The locks are taken for one group at a
    /// time, so that no heartbeat or commit waits for all of this.
    pub fn commits_by_log(&self) -> HashMap<LogId, Vec<sdk::Commit>> {
        let groups = Vec::from_iter(self.log.read().groups.keys().cloned());
        let mut commits = HashMap::<_, Vec<_>>::new();
        for group in groups {
            let alive = self.coordinator.lock().has_members(&group);
            for (topic, partition, committed) in entries(&self.offsets(&group).committed) {
                let commit = sdk::Commit::new(group.clone(), committed.offset)
                    .with_time(Timestamp::from_millis(committed.committed_at_ms))
                    .with_alive(alive);
                commits.entry(LogId { topic, partition }).or_default().push(commit);
            }
        }
        commits
    }
}
