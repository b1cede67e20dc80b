//! Reads by offset and by time, from whichever of the disk and the tier has the data.
//!
//! A segment may leave the disk at any moment, but only after the catalog lists its remote copy
//! or a later log start. So the disk is always asked first and the catalog second.

use std::sync::Arc;
use std::task::Poll;

use super::{Isolation, Partition, Partitions, Replica};
use crate::clock::UnixMillis;
use crate::disk::{self, FileRange, StorageError};
use crate::log::{Log, Segment, Summary};
use crate::record::{Aborted, Found, HEADER_BYTES, Header, Limit, NO_TIMESTAMP, Offset};
use crate::tier::{Excerpt, Reader, TierError};
use crate::wire::{ApiError, ErrorCode};

/// Batches, with the aborted transactions among them if the read was `read_committed`.
pub(crate) enum Read {
    Disk {
        range: FileRange,
        next_offset: Offset,
        aborted: Vec<Aborted>,
    },
    Tier(Excerpt),
    /// Ask again when the tier's reader reports progress.
    Downloading,
}

impl Read {
    /// Whether it is one batch without records, as it can be only at the end of a log.
    pub fn is_empty_batch(&self) -> bool {
        match self {
            Self::Disk { range, .. } => range.len == HEADER_BYTES,
            Self::Tier(excerpt) => excerpt.batches.len() == HEADER_BYTES,
            Self::Downloading => false,
        }
    }
}

/// What one segment has for a read.
enum Step {
    Found(Read),
    /// Only a batch without records. Some clients never get past an answer like that.
    NothingBefore(Offset),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the offset is outside the log")]
    OutOfRange,
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error(transparent)]
    Tier(#[from] TierError),
}

impl From<ReadError> for ApiError {
    fn from(error: ReadError) -> Self {
        let code = match error {
            ReadError::OutOfRange => ErrorCode::OFFSET_OUT_OF_RANGE,
            ReadError::Disk(_) | ReadError::Tier(_) => ErrorCode::KAFKA_STORAGE_ERROR,
        };
        Self::new(code, error.to_string())
    }
}

impl Partition {
    /// Whether a fetch may ask for `offset`.
    pub fn spans(&self, offset: Offset) -> bool {
        (self.log_start()..=self.leader().log.written()).contains(&offset)
    }
}

/// Blocks.
fn read_local(
    log: &Log,
    segment: &Segment,
    from: Offset,
    limit: Limit,
    isolation: Isolation,
) -> disk::Result<Step> {
    let summary @ Summary { rewrite, end_offset, .. } = segment.summary();
    let is_empty = summary.is_gap() || rewrite.is_some_and(|it| from >= it.records_end);
    if is_empty && end_offset < limit.end_offset {
        return Ok(Step::NothingBefore(end_offset));
    }
    let (range, next_offset) = segment.locate(from, limit)?;
    let aborted = match isolation {
        Isolation::ReadCommitted => log.aborted(segment, from..next_offset)?,
        Isolation::ReadUncommitted => Vec::new(),
    };
    Ok(Step::Found(Read::Disk { range, next_offset, aborted }))
}

impl Partitions {
    /// Batches from the one that holds offset `from`, which must be below the limit. That must not
    /// be past what `isolation` shows. Blocks, unless it is [`disk::from_cache`].
    pub fn read(
        &self,
        partition: &Partition,
        from: Offset,
        limit: Limit,
        isolation: Isolation,
        now: UnixMillis,
    ) -> Result<Read, ReadError> {
        let note = |base_offset| partition.reads.note_segment(base_offset, now);
        self.read_noting(partition, from, limit, isolation, now, note)
    }

    /// A [read](Self::read) that policies do not learn of, since it is no consumer's.
    pub fn browse(
        &self,
        partition: &Partition,
        from: Offset,
        limit: Limit,
        isolation: Isolation,
        now: UnixMillis,
    ) -> Result<Read, ReadError> {
        self.read_noting(partition, from, limit, isolation, now, drop)
    }

    fn read_noting(
        &self,
        partition: &Partition,
        mut from: Offset,
        limit: Limit,
        isolation: Isolation,
        now: UnixMillis,
        note_segment: impl Fn(Offset),
    ) -> Result<Read, ReadError> {
        let Replica { log, volume, .. } = partition.leader();
        loop {
            let read = match log.segment_at(from) {
                Some(segment) => {
                    // A miss starts a read-ahead, which waits for room in the disk's queue.
                    if volume.fuse.is_in_trouble() {
                        disk::may_wait()?;
                    }
                    note_segment(segment.base_offset);
                    let read = read_local(&log, &segment, from, limit, isolation);
                    // What is known of its aborts may have gone with it.
                    if !log.holds(&segment) {
                        continue;
                    }
                    read.map_err(|error| self.report(&segment, error))?
                }
                None => self.read_remote(partition, from, limit, isolation, now, &note_segment)?,
            };
            match read {
                // The same goes for records that were deleted meanwhile.
                _ if from < partition.log_start() => return Err(ReadError::OutOfRange),
                Step::Found(read) => return Ok(read),
                Step::NothingBefore(offset) => from = offset,
            }
        }
    }

