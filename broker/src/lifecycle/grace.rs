//! The grace period: what a custom retention policy deletes is kept a while, in case it was wrong.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Core, Lifecycle};
use crate::catalog::Record;
use crate::disk::Result;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Lifecycle {
    pub(super) async fn keep_ending_graces(self: Arc<Self>) {
        loop {
            match self.grace_pass().await {
                Ok(true) => {}
                Ok(false) => self.grace_begun.notified().await,
                // That has been reported, and will be over only when a volume returns.
                Err(_) if self.core.catalog.failure().is_some() => {}
                Err(error) => tracing::error!(%error, "cannot free what was deleted"),
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    /// Ends the graces that are over or in the way, and says whether any is left.
    pub async fn grace_pass(&self) -> Result<bool> {
        let _moving = self.moving_starts.lock().await;
        self.core.catalog.failure().map_or(Ok(()), Err)?;
        self.end_graces(self.core.expired_graces()).await?;
        self.make_room().await?;
        Ok(self.take_stock().await)
    }

    /// Brings the gauge up to date, and says whether anything is in grace.
    pub(super) async fn take_stock(&self) -> bool {
        let kept = self.blocking(Core::all_kept).await;
        let bytes: u64 = kept.iter().map(|kept| kept.bytes()).sum();
        self.core.metrics.grace_bytes.set(bytes.try_into().unwrap_or(i64::MAX));
        !kept.is_empty()
    }

    pub(super) async fn end_graces(&self, records: Vec<Record>) -> Result<()> {
        if !records.is_empty() {
            self.core.catalog.commit(records).await?;
            self.sweep_wanted.notify_one();
        }
        self.remove_deleted().await;
        Ok(())
    }
}

impl Core {
    fn expired_graces(&self) -> Vec<Record> {
        let (catalog, now) = (self.catalog.read(), self.clock.now());
        let expired = catalog.extents().filter_map(|(log, extent)| {
            let (last, _) = extent.graces().take_while(|&(_, until)| until <= now).last()?;
            tracing::info!(
                topic = catalog.topic_by_id(log.topic).map(|topic| &topic.name),
                partition = log.partition,
                first_offset = extent.kept_start(),
                last_offset = last.end - 1,
                "grace period over"
            );
            Some(Record::GraceEnded { log, below: last.end })
        });
        expired.collect()
    }
}
