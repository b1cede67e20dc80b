//! Gives a batch its offsets, hands it to the replicas, and tells when it may be acknowledged.

use super::{Crew, Head, Partition};
use crate::clock::UnixMillis;
use crate::config::TopicConfig;
use crate::log::{Admission, Append, Layout, SequenceError};
use crate::record::{Batch, Header, Offset};
use crate::wire::{ApiError, ErrorCode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Acks {
    /// In the leader's page cache.
    Written,
    /// As safe as the topic asks, on every replica that is in sync.
    Committed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Appended {
    pub base_offset: Offset,
    pub end_offset: Offset,
    pub max_timestamp: UnixMillis,
    /// The batch had been appended before, and this is where.
    pub is_retry: bool,
}

impl Partition {
    /// Queues a checked batch. Calls take effect in their order, and never wait. A transactional
    /// one must have been checked with its coordinator, atomically with this call.
    pub fn append(
        &self,
        batch: Batch,
        config: &TopicConfig,
        now: UnixMillis,
    ) -> Result<Appended, ApiError> {
        let mut head = self.head.lock();
        let crew = self.crew();
        self.check_writable(&crew)?;
        Ok(match head.history.admit(&batch.header, head.tail.end_offset())? {
            Admission::New => {
                // Or a power cut could take it, and its transaction still commit elsewhere.
                let durable = config.durable || batch.header.is_transactional();
                self.enqueue(&mut head, &crew, batch, (self.layout(config), durable), now)
            }
            Admission::Retry { base_offset, max_timestamp } => {
                let end_offset = base_offset + Offset::from(batch.header.record_count);
                Appended { base_offset, end_offset, max_timestamp, is_retry: true }
            }
        })
    }

    /// Under the head's lock, so that batches reach each volume in the order of their offsets.
    pub(super) fn enqueue(
        &self,
        head: &mut Head,
        crew: &Crew,
        mut batch: Batch,
        (layout, durable): (Layout, bool),
        now: UnixMillis,
    ) -> Appended {
        (batch.header.base_offset, batch.header.leader_epoch) =
            (head.tail.end_offset(), crew.leader_epoch);
        let header @ Header { base_offset, max_timestamp, .. } = batch.header;
        let slot = head.tail.place(&header, &layout, now);
        head.history.add(&header, &batch.records, slot);
        self.written.add(header.size, now);
        self.records.add(header.record_count as usize, now);
        head.backlogs.iter_mut().for_each(|it| it.appends.push((batch.clone(), slot, durable)));
        let copies = std::iter::repeat_n(batch, crew.replicas.len());
        for (replica, batch) in crew.replicas.iter().zip(copies) {
            replica.volume.append(Append { log: replica.log.clone(), batch, slot, durable }, now);
        }
        Appended { base_offset, end_offset: header.end_offset(), max_timestamp, is_retry: false }
    }

    /// Fails with `refusal`, which the producer will retry, unless the batch is stored already.
    pub fn turn_away(
        &self,
        header: &Header,
        refusal: ApiError,
        now: UnixMillis,
    ) -> Result<(), ApiError> {
        let mut head = self.head.lock();
        match head.history.admit(header, head.tail.end_offset()) {
            Ok(Admission::Retry { .. }) => return Ok(()),
            Ok(Admission::New) => head.history.producers.await_again(header, now),
            Err(_) => {}
        }
        Err(refusal)
    }

    /// Waits until everything below `end_offset` has come as far as `acks` asks.
    pub async fn acknowledge(&self, end_offset: Offset, acks: Acks) -> Result<(), ApiError> {
        loop {
            let (progress, reached) = match acks {
                Acks::Written => (self.progress.written.notified(), self.leader().log.written()),
                Acks::Committed => (self.progress.committed.notified(), self.committed()),
            };
            if reached >= end_offset {
                return Ok(());
            }
            self.check_writable(&self.crew())?;
            if acks == Acks::Written {
                self.crew().replicas[0].volume.hurry();
            }
            progress.await;
        }
    }

    /// Fails with `code` if too few replicas are in sync for `acks=all`.
    pub fn check_in_sync(&self, wanted: usize, code: ErrorCode) -> Result<(), ApiError> {
        let crew = self.crew();
        if crew.has_in_sync(wanted) {
            return Ok(());
        }
        let message =
            format!("{} replica(s) are in sync, and min.insync.replicas is {wanted}", crew.in_sync);
        Err(ApiError::new(code, message))
    }

    pub fn layout(&self, config: &TopicConfig) -> Layout {
        // Each partition keeps one share of the jitter, which is enough to spread their rolls.
        let share = self.id.topic.as_u64_pair().1
            ^ (self.id.partition as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let jitter = share.checked_rem(config.segment_jitter_ms.min(config.segment_ms) as u64);
        Layout {
            segment_bytes: config.segment_bytes,
            segment_ms: config.segment_ms - jitter.unwrap_or(0) as i64,
            index_bytes: config.segment_index_bytes,
            index_interval_bytes: config.index_interval_bytes,
        }
    }

    /// While any of the crew works, the failure of another is only a reason to wait.
    pub(super) fn check_writable(&self, crew: &Crew) -> Result<(), ApiError> {
        if let Some(refusal) = self.closed().or(crew.refusal.as_ref()) {
            return Err(refusal.clone());
        }
        if crew.replicas.iter().any(|replica| replica.volume.fuse.is_intact()) {
            return Ok(());
        }
        let id = crew.replicas[0].volume.id;
        let message = format!("volume {id} has failed; the broker's log says why");
        Err(ApiError::new(ErrorCode::KAFKA_STORAGE_ERROR, message))
    }
}

impl From<SequenceError> for ApiError {
    fn from(error: SequenceError) -> Self {
        let code = match error {
            SequenceError::OutOfOrder { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            SequenceError::StaleEpoch { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            SequenceError::InTransaction => ErrorCode::INVALID_TXN_STATE,
        };
        Self::new(code, error.to_string())
    }
}
