//! What the program that embeds a broker can have it do while it runs.

use std::sync::Arc;
use std::time::Duration;

use super::Broker;
use crate::api::Node;
use crate::backup::Backup;
use crate::catalog::NO_LEADER;
use crate::cluster::VolumeError;
use crate::disk;
use crate::lifecycle::PassError;
use crate::policy::Policies;

const CATCH_UP_CHECK_INTERVAL: Duration = Duration::from_millis(5);

pub(crate) struct Controls {
    pub node: Arc<Node>,
    backup: Option<Arc<Backup>>,
}

impl Broker {
    pub fn controls(&self) -> Controls {
        let backup = self.writer.as_ref().map(|writer| writer.backup.clone());
        Controls { node: self.node.clone(), backup }
    }
}

impl Controls {
    /// Returns when the policies' answers have had their effects.
    pub async fn pass_at_once(&self) -> Result<(), PassError> {
        if let Some(backup) = self.backup.as_ref().filter(|_| !self.node.tenure.is_held()) {
            // The store was away at the start. If it still is, the pass says what that holds up.
            _ = backup.flush().await;
        }
        self.node.topics.lifecycle.pass_at_once().await
    }

    /// Ends the transactions, groups and offsets whose time is over by the wall clock.
    pub async fn expire_at_once(&self) {
        self.node.transactions.expire_at_once().await;
        self.node.groups.expire_at_once().await;
    }

    /// Returns once the version before has no effect any more.
    pub async fn change_policy<E: Send + 'static>(
        &self,
        change: impl FnOnce(&Policies) -> Result<(), E> + Send + 'static,
    ) -> Result<(), E> {
        let node = self.node.clone();
        disk::run(move || change(&node.policies)).await?;
        self.node.topics.lifecycle.await_retention().await;
        Ok(())
    }

    /// Returns once its replicas are in sync, of the partitions that have a leader to copy from.
    pub async fn bring_online(&self, id: i32) -> Result<(), VolumeError> {
        self.node.cluster.bring_online(id, false).await?;
        let is_behind = || {
            self.node.catalog.read().assignments().any(|(_, it)| {
                it.leader != NO_LEADER && it.replicas.contains(&id) && !it.in_sync.contains(&id)
            })
        };
        while is_behind() {
            if !self.node.partitions.volumes.is_working(id) {
                let cause = format!("volume {id} went away again before it had caught up");
                return Err(VolumeError::Refused(cause));
            }
            self.node.catalog.failure().map_or(Ok(()), Err)?;
            tokio::time::sleep(CATCH_UP_CHECK_INTERVAL).await;
        }
        // What the catalog lists is served by the time that this is free.
        drop(self.node.assigning.lock().await);
        Ok(())
    }
}
