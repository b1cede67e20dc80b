//! Counts what becomes readable in some partitions, which saves a long poll from reading everything
//! again at each append.

use std::sync::Arc;

use futures_util::future::select_all;

use super::{Isolation, Partition};
use crate::log::Log;
use crate::record::Offset;

pub(crate) struct Arrivals<'a>(Vec<Before<'a>>, Isolation);

struct Before<'a> {
    partition: &'a Partition,
    leader: i32,
    log: Arc<Log>,
    committed_bytes: u64,
    visible_end: Offset,
    /// The leader had committed more than could be read, and so its count says too little.
    was_ahead: bool,
}

impl Before<'_> {
    /// Whether its log's count tells what has become readable.
    fn is_counted(&self) -> bool {
        !self.was_ahead && Arc::ptr_eq(&self.log, &self.partition.crew().replicas[0].log)
    }
}

impl<'a> Arrivals<'a> {
    /// From now on, in partitions that each come with the broker that is taken to lead it.
    pub fn of(
        partitions: impl Iterator<Item = (&'a Partition, i32)>,
        isolation: Isolation,
    ) -> Self {
        let before = partitions.map(|(partition, leader)| {
            let log = partition.leader().log;
            let (committed_bytes, visible_end) =
                (log.committed_bytes(), partition.visible_end(isolation));
            let was_ahead = log.committed() > visible_end;
            Before { partition, leader, log, committed_bytes, visible_end, was_ahead }
        });
        Self(before.collect(), isolation)
    }

    /// Waits until `bytes` may have arrived, or a leader has changed. There must be a partition.
    pub async fn reach(&self, bytes: u64) {
        loop {
            let commits =
                self.0.iter().map(|it| Box::pin(it.partition.progress.committed.notified()));
            let commits = Vec::from_iter(commits);
            let arrived = self.0.iter().map(|it| match it.partition.check_leader(it.leader) {
                Ok(()) if it.partition.visible_end(self.1) == it.visible_end => 0,
                Ok(()) if it.is_counted() => it.log.committed_bytes() - it.committed_bytes,
                _ => bytes,
            });
            if arrived.sum::<u64>() >= bytes {
                return;
            }
            select_all(commits).await;
        }
    }
}
