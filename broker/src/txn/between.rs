//! Finds a moment at which every transaction is either committed in all of its participants or in
//! none, for a backup that must not show half of one.
//!
//! Aborts do not count: a restore aborts whatever it finds open.

use futures_util::future::join_all;
use tokio::time::timeout;

use super::{PATIENCE, Phase, Status, TransactionalId, Transactions};
use crate::clock::UnixMillis;

impl Transactions {
    /// Calls `look` while every commit that has been decided, or answered, has all of its markers.
    /// New ones wait meanwhile. `None` if some markers wait for a volume.
    pub async fn between_commits<T>(&self, look: impl FnOnce() -> T) -> Option<T> {
        // So that a transaction that is stuck does not make every attempt hold up all others.
        let earlier = self.await_commits().await;
        if earlier.iter().any(|(id, status)| self.log.read().status(id) == Some(*status)) {
            return None;
        }
        let _none_decided = timeout(PATIENCE, self.deciding.write()).await.ok()?;
        // A decision stays queued if its client has gone.
        timeout(PATIENCE, self.flush()).await.ok()?;
        self.await_commits().await;
        self.commits_under_way().is_empty().then(look)
    }

    /// When the oldest commit that may still lack a marker was decided.
    pub fn unmarked_since(&self) -> Option<UnixMillis> {
        self.commits_under_way().iter().map(|(_, status)| status.changed_at_ms).min()
    }

    /// Waits briefly for those that are under way, and returns them.
    async fn await_commits(&self) -> Vec<(TransactionalId, Status)> {
        let commits = self.commits_under_way();
        join_all(commits.iter().map(|(id, _)| self.await_markers(id))).await;
        commits
    }

    fn commits_under_way(&self) -> Vec<(TransactionalId, Status)> {
        let stored = self.log.read();
        let decided = stored.decided.iter().filter_map(|id| Some((id.clone(), stored.status(id)?)));
        let is_commit =
            |phase| matches!(phase, Phase::Decided { outcome, .. } if outcome.is_commit());
        decided.filter(|(_, status)| is_commit(status.phase)).collect()
    }
}
