//! Opens a volume while the broker runs: one that returns, was emptied, or is new.
//!
//! The order makes a crash at any step safe. What cannot be trusted is set aside first. The catalog
//! is copied last, since it is what a start judges a volume by. And an emptied volume gets its
//! identity only once the catalog no longer lists it as in sync.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::identity::{self, Fault, Identity, Trust};
use super::reconcile::Change;
use super::{Cluster, VolumeError};
use crate::disk::{self, Home, Lock, Pace, StorageError};
use crate::log::{Expected, Fate, LogId, Volume};

struct Inspection {
    lock: Option<Lock>,
    trust: Trust,
    /// Its catalog is an earlier state of ours, so what only it knows has been deleted since.
    is_behind: bool,
}

impl Cluster {
    /// The volume must be closed. Only if `may_rebuild` is one of ours used that has lost its data.
    pub(super) async fn admit(
        self: &Arc<Self>,
        id: i32,
        may_rebuild: bool,
    ) -> Result<(), VolumeError> {
        let settings =
            self.core.partitions.volumes.get(id).ok_or(VolumeError::Unknown(id))?.settings;
        let home = Home::new(id, &settings.path);
        let is_free = self.post(id, |post| {
            let is_free = post.fuse.as_ref().is_none_or(|old| old.is_idle());
            if is_free {
                (post.fuse, post.lock, post.absence) = (Some(home.fuse.clone()), None, None);
                (post.is_slow, post.is_watched, post.returns_by_itself) = Default::default();
            }
            is_free
        });
        if is_free != Some(true) {
            let cause = format!("volume {id} still has not finished a write; it may yet do harm");
            return Err(VolumeError::Refused(cause));
        }

        let volume = self.prepare(&home, may_rebuild).await.inspect_err(|error| {
            home.fuse.pull();
            self.post(id, |post| (post.lock, post.absence) = (None, Some(error.to_string())));
        })?;
        let assigning = self.core.assigning.lock().await;
        self.quorum.seat(home);
        self.core.partitions.volumes.put(settings, Some(volume));
        self.watch_new_volumes();
        // Without a majority it stays open, so that the next one to return can make one.
        self.reconcile(&assigning, Change::default()).await?;
        self.core.unsettled.notify_one();
        Ok(())
    }

    async fn prepare(
        self: &Arc<Self>,
        home: &Home,
        may_rebuild: bool,
    ) -> Result<Arc<Volume>, VolumeError> {
        let is_member = self.core.catalog.read().members.contains_key(&home.id);
        let (cluster, seen) = (self.clone(), home.clone());
        let inspect = move || Ok(cluster.inspect(&seen, is_member, may_rebuild));
        let Inspection { lock, trust, is_behind } = home.fuse.run(Pace::Prompt, inspect).await??;
        self.post(home.id, |post| {
            post.lock = lock;
            post.is_distrusted |= matches!(trust, Trust::Stale | Trust::Blank);
            post.needs_identity = trust == Trust::Blank && is_member;
        });
        match trust {
            Trust::Sound => {}
            Trust::Blank if !is_member => {}
            Trust::Blank => tracing::warn!(volume = home.id, "it is empty, and is rebuilt"),
            Trust::Stale => tracing::warn!(volume = home.id, "it may lack records that it had"),
            Trust::Diverged => tracing::warn!(volume = home.id, "what it did alone is set aside"),
        }

        let (volume, strays) = self.recover(home, trust).await?;
        self.clear_out(&volume, strays, trust, is_behind).await?;
        let (core, copy) = (self.core.clone(), home.clone());
        disk::run(move || core.policies.attach(copy)).await?;
        self.groups.attach(home.clone()).await?;
        self.core.catalog.attach(home.clone()).await?;
        if !is_member {
            self.write_identity(home).await?;
        }
        self.ports.open(home.id)?;
        Ok(volume)
    }

    /// Blocks.
    fn inspect(
        &self,
        home: &Home,
        is_member: bool,
        may_rebuild: bool,
    ) -> Result<Inspection, Fault> {
        let (disk, cluster_id) = (&*self.quorum.disk, self.core.catalog.read().cluster_id.clone());
        let identity = match Identity::read(disk, home) {
            Ok(identity) => Some(identity.check_cluster(home, &cluster_id).map(|()| identity)?),
            Err(Fault::Empty(_)) if !is_member => None,
            Err(Fault::Empty(_) | Fault::Missing(_)) if may_rebuild && is_member => None,
            Err(fault) => return Err(fault),
        };
        let is_locked = home.dir == self.core.settings.data_dir;
        let lock = (!is_locked).then(|| identity::lock(disk, &home.dir)).transpose()?;
        let owed = self.post(home.id, |post| post.seen).unwrap_or_default();
        // One that has been removed from the cluster is as good as new.
        let (trust, is_behind) = match identity.filter(|_| is_member).map(|it| it.copy(disk, home))
        {
            Some(Ok(copy)) => {
                let trust = copy.judge(&self.core.catalog.read(), owed);
                (trust, trust != Trust::Diverged)
            }
            Some(Err(fault @ Fault::Storage(StorageError::UnknownFormat { .. }))) => {
                return Err(fault);
            }
            Some(Err(fault)) if !may_rebuild => return Err(fault),
            Some(Err(_)) => (Trust::Stale, false),
            None => {
                Identity::set_all_aside(disk, home, self.core.random.u64())?;
                (Trust::Blank, false)
            }
        };
        Ok(Inspection { lock, trust, is_behind })
    }

    pub(super) async fn write_identity(&self, home: &Home) -> disk::Result<()> {
        let identity = Identity::new(&self.core.catalog.read().cluster_id, home.id);
        let (disk, copy) = (self.quorum.disk.clone(), home.clone());
        home.fuse.write(Pace::Prompt, move || identity.write(&*disk, &copy)).await
    }

    /// Also returns the logs that the volume has, and should not.
    pub(super) async fn recover(
        &self,
        home: &Home,
        trust: Trust,
    ) -> disk::Result<(Arc<Volume>, BTreeSet<LogId>)> {
        let mut expected = Vec::new();
        for topic in self.core.partitions.topics().iter().filter(|_| trust != Trust::Blank) {
            let catalog = self.core.catalog.read();
            for (id, progress) in topic.entry.logs().zip(&topic.progress) {
                let Some(assignment) = catalog.assignment(id) else { continue };
                let is_in_sync = assignment.in_sync.contains(&home.id);
                // Two histories may have used one leader epoch, and then cannot be told apart.
                if is_in_sync || assignment.replicas.contains(&home.id) && trust != Trust::Diverged
                {
                    expected.push(Expected {
                        id,
                        topic_name: topic.entry.name.clone(),
                        floor: catalog.extent(id).floor(),
                        is_in_sync,
                        index_interval_bytes: topic.config.index_interval_bytes,
                        progress: progress.clone(),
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
                            "this replica is damaged. Unless another is in sync, the partition is \
                             offline: restore the file from a copy, or delete the topic"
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
            let is_spent = trust != Trust::Diverged && (is_behind || self.knows_of(log));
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
