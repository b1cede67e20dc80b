//! One attempt at a fetch's response, within its byte limits and the memory budget.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use crate::api::Node;
use crate::disk::{self, FileRange};
use crate::partition::{Ends, Isolation, Partition, Read, ReadError};
use crate::record::{Aborted, Limit, Offset};
use crate::tier::Excerpt;
use crate::wire::fetch::{AbortedTransaction, ResponsePartition};
use crate::wire::{ApiError, ErrorCode, Payload};

/// Up to this size, a copy costs less than the calls and packets that `sendfile` adds.
const COPY_BYTES_MAX: usize = 32 << 10;
/// One response's share of the files that may be kept open. Further partitions are copied.
const FILES_MAX: usize = 64;
/// A network thread reads so many partitions at most, since other connections wait for it.
const PROMPT_READS_MAX: usize = 64;

/// One partition of the request.
pub(super) struct Wanted {
    pub partition: Result<Arc<Partition>, ErrorCode>,
    pub offset: Offset,
    pub bytes_max: usize,
    /// The broker that was asked.
    pub leader: i32,
    pub isolation: Isolation,
    /// Older clients crash on one that comes alone, or go back to the log's start.
    pub takes_empty_batch: bool,
}

/// One attempt at a response.
#[derive(Default)]
pub(super) struct Gathered {
    pub partitions: Vec<ResponsePartition>,
    pub disk_bytes: usize,
    pub tier_bytes: usize,
    /// The indexes of the partitions that were read from there, in order.
    pub from_tier: Vec<usize>,
    files: usize,
    /// There is an error, or more data than was taken, so waiting would add nothing.
    pub is_final: bool,
    pub is_downloading: bool,
    /// Some data was left out for want of memory or descriptors.
    pub is_starved: bool,
}

pub(super) async fn gather(node: &Arc<Node>, wanted: &Arc<[Wanted]>, bytes_max: usize) -> Gathered {
    let mut gathered = Gathered::default();
    let mut unread = VecDeque::new();
    for (index, wanted) in wanted.iter().enumerate() {
        let mut answer = ResponsePartition::default();
        let has_more = survey(wanted, &mut answer).inspect_err(|&code| answer.error_code = code);
        gathered.is_final |= has_more.is_err();
        gathered.partitions.push(answer);
        unread.extend((has_more == Ok(true)).then_some(index));
    }
    disk::from_cache(|| {
        for _ in 0..unread.len().min(PROMPT_READS_MAX) {
            if unread.pop_front_if(|index| gathered.take(node, wanted, *index, bytes_max)).is_none()
            {
                break;
            }
        }
    });
    if unread.is_empty() {
        return gathered;
    }
    let (node, wanted) = (node.clone(), wanted.clone());
    disk::run(move || {
        unread.into_iter().for_each(|index| _ = gathered.take(&node, &wanted, index, bytes_max));
        gathered
    })
    .await
}

/// Fills in the partition's offsets, and says whether it has a batch to give.
fn survey(wanted: &Wanted, answer: &mut ResponsePartition) -> Result<bool, ErrorCode> {
    let partition = wanted.partition.as_ref().map_err(|&code| code)?;
    partition.check_leader(wanted.leader).map_err(|error| error.code)?;
    let ends = partition.ends();
    (answer.high_watermark, answer.last_stable_offset) =
        (ends.high_watermark, ends.last_stable_offset);
    answer.aborted_transactions = (wanted.isolation == Isolation::ReadCommitted).then(Vec::new);
    answer.log_start_offset = partition.log_start();
    match ends.visible(wanted.isolation) {
        end if end == wanted.offset => Ok(false),
        end if partition.spans(wanted.offset) => Ok(wanted.offset < end),
        _ => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
    }
}

impl Gathered {
    /// Whether no partition's offsets have moved since, which takes far less than another attempt.
    /// The last stable offset moves only with one of the other two.
    pub fn is_current(&self, wanted: &[Wanted]) -> bool {
        wanted.iter().zip(&self.partitions).all(|(wanted, answer)| {
            wanted.partition.as_ref().is_ok_and(|it| {
                it.high_watermark() == answer.high_watermark
                    && it.log_start() == answer.log_start_offset
            })
        })
    }

