//! Reads a page of a partition's records, from the disk or the tier.
//!
//! This is no consumer's read: policies do not learn of it, and it is in no throughput.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::record::{Record, Source, Transaction};
use super::{Browser, bad_request, list};
use crate::clock::UnixMillis;
use crate::disk;
use crate::http::{Refusal, Reply};
use crate::lifecycle::Core;
use crate::partition::{Ends, Isolation, Partition, Partitions, Read, ReadError};
use crate::record::{self, Aborted, BatchError, Header, Limit, Marker, Offset, Unpacked};
use crate::wire::ApiError;

/// Of keys, values and headers. Each record that is asked for has an equal share.
const PAGE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 256 << 10;
/// What one pass reads and decompresses, unless a single batch is larger.
const WORK_BYTES_MAX: usize = 64 << 20;
const PATIENCE: Duration = Duration::from_secs(20);
const TOO_SLOW: &str = "the records did not arrive in time; check the disk, or the store";
const SCRUB: &str =
    "; `ottla volume scrub` mends it from another copy, or else takes the partition offline";
/// Room in the tier's cache can come free without a word.
const DOWNLOAD_POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    topic: String,
    partition: u32,
    offset: Option<Offset>,
    time: Option<UnixMillis>,
    before: Option<Offset>,
    limit: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct Page {
    log_start_offset: Offset,
    high_watermark: Offset,
    #[serde(flatten)]
    stretch: Stretch,
}

/// Every record from one offset up to another.
#[derive(Serialize)]
struct Stretch {
    first_offset: Offset,
    next_offset: Offset,
    items: VecDeque<Record>,
}

/// Which records stay, of more than the limit.
#[derive(Clone, Copy, PartialEq)]
enum Keep {
    First,
    Last,
}

#[derive(Clone)]
struct Reader {
    browser: Arc<Browser>,
    partition: Arc<Partition>,
    log_start: Offset,
    ends: Ends,
    limit: usize,
}

/// One pass over some offsets.
struct Scan {
    reader: Reader,
    found: Stretch,
    end_offset: Offset,
    keep: Keep,
    work_bytes_left: usize,
}

pub(super) async fn list(
    State(browser): State<Arc<Browser>>,
    Query(wanted): Query<Wanted>,
) -> Reply<Page> {
    let topic = browser.core().partitions.topic(&wanted.topic)?;
    let served = topic.partitions.get(wanted.partition as usize).cloned();
    let partition = served.ok_or_else(Partitions::unknown)??;
    let limit = list::limit(wanted.limit)?;
    let (log_start, ends) = (partition.log_start(), partition.ends());
    let reader = Reader { browser, partition, log_start, ends, limit };
    timeout(PATIENCE, reader.page(wanted)).await.map_err(|_| unavailable(TOO_SLOW))?.map(Json)
}

fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause)
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        ApiError::from(error).into()
    }
}

impl Reader {
    /// An offset outside the log stands for the nearer end of it.
    async fn page(self, wanted: Wanted) -> Result<Page, Refusal> {
        let end = self.ends.high_watermark;
        let within = |offset: Offset| offset.max(self.log_start).min(end);
        let stretch = match (wanted.offset, wanted.time, wanted.before) {
            (Some(offset), None, None) => self.starting_at(within(offset)).await?,
            (None, Some(time), None) => {
                self.starting_at(self.find_time(time).await?.map_or(end, within)).await?
            }
            (None, None, before) => self.before(before.map_or(end, within)).await?,
            _ => return Err(bad_request("give only one of offset, time and before")),
        };
        Ok(Page { log_start_offset: self.log_start, high_watermark: end, stretch })
    }

    async fn find_time(&self, time: UnixMillis) -> Result<Option<Offset>, Refusal> {
        let place = self.browser.seeking.clone().acquire_owned().await;
        let Self { browser, partition, .. } = self.clone();
        // In a task of its own, which keeps the place even while a disk hangs.
        let search = async move {
            let _place = place;
            browser.core().partitions.find_time(&partition, time).await
        };
        let found = self.browser.core().tasks.finish(search).await.ok_or_else(Core::stopping)??;
        Ok(found.map(|it| it.offset))
    }

    async fn starting_at(&self, offset: Offset) -> Result<Stretch, Refusal> {
        Ok(self.scan(offset..self.ends.high_watermark, Keep::First, WORK_BYTES_MAX).await?.found)
    }

    /// It starts later if large batches use up the work before `end`. And compaction leaves gaps, so
    /// it looks further and further back until the page is full.
    async fn before(&self, end: Offset) -> Result<Stretch, Refusal> {
        let last = |span: Offset| end.saturating_sub(span).max(self.log_start).min(end)..end;
        let mut span = self.limit as Offset;
        let mut best = self.scan(last(span), Keep::Last, WORK_BYTES_MAX).await?;
        while best.found.next_offset < end && span > 1 {
            span = (best.found.next_offset - last(span).start).clamp(1, span / 2);
            best = self.scan(last(span), Keep::Last, WORK_BYTES_MAX).await?;
        }
        while best.found.items.len() < self.limit && best.found.first_offset > self.log_start {
            span = span.saturating_mul(4);
            let wider = self.scan(last(span), Keep::Last, best.work_bytes_left).await?;
            if wider.found.next_offset < end {
                break;
            }
            best = wider;
        }
        Ok(best.found)
    }

