//! Takes segments off the disks, once the catalog has them as deleted or as uploaded.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use super::{Core, Lifecycle};
use crate::disk::Pace;
use crate::log::LogId;
use crate::partition::Partition;
use crate::record::Offset;

impl Lifecycle {
    /// Frees the disks of what is deleted for good. It goes over every partition, since an earlier
    /// run may have stopped just before this.
    pub(super) async fn remove_deleted(&self) {
        let core = &self.core;
        let topics = core.partitions.topics();
        let partitions = || topics.iter().flat_map(|topic| topic.online());
        let kept_start =
            |partition: &Partition| core.catalog.read().extent(partition.id).kept_start();
        remove_local(Vec::from_iter(partitions().map(|it| (&**it, kept_start(it))))).await;
        partitions().for_each(|it| it.reads.forget(core.first_base_offset(it), core.clock.now()));
    }
}

/// Removes the segments that end by each partition's offset, on all volumes at once. One on which
/// that fails goes offline.
pub(super) async fn remove_local(cuts: impl IntoIterator<Item = (&Partition, Offset)>) {
    let mut by_volume = BTreeMap::new();
    for (partition, offset) in cuts {
        for replica in partition.crew().replicas.iter().filter(|it| it.log.start_offset() < offset)
        {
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

    /// Of the oldest segment that is left, on the disk or in the tier.
    fn first_base_offset(&self, partition: &Partition) -> Offset {
        let local = partition.leader().log.start_offset();
        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote.first();
        remote.map_or(local, |first| first.object.base_offset.min(local))
    }
}