    /// Returns false, and has changed nothing, if the partition must be read by a thread that may wait.
    fn take(&mut self, node: &Node, wanted: &[Wanted], index: usize, bytes_max: usize) -> bool {
        match self.read(node, &wanted[index], index, bytes_max) {
            Ok(()) => {}
            Err(ReadError::Disk(error)) if error.is_uncached() => return false,
            Err(error) => {
                self.partitions[index].error_code = ApiError::from(error).code;
                self.is_final = true;
            }
        }
        true
    }

    fn read(
        &mut self,
        node: &Node,
        wanted: &Wanted,
        index: usize,
        bytes_max: usize,
    ) -> Result<(), ReadError> {
        let Ok(partition) = &wanted.partition else { return Ok(()) };
        let taken = self.disk_bytes + self.tier_bytes;
        let ResponsePartition { high_watermark, last_stable_offset, .. } = self.partitions[index];
        let limit = Limit {
            end_offset: Ends { high_watermark, last_stable_offset }.visible(wanted.isolation),
            bytes: wanted.bytes_max.min(bytes_max.saturating_sub(taken)),
            at_least_one: taken == 0,
        };
        if limit.bytes == 0 && !limit.at_least_one {
            self.is_final = true;
            return Ok(());
        }
        let Wanted { offset, isolation, .. } = *wanted;
        let (records, aborted) =
            match node.partitions.read(partition, offset, limit, isolation, node.clock.now())? {
                read if read.is_empty_batch() && !wanted.takes_empty_batch => return Ok(()),
                Read::Disk { range, next_offset, aborted } => {
                    let payload = self.payload(node, range)?;
                    self.is_final |= next_offset < limit.end_offset && taken + payload.len() > 0;
                    self.disk_bytes += payload.len();
                    (payload, aborted)
                }
                Read::Tier(Excerpt { batches, aborted, .. }) => {
                    self.is_final = true;
                    self.tier_bytes += batches.len();
                    self.from_tier.push(index);
                    (Payload::Memory(detach(node, batches)), aborted)
                }
                Read::Downloading => {
                    self.is_downloading = true;
                    return Ok(());
                }
            };
        let answer = &mut self.partitions[index];
        if let Some(listed) = answer.aborted_transactions.as_mut().filter(|_| !records.is_empty()) {
            listed.extend(aborted.iter().map(|&Aborted { producer_id, first_offset, .. }| {
                AbortedTransaction { producer_id, first_offset }
            }));
        }
        answer.records = records;
        Ok(())
    }

    fn payload(&mut self, node: &Node, range: FileRange) -> disk::Result<Payload> {
        let copy = |range: &FileRange| {
            let lease = node.budget.try_copy(range.len)?;
            Some(range.read().map(|bytes| Payload::Memory(lease.attach(bytes))))
        };
        if let Some(copied) = Some(&range).filter(|it| it.len <= COPY_BYTES_MAX).and_then(copy) {
            return copied;
        }
        match node.budget.try_file().filter(|_| self.files < FILES_MAX) {
            Some(permit) => {
                self.files += 1;
                Ok(Payload::File(FileRange { _permit: Some(permit.into()), ..range }))
            }
            // Clients and sessions rotate partitions, so one that is left out has its turn next.
            None => {
                disk::may_wait()?;
                copy(&range).unwrap_or_else(|| {
                    self.is_starved = true;
                    Ok(Payload::default())
                })
            }
        }
    }
}

/// A few batches from the tier are copied, so that they do not pin their whole chunk.
fn detach(node: &Node, batches: Bytes) -> Bytes {
    let lease = Some(batches.len())
        .filter(|&len| len <= COPY_BYTES_MAX)
        .and_then(|len| node.budget.try_copy(len));
    lease.map(|lease| lease.attach(batches.to_vec())).unwrap_or(batches)
}
