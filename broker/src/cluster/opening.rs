//! Recovers the logs that the catalog places on a volume, and rids it of the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::Cluster;
use super::identity::Trust;
use crate::catalog::{Contents, NO_LEADER};
use crate::disk::{self, Home, Pace};
use crate::log::{Expected, Fate, LogId, Volume};
use crate::partition::Topic;

pub(super) fn expectation(
    catalog: &Contents,
    topic: &Topic,
    id: LogId,
    is_in_sync: bool,
) -> Expected {
    Expected {
        id,
        topic_name: topic.entry.name.clone(),
        floor: catalog.extent(id).floor(),
        is_in_sync,
        leader_epoch: None,
        index_interval_bytes: topic.config.index_interval_bytes,
        unsaved_since: catalog
            .backed_up_until
            .filter(|_| topic.config.tiered || topic.config.copied),
        progress: topic.progress[id.partition as usize].clone(),
    }
}

impl Cluster {
    /// Also returns the logs that the volume has, and should not.
    pub(super) async fn recover(
        &self,
        home: &Home,
        trust: Trust,
    ) -> disk::Result<(Arc<Volume>, BTreeSet<LogId>)> {
        let mut expected = Vec::new();
        for topic in self.core.partitions.topics().iter().filter(|_| trust != Trust::Blank) {
            let catalog = self.core.catalog.read();
            for id in topic.entry.logs() {
                let Some(assignment) = catalog.assignment(id) else { continue };
                let is_in_sync = assignment.in_sync.contains(&home.id);
                // Two histories may have used one leader epoch, and then cannot be told apart.
                if is_in_sync || assignment.replicas.contains(&home.id) && trust != Trust::Diverged
                {
                    let is_current = trust == Trust::Sound && !self.is_forced;
                    let leader_epoch = is_current.then_some(assignment.leader_epoch);
                    expected.push(Expected {
                        leader_epoch,
                        ..expectation(&catalog, topic, id, is_in_sync)
                    });
                }
            }
        }
        let (files, random, now) =
            (self.files.clone(), self.core.random.clone(), self.core.clock.now());
        let opened = home.clone();
        home.fuse
            .write(Pace::Open, move || {
                let (volume, strays) = Volume::open(&opened, &files, random, &expected, now)?;
                for Expected { id, topic_name: topic, .. } in &expected {
                    if let Some(Err(error)) = volume.log(*id) {
                        tracing::error!(
                            topic, partition = id.partition, %error,
                            "this replica is damaged. If another is in sync, it is copied anew; if \
                             not, a start mends it from other copies, or names the remedy"
                        );
                    }
                }
                Ok((volume, strays))
            })
            .await
    }

    /// Whether the catalog has the partition, or is deleting it.
    pub(super) fn knows_of(&self, log: LogId) -> bool {
        let catalog = self.core.catalog.read();
        catalog.assignment(log).is_some() || catalog.deleted_topics.contains(&log.topic)
    }

    /// Removes the logs that are known to have been moved or deleted, and sets the others aside.
    pub(super) async fn clear_out(
        &self,
        volume: &Volume,
        strays: BTreeSet<LogId>,
        trust: Trust,
        is_behind: bool,
    ) -> disk::Result<()> {
        let mut topics_seen = BTreeSet::new();
        let removals = strays.into_iter().filter_map(|log| {
            let is_leaderless =
                self.core.catalog.read().assignment(log).is_some_and(|it| it.leader == NO_LEADER);
            let is_spent =
                trust != Trust::Diverged && !is_leaderless && (is_behind || self.knows_of(log));
            let fate = if is_spent { Fate::Removed } else { Fate::SetAside };
            let topic = self.core.partitions.topic_by_id(log.topic).ok();
            (topic.is_some() || topics_seen.insert(log.topic)).then_some(async move {
                match topic {
                    Some(topic) => volume.remove_log(log, &topic.entry.name, fate).await,
                    None => volume.remove_topic(log.topic, fate).await,
                }
            })
        });
        try_join_all(Vec::from_iter(removals)).await.map(drop)
    }
}
