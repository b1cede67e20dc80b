//! Sums up a data directory from its state files, and a tier from its manifest.

use std::collections::BTreeMap;
use std::path::Path;

use super::{BackupItem, Inspection, Item, PartitionItem};
use crate::audit::{self, AuditError, Result};
use crate::backup::Manifest;
use crate::catalog::Standing;
use crate::cluster::{Census, Counted};
use crate::log::StoredVolume;
use crate::tier::RemoteSegment;

impl Item<'_> {
    pub(super) fn of_object(key: String, topic: &str, segment: &RemoteSegment) -> Self {
        Self::Object {
            key,
            topic: topic.into(),
            partition: segment.object.partition,
            first_offset: segment.object.base_offset,
            last_offset: segment.end_offset - 1,
            bytes: segment.size,
            stored_bytes: segment.object_size,
        }
    }
}

impl Inspection<'_> {
    pub(super) fn data_dir(&mut self, dir: &Path) -> Result {
        let Census { catalog, volumes, is_running, .. } = match audit::census(self.disk, dir) {
            Err(AuditError::NoDataDir(_)) => {
                let what =
                    "no data directory, no partition's directory, and no tier with a manifest";
                return Err(AuditError::Unsuitable(format!("{} is {what}", dir.display())));
            }
            census => census?,
        };
        let (cluster_id, tier) = (catalog.cluster_id.clone(), catalog.store.clone());
        self.show(Item::DataDir { cluster_id, is_running, tier })?;
        let mut stored = BTreeMap::new();
        for (id, Counted { dir: path, fault, .. }) in volumes {
            let volume =
                StoredVolume::read(self.disk, &path).and_then(|it| it.with_journal(self.disk));
            let standing = catalog.members.get(&id).map(|it| it.standing);
            let stopped_cleanly =
                volume.as_ref().ok().filter(|_| !is_running).map(StoredVolume::stopped_cleanly);
            self.show(Item::Volume { id, path, standing, stopped_cleanly })?;
            match (fault, volume) {
                (None, Ok(volume)) => _ = stored.insert(id, volume),
                _ if standing == Some(Standing::Offline) => {}
                (Some(fault), _) => self.damage(fault, 0..0)?,
                (None, Err(error)) => self.damage(error, 0..0)?,
            }
        }

        let mut topics = Vec::from_iter(catalog.topics());
        topics.sort_unstable_by_key(|topic| &topic.name);
        for topic in topics {
            for (id, assignment) in topic.logs().zip(&topic.partitions) {
                let extent = catalog.extent(id);
                let replica = [assignment.leader]
                    .iter()
                    .chain(&assignment.in_sync)
                    .find_map(|it| stored.get(it));
                let log = replica.map(|volume| volume.log(id, &topic.name, extent.floor()));
                let mut sizes = Vec::new();
                for segment in log.as_ref().map_or(Ok(Vec::new()), |log| log.segments(self.disk))? {
                    sizes.extend(segment.len(self.disk)?);
                }
                self.show(Item::Partition(PartitionItem {
                    topic: topic.name.clone(),
                    partition: id.partition,
                    start_offset: extent.log_start,
                    end_offset: log.as_ref().map_or(0, |log| log.synced()).max(extent.floor()),
                    replicas: assignment.replicas.clone(),
                    in_sync: assignment.in_sync.clone(),
                    segments: sizes.len(),
                    bytes: sizes.iter().sum(),
                    tiered_segments: extent.remote.len(),
                    tiered_bytes: extent.remote.iter().map(|it| it.size).sum(),
                    dir: log.map(|log| log.dir).filter(|_| !sizes.is_empty()),
                }))?;
            }
        }
        Ok(())
    }

    /// Each object's key is given after `prefix`.
    pub(super) fn manifest(&mut self, manifest: &Manifest, prefix: &str) -> Result {
        let Manifest { edition, writer, groups, policies, topics, .. } = manifest;
        self.show(Item::Manifest {
            number: edition.number,
            time: edition.time,
            cluster_id: writer.cluster_id.clone(),
            writer_epoch: writer.epoch,
            writer_state: writer.state,
            groups: groups.offsets.len(),
            policies: policies.loaded.len(),
        })?;
        let mut topics = Vec::from_iter(topics);
        topics.sort_unstable_by_key(|topic| &topic.entry.name);
        for topic in &topics {
            for (partition, log) in (0..).zip(&topic.logs) {
                self.show(Item::Backup(BackupItem {
                    topic: topic.entry.name.clone(),
                    partition,
                    keeping: topic.keeping,
                    start_offset: log.extent.log_start,
                    restore_point: log.point.as_ref().map(|it| it.end_offset),
                    end_offset: log.known_end,
                    objects: log.segments().count(),
                    stored_bytes: log
                        .segments()
                        .fold(0, |sum, it| it.object_size.saturating_add(sum)),
                }))?;
            }
        }
        for topic in topics {
            for segment in topic.logs.iter().flat_map(|log| log.segments()) {
                if self.wants(&(segment.object.base_offset..segment.end_offset)) {
                    let key = format!("{prefix}{}/{}", writer.cluster_id, segment.object);
                    self.show(Item::of_object(key, &topic.entry.name, segment))?;
                }
            }
        }
        Ok(())
    }
}
