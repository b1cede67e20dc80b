//! Takes segments off the disks, once the catalog has them as deleted or as uploaded.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;

use super::{Core, Lifecycle};
use crate::disk::Pace;
use crate::log::LogId;
use crate::partition::{Partition, Replica};
use crate::record::Offset;

impl Lifecycle {
    /// Frees the disks of what is deleted for good. It goes over every partition, since an earlier
    /// run may have stopped just before this.
    pub(super) async fn remove_deleted(&self) {
        let topics = self.core.partitions.topics();
        self.remove_deleted_of(&Vec::from_iter(topics.iter().flat_map(|it| it.online()))).await;
    }

    pub(super) async fn remove_deleted_of(&self, partitions: &[&Arc<Partition>]) {
        let core = &self.core;
        remove_local(Vec::from_iter(partitions.iter().map(|&it| (&**it, core.kept_start(it)))))
            .await;
        for partition in partitions {
            partition.forget_aborted(core.kept_start(partition));
            partition.reads.forget(core.first_base_offset(partition), core.clock.now());
        }
    }

    /// Readies for removal the segments that a client has deleted whole, by closing and
    /// checkpointing them. An active one must have `bytes_min`.
    pub(super) async fn close_deleted_segments(
        &self,
        partitions: &[&Arc<Partition>],
        bytes_min: u64,
    ) {
        let mut needs_checkpoint = false;
        for partition in partitions {
            let (start, active) =
                (self.core.kept_start(partition), partition.leader().log.active().summary());
            if active.end_offset <= start && active.size >= bytes_min {
                partition.roll(active.base_offset);
                needs_checkpoint = true;
            }
            needs_checkpoint |= partition.crew().replicas.iter().any(|Replica { log, .. }| {
                log.segment_at(start).is_some_and(|kept| kept.base_offset > log.checkpointed())
            });
        }
        if needs_checkpoint {
            self.checkpoint().await;
        }
    }
}

/// Removes the segments that end by each partition's offset, on all volumes at once. One on which
/// that fails goes offline.
pub(super) async fn remove_local(cuts: impl IntoIterator<Item = (&Partition, Offset)>) {
    let mut by_volume = BTreeMap::new();
    for (partition, offset) in cuts {
        let has_any = |Replica { log, .. }: &&Replica| {
            log.segment_at(offset).is_some_and(|kept| kept.base_offset > log.start_offset())
        };
        for replica in partition.crew().replicas.iter().filter(has_any) {
            let fuse = replica.volume.fuse.clone();
            let (_, logs) = by_volume.entry(replica.volume.id).or_insert((fuse, Vec::new()));
            logs.push((replica.log.clone(), offset));
        }
    }
    join_all(by_volume.into_values().map(|(fuse, logs)| async move {
        let remove = move || logs.iter().try_for_each(|(log, it)| log.remove_below(*it).map(drop));
        fuse.write(Pace::Open, remove).await
    }))
    .await;
}

impl Core {
    /// Serves logs from where the catalog now says that they start.
    pub(super) async fn follow_log_starts(&self, logs: Vec<LogId>) {
        // A partition may be coming back online just now, with the start as it was.
        let _assigning = self.assigning.lock().await;
        for (_, partition) in logs.into_iter().filter_map(|log| self.partitions.get(log)) {
            partition.set_log_start(self.catalog.read().extent(partition.id).log_start);
        }
    }

    pub(super) fn kept_start(&self, partition: &Partition) -> Offset {
        self.catalog.read().extent(partition.id).kept_start()
    }

    /// Of the oldest segment that is left, on the disk or in the tier.
    fn first_base_offset(&self, partition: &Partition) -> Offset {
        let local = partition.leader().log.start_offset();
        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote.first();
        remote.map_or(local, |first| first.object.base_offset.min(local))
    }
}
