//! What a broker with data of its own does, and a read-only one does not: it keeps replicas in
//! sync, moves and deletes segments, and backs itself up.

use std::sync::Arc;

use crate::api::Node;
use crate::backup::{Backup, BackupError, Rounds};
use crate::lifecycle::{Lifecycle, Tasks};

const DRILL: &str = "this broker is a restore drill, and only serves reads; to put it in the place \
                     of a lost broker, run `ottla restore` again with --take-over";

pub(super) struct Writer {
    pub backup: Arc<Backup>,
    pub rounds: Arc<Rounds>,
}

impl Writer {
    pub async fn start(node: &Node, lifecycle: &Arc<Lifecycle>) -> Result<Self, BackupError> {
        let backup = Backup::new(node.cluster.core.clone(), lifecycle.clone());
        backup.claim_at_start().await?;
        node.cluster.start();
        if backup.is_drill() {
            tracing::warn!("{DRILL}");
            node.gate.close(DRILL);
        } else {
            lifecycle.start();
        }
        backup.start();
        let rounds = Rounds::new(backup.clone(), node.groups.clone(), node.transactions.clone());
        rounds.start();
        Ok(Self { backup, rounds })
    }

    /// Uploads what remains, which takes the broker's `tasks`, and then ends them.
    pub async fn stop(&self, tasks: &Tasks) {
        let is_all_uploaded = self.rounds.finish().await;
        tasks.stop().await;
        self.backup.stop(is_all_uploaded).await;
    }
}