    async fn scan(
        &self,
        Range { start, end: end_offset }: Range<Offset>,
        keep: Keep,
        work_bytes_left: usize,
    ) -> Result<Scan, Refusal> {
        let found = Stretch { first_offset: start, next_offset: start, items: VecDeque::new() };
        let mut scan = Scan { reader: self.clone(), found, end_offset, keep, work_bytes_left };
        while !scan.is_over() {
            let place = self.browser.reading.clone().acquire_owned().await;
            let progress = self.browser.core().partitions.tier.progress.notified();
            let has_read;
            // The place goes with the work, which may outlast the request.
            (has_read, scan) = disk::run(move || ((scan.read(), scan), place).0).await;
            if !has_read? {
                _ = timeout(DOWNLOAD_POLL_INTERVAL, progress).await;
            }
        }
        Ok(scan)
    }
}

impl Scan {
    fn is_full(&self) -> bool {
        self.keep == Keep::First && self.found.items.len() == self.reader.limit
    }

    fn is_over(&self) -> bool {
        self.found.next_offset >= self.end_offset || self.is_full() || self.work_bytes_left == 0
    }

    /// Whether there were batches, rather than a download to wait for. Blocks.
    fn read(&mut self) -> Result<bool, Refusal> {
        let Reader { browser, partition, ends, .. } = &self.reader;
        let (core, from) = (browser.core(), self.found.next_offset);
        let is_stable = from < ends.last_stable_offset;
        let isolation =
            if is_stable { Isolation::ReadCommitted } else { Isolation::ReadUncommitted };
        let limit =
            Limit { end_offset: ends.visible(isolation), bytes: READ_BYTES, at_least_one: true };
        let (source, batches, aborted, next_offset) =
            match core.partitions.browse(partition, from, limit, isolation, core.clock.now())? {
                Read::Disk { range, next_offset, aborted } => {
                    (Source::Disk, Bytes::from(range.read()?), aborted, next_offset)
                }
                Read::Tier(it) => (Source::Tier, it.batches, it.aborted, it.next_offset),
                Read::Downloading => return Ok(false),
            };
        // Even a read that finds nothing counts, so that every scan ends.
        self.spend(READ_BYTES / 16);
        for batch in record::batches(&batches) {
            let taken = batch.and_then(|(header, records)| {
                header.check_crc(records)?;
                let transaction = transaction(&header, records, is_stable.then_some(&aborted[..]));
                self.take((&header, source, transaction), records)
            });
            if let Err(cause) = taken {
                let (offset, remedy) =
                    (self.found.next_offset, if source == Source::Disk { SCRUB } else { "" });
                return Err(unavailable(format!("offset {offset} is damaged: {cause}{remedy}")));
            }
            if self.is_over() {
                return Ok(true);
            }
        }
        self.reach(next_offset);
        Ok(true)
    }

    fn take(
        &mut self,
        batch @ (header, ..): (&Header, Source, Option<Transaction>),
        records: &[u8],
    ) -> Result<(), BatchError> {
        let (unpacked, limit) = (Unpacked::new(header, records)?, self.reader.limit);
        self.spend(header.size.max(unpacked.plain().len()));
        for stored in unpacked.records() {
            let stored = stored?;
            if !(self.found.next_offset..self.end_offset).contains(&stored.offset) {
                continue;
            }
            self.found.items.push_back(Record::new(batch, &stored, PAGE_BYTES / limit)?);
            self.reach(stored.offset + 1);
            if self.is_full() {
                return Ok(());
            }
            if self.found.items.len() > limit
                && let Some(dropped) = self.found.items.pop_front()
            {
                self.found.first_offset = dropped.offset + 1;
            }
        }
        self.reach(header.end_offset());
        Ok(())
    }

    fn reach(&mut self, offset: Offset) {
        self.found.next_offset = offset.min(self.end_offset).max(self.found.next_offset);
    }

    fn spend(&mut self, bytes: usize) {
        self.work_bytes_left = self.work_bytes_left.saturating_sub(bytes);
    }
}

/// What is `aborted` is known only below the last stable offset.
fn transaction(batch: &Header, records: &[u8], aborted: Option<&[Aborted]>) -> Option<Transaction> {
    let offsets = batch.base_offset..batch.end_offset();
    let has_batch = |it: &Aborted| it.producer_id == batch.producer_id && it.overlaps(&offsets);
    Some(match (Marker::of(batch, records), aborted) {
        (Some(marker), _) if marker.commit => Transaction::CommitMarker,
        (Some(_), _) => Transaction::AbortMarker,
        _ if !batch.is_transactional() => return None,
        (None, None) => Transaction::Pending,
        (None, Some(aborted)) if aborted.iter().any(has_batch) => Transaction::Aborted,
        (None, Some(_)) => Transaction::Committed,
    })
}
