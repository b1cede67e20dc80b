//! Gives a task to each replica that is behind, and to each log that is no longer wanted.

use std::sync::Arc;

use super::Cluster;
use super::candidates::Scene;
use super::catch_up::CatchUp;
use crate::log::{Fate, LogId};

impl Cluster {
    pub(super) fn tend(self: &Arc<Self>, scene: &Scene) {
        for topic in self.core.partitions.topics() {
            for partition in topic.online() {
                let crew = partition.crew();
                let assigned = &topic.entry.partitions[partition.id.partition as usize].replicas;
                let behind = (assigned.iter().filter(|&&id| !scene.is_slow(id)))
                    .filter(|&&id| crew.replicas.iter().all(|replica| replica.volume.id != id));
                for volume in behind.filter_map(|id| scene.volumes.get(id)) {
                    let task = || CatchUp::new(self, &topic, partition, volume).run();
                    self.spawn_once(volume.id, partition.id, task);
                }
            }
        }

        let catalog = self.core.catalog.read();
        for volume in scene.volumes.values() {
            // A deleted topic has a task of its own.
            let is_left_over = |log: &LogId| {
                !catalog.deleted_topics.contains(&log.topic) && self.is_left_over(volume.id, *log)
            };
            for log in volume.log_ids().into_iter().filter(is_left_over) {
                let (volume, topic) = (volume.clone(), catalog.topic_by_id(log.topic).cloned());
                let cluster = self.clone();
                self.spawn_once(volume.id, log, || async move {
                    if !cluster.is_left_over(volume.id, log) {
                        return;
                    }
                    // If this fails, so has the volume, and it is cleared out when it returns.
                    _ = match topic {
                        Some(topic) => volume.remove_log(log, &topic.name, Fate::Removed).await,
                        None => volume.remove_topic(log.topic, Fate::Removed).await,
                    };
                });
            }
        }
    }

    /// While its partition has no leader, a log that has been moved away may be the last good one.
    fn is_left_over(&self, volume: i32, log: LogId) -> bool {
        let is_assigned =
            self.core.catalog.read().assignment(log).map(|it| it.replicas.contains(&volume));
        let is_served_without =
            || self.core.partitions.get(log).is_some_and(|(_, it)| !it.has_in_crew(volume));
        is_assigned.is_none_or(|is_assigned| !is_assigned && is_served_without())
    }

    fn spawn_once<F>(self: &Arc<Self>, volume: i32, log: LogId, task: impl FnOnce() -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        if !self.tended.lock().insert((volume, log)) {
            return;
        }
        let (cluster, task) = (self.clone(), task());
        self.core.tasks.spawn(async move {
            task.await;
            cluster.tended.lock().remove(&(volume, log));
            cluster.core.unsettled.notify_one();
        });
    }
}
