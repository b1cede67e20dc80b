//! The background work of every broker, whether it writes or not.

use std::sync::Arc;
use std::time::Duration;

use crate::api::Node;
use crate::disk;

/// A change takes two scans and a compilation to go live.
const POLICY_SCAN_INTERVAL: Duration = Duration::from_millis(200);

pub(super) fn start(node: &Arc<Node>) {
    node.topics.resume_deletions();
    let [timers, offsets, policies, gauges] = [(); 4].map(|()| node.clone());
    node.tasks.spawn(async move { timers.groups.run().await });
    let copier = node.clone();
    node.tasks.spawn(async move { copier.keep_copying_offsets().await });
    let coordinator = node.clone();
    node.tasks.spawn(async move { coordinator.transactions.run(&coordinator.partitions).await });
    node.tasks.spawn(async move {
        loop {
            offsets
                .groups
                .retain_topics(|id| offsets.catalog.read().topic_by_id(id).is_some())
                .await;
            offsets.topics.deleted.notified().await;
        }
    });
    node.tasks.spawn(async move {
        loop {
            tokio::time::sleep(POLICY_SCAN_INTERVAL).await;
            let node = policies.clone();
            disk::run(move || node.policies.refresh()).await;
        }
    });
    node.tasks.spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            gauges.policies.tick();
        }
    });
}