    fn read_remote(
        &self,
        partition: &Partition,
        from: Offset,
        limit: Limit,
        isolation: Isolation,
        now: UnixMillis,
        note_segment: impl Fn(Offset),
    ) -> Result<Step, ReadError> {
        let catalog = self.catalog.read();
        let remote = catalog.extent(partition.id).remote_from(from);
        let remote: Vec<_> = remote.iter().take(Reader::SEGMENTS_AHEAD).copied().collect();
        drop(catalog);
        let first = remote.split_first().filter(|(first, _)| first.object.base_offset <= from);
        let (segment, following) = first.ok_or(ReadError::OutOfRange)?;
        note_segment(segment.object.base_offset);
        let mut excerpt = match self.tier.read(segment, following, from, limit) {
            Poll::Pending => return Ok(Step::Found(Read::Downloading)),
            Poll::Ready(Ok(excerpt)) => excerpt,
            Poll::Ready(Err(error)) => {
                self.gap_for(error, partition, segment, from..limit.end_offset, now)?
            }
        };
        excerpt.aborted = match isolation {
            // The object cannot tell of a transaction that was still open when it was uploaded.
            Isolation::ReadCommitted => {
                let offsets = from..excerpt.next_offset;
                let spanning = partition.peek(|_, history| history.transactions.spanning(&offsets));
                Aborted::within(&offsets, excerpt.aborted.into_iter().chain(spanning))
            }
            Isolation::ReadUncommitted => Vec::new(),
        };
        Ok(match Header::parse(&excerpt.batches) {
            Ok(first) if first.record_count == 0 && first.end_offset() < limit.end_offset => {
                Step::NothingBefore(first.end_offset())
            }
            _ => Step::Found(Read::Tier(excerpt)),
        })
    }

    /// The first committed record whose time is `target` or later.
    pub async fn find_time(
        &self,
        partition: &Arc<Partition>,
        target: UnixMillis,
    ) -> Result<Option<Found>, ReadError> {
        let high_watermark = partition.high_watermark();
        let mut from = partition.log_start();
        while from < high_watermark {
            let log = partition.leader().log;
            let local = log.segments_from(from);
            let local_start = local[0].base_offset;
            let remote = (self.catalog.read().extent(partition.id).remote_from(from).iter())
                .take_while(|segment| segment.end_offset <= local_start)
                .find(|segment| segment.max_timestamp >= target)
                .copied();
            let found;
            if let Some(segment) = remote {
                found = self.tier.find_time(&segment, from, target).await?;
                from = segment.end_offset;
            } else if let Some(segment) = local.into_iter().find(|segment| {
                let summary = segment.summary();
                summary.max_timestamp >= target && summary.size > 0
            }) {
                let (reading, end_offset) = (segment.clone(), segment.summary().end_offset);
                let searched = disk::run(move || reading.find_time(from, target)).await;
                if searched.is_err() && !log.holds(&segment) {
                    from = from.max(partition.log_start());
                    continue;
                }
                found = searched.map_err(|error| self.report(&segment, error))?;
                from = end_offset;
            } else {
                break;
            }
            if let Some(found) = found {
                return Ok((found.offset < high_watermark).then_some(found));
            }
        }
        Ok(None)
    }

    /// The first record with the largest timestamp (KIP-734).
    pub async fn find_max_time(
        &self,
        partition: &Arc<Partition>,
    ) -> Result<Option<Found>, ReadError> {
        let log_start = partition.log_start();
        let local = partition.leader().log.segments_from(log_start);
        let local_times = local.iter().map(|segment| segment.summary().max_timestamp);
        let remote_time = (self.catalog.read().extent(partition.id).remote_from(log_start).iter())
            .map(|segment| segment.max_timestamp)
            .max();
        let Some(target) = local_times.chain(remote_time).max().filter(|&it| it > NO_TIMESTAMP)
        else {
            return Ok(None);
        };
        // The record may have been written a moment ago, and be waiting for its sync.
        _ = partition.acknowledge(partition.leader().log.written(), super::Acks::Committed).await;
        if let Some(found) = self.find_time(partition, target).await? {
            return Ok(Some(found));
        }
        // It is below the log's start, in a segment that also has later offsets.
        let (mut best, mut times) = (None, 0..target);
        while !times.is_empty() {
            let middle = times.start.midpoint(times.end - 1);
            match self.find_time(partition, middle).await? {
                Some(found) => {
                    (best, times.start) = (Some(found), found.timestamp.saturating_add(1))
                }
                None => times.end = middle,
            }
        }
        Ok(best)
    }
}
