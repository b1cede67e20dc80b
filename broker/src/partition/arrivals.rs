//! Counts what becomes readable in some partitions, which saves a long poll from reading everything
//! again at each append.

use std::sync::Arc;

use futures_util::future::select_all;

use super::Partition;
use crate::log::Log;
use crate::record::Offset;

pub(crate) struct Arrivals<'a>(Vec<Before<'a>>);

struct Before<'a> {
    partition: &'a Partition,
    leader: i32,
    log: Arc<Log>,
    committed_bytes: u64,
    high_watermark: Offset,
    /// The leader had committed more than the others, and so its count says too little.
    was_ahead: bool,
}

impl<'a> Arrivals<'a> {
    /// From now on, in partitions that each come with the broker that is taken to lead it.
    pub fn of(partitions: impl Iterator<Item = (&'a Partition, i32)>) -> Self {
        let before = partitions.map(|(partition, leader)| {
            let log = partition.leader().log;
            let (committed_bytes, high_watermark) =
                (log.committed_bytes(), partition.high_watermark());
            let was_ahead = log.committed() > high_watermark;
            Before { partition, leader, log, committed_bytes, high_watermark, was_ahead }
        });
        Self(before.collect())
    }

    /// Waits until `bytes` may have arrived, or a leader has changed. There must be a partition.
    pub async fn reach(&self, bytes: u64) {
        loop {
            let commits =
                self.0.iter().map(|it| Box::pin(it.partition.progress.committed.notified()));
            let commits = Vec::from_iter(commits);
            let arrived = self.0.iter().map(|it| match it.partition.check_leader(it.leader) {
                Ok(()) if it.partition.high_watermark() == it.high_watermark => 0,
                Ok(()) if !it.was_ahead => it.log.committed_bytes() - it.committed_bytes,
                _ => bytes,
            });
            if arrived.sum::<u64>() >= bytes {
                return;
            }
            select_all(commits).await;
        }
    }
}
