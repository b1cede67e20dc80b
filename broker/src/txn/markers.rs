//! Tells the participants of each decided transaction how it ended, for as long as that takes.
//!
//! A marker that is written twice does no harm, because the id's next transaction cannot begin
//! before this one is recorded as complete. So after a restart all of them are simply written again.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use super::{Entry, Participant, Phase, Producer, Transactions};
use crate::log::LogId;
use crate::partition::{Acks, Partitions};
use crate::record::Marker;
use crate::throttle::throttled;
use crate::wire::{ApiError, ErrorCode};

const RETRY_PAUSE_MIN: Duration = Duration::from_millis(10);
const RETRY_PAUSE_MAX: Duration = Duration::from_millis(500);
const WARN_AFTER: Duration = Duration::from_secs(5);

/// In Kafka, this fences a coordinator that has been replaced. Here none can outlive its successor.
const COORDINATOR_EPOCH: i32 = 0;

pub(crate) fn marker(Producer { id, epoch }: Producer, commit: bool) -> Marker {
    Marker { producer_id: id, producer_epoch: epoch, commit, coordinator_epoch: COORDINATOR_EPOCH }
}

impl Transactions {
    pub(super) async fn keep_marking(&self, partitions: &Partitions) {
        let (mut under_way, mut work) = (HashSet::new(), FuturesUnordered::new());
        loop {
            for id in &self.log.read().decided {
                if under_way.insert(id.clone()) {
                    let id = id.clone();
                    work.push(async move {
                        self.complete(&id, partitions).await;
                        id
                    });
                }
            }
            tokio::select! {
                biased;
                () = self.decided.notified() => {}
                Some(id) = work.next() => drop(under_way.take(&id)),
            }
            // One sync completes many, and one look at the state serves them all.
            while let Some(Some(id)) = work.next().now_or_never() {
                under_way.remove(&id);
            }
        }
    }

    async fn complete(&self, id: &str, partitions: &Partitions) {
        let Some(Entry { status, participants }) = self.describe(id) else { return };
        let Phase::Decided { outcome, marked_as } = status.phase else { return };
        let marker = marker(marked_as, outcome.is_commit());
        let mut work = pin!(async {
            let tell = |participant| persist(move || self.tell(participant, marker, partitions));
            join_all(participants.iter().map(tell)).await;
            persist(|| self.record_as_complete(id)).await;
        });
        if timeout(WARN_AFTER, &mut work).await.is_err() {
            throttled!(warn, %id, "a transaction is decided, and its markers wait for a volume");
            work.await;
        }
    }

    async fn tell(
        &self,
        participant: &Participant,
        marker: Marker,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        let log = match participant {
            Participant::Group(group) => return (self.mark_group)(group.clone(), marker).await,
            Participant::Partition(log) => *log,
        };
        match self.mark(log, marker, partitions).await.map_err(|error| error.code) {
            Err(_) if self.catalog.read().topic_by_id(log.topic).is_none() => Ok(()),
            // The producer has gone on to a later epoch there, which an open transaction prevents.
            Err(ErrorCode::INVALID_PRODUCER_EPOCH) => Ok(()),
            outcome => outcome,
        }
    }

    /// Queues the marker now. The future ends once it is as safe as a batch sent with `acks=all`.
    pub(super) fn mark(
        &self,
        log: LogId,
        marker: Marker,
        partitions: &Partitions,
    ) -> impl Future<Output = Result<(), ApiError>> + Send + use<> {
        let queued = partitions.get(log).ok_or_else(Partitions::leaderless).and_then(
            |(topic, partition)| {
                let min_in_sync = topic.config.min_in_sync;
                partition.check_in_sync(min_in_sync, ErrorCode::NOT_ENOUGH_REPLICAS)?;
                let appended = partition.append_marker(marker, &topic.config, self.clock.now())?;
                Ok((partition, appended.end_offset, min_in_sync))
            },
        );
        async move {
            let (partition, end_offset, min_in_sync) = queued?;
            partition.acknowledge(end_offset, Acks::Committed).await?;
            partition.check_in_sync(min_in_sync, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
        }
    }

    async fn record_as_complete(&self, id: &str) -> Result<(), ErrorCode> {
        self.change(self.turns.take(id).await, |step| step.complete()).await?;
        self.turns.ticket(id).completed().notify_waiters();
        Ok(())
    }
}

async fn persist<F: Future<Output = Result<(), ErrorCode>>>(attempt: impl Fn() -> F) {
    let mut pause = RETRY_PAUSE_MIN;
    while attempt().await.is_err() {
        sleep(pause).await;
        pause = RETRY_PAUSE_MAX.min(pause * 2);
    }
}
