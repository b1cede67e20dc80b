//! Fetch: whole batches below the high watermark or the last stable offset, from the disk or the tier, with a long poll.
//!
//! Fetch sessions (KIP-227) are declined, so every request is a full one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::{Context, Node};
use crate::disk::{self, FileRange};
use crate::partition::{Arrivals, Ends, Isolation, Partition, Read, ReadError, Source};
use crate::record::{Aborted, Limit, Offset};
use crate::tier::Excerpt;
use crate::wire::fetch::{AbortedTransaction, Request, Response, ResponsePartition, ResponseTopic};
use crate::wire::{ApiError, ErrorCode, Payload};

/// Up to this size, a copy costs less than `sendfile` and the change of thread that it takes.
const COPY_BYTES_MAX: usize = 32 << 10;
/// One response's share of the files that may be kept open. Further partitions are copied.
const FILES_MAX: usize = 64;
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// One partition of the request.
struct Wanted {
    partition: Result<Arc<Partition>, ErrorCode>,
    offset: Offset,
    bytes_max: usize,
    /// The broker that was asked.
    leader: i32,
    isolation: Isolation,
}

/// One attempt at a response.
#[derive(Default)]
struct Gathered {
    partitions: Vec<ResponsePartition>,
    disk_bytes: usize,
    tier_bytes: usize,
    files: usize,
    /// There is an error, or more data than was taken, so waiting would add nothing.
    is_final: bool,
    is_downloading: bool,
    /// Some data was left out for want of memory or descriptors.
    is_starved: bool,
}

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    if request.session_epoch > 0 {
        return Response {
            error_code: ErrorCode::FETCH_SESSION_ID_NOT_FOUND,
            ..Response::default()
        };
    }
    let wanted: Arc<[Wanted]> = resolve(cx, &request).into();
    note_reader(cx, &wanted);
    let gathered = poll(&cx.node, &wanted, &request).await;
    count_bytes(cx, &wanted, &gathered);

    let mut answers = gathered.partitions.into_iter();
    let responses = request.topics.into_iter().map(|topic| {
        let partitions =
            topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| ResponsePartition {
                partition_index: asked.partition,
                error_code: match answer.error_code {
                    ErrorCode::KAFKA_STORAGE_ERROR if cx.version < 6 => {
                        ErrorCode::NOT_LEADER_OR_FOLLOWER
                    }
                    code => code,
                },
                ..answer
            });
        ResponseTopic {
            partitions: partitions.collect(),
            topic: topic.topic,
            topic_id: topic.topic_id,
        }
    });
    Response { responses: responses.collect(), ..Response::default() }
}

fn resolve(cx: &Context, request: &Request) -> Vec<Wanted> {
    let mut wanted = Vec::new();
    for asked in &request.topics {
        let topic = cx.node.topic(&asked.topic, (cx.version >= 13).then_some(asked.topic_id));
        wanted.extend(asked.partitions.iter().map(|asked| Wanted {
            partition: match cx.partition(&topic, asked.partition, asked.current_leader_epoch) {
                Ok((topic, _)) if topic.config.zstd && cx.version < 10 => {
                    Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)
                }
                found => found.map(|(_, partition)| partition.clone()).map_err(|error| error.code),
            },
            offset: asked.fetch_offset,
            leader: cx.broker_id,
            isolation: Isolation::of(request.isolation_level),
            bytes_max: asked.partition_max_bytes.max(0) as usize,
        }));
    }
    wanted
}

/// Before the wait, so that a reader who has caught up counts too. One outside the log does not.
fn note_reader(cx: &Context, wanted: &[Wanted]) {
    let now = cx.node.clock.now();
    for Wanted { partition, offset, .. } in wanted {
        if let Some(partition) = partition.as_ref().ok().filter(|it| it.spans(*offset)) {
            partition.reads.note_fetch(&cx.presence, *offset, now);
        }
    }
}

fn count_bytes(Context { node, broker_id, .. }: &Context, wanted: &[Wanted], gathered: &Gathered) {
    node.metrics.bytes_out_from_disk.inc_by(gathered.disk_bytes as u64);
    node.metrics.bytes_out_from_tier.inc_by(gathered.tier_bytes as u64);
    let now = node.clock.now();
    if let Some(volume) = node.partitions.volumes.working(*broker_id) {
        volume.read.add(gathered.disk_bytes, now);
    }
    for (wanted, answer) in wanted.iter().zip(&gathered.partitions) {
        if let (Ok(partition), bytes @ 1..) = (&wanted.partition, answer.records.len()) {
            partition.fetched.add(bytes, now);
        }
    }
}

/// Gathers until there is enough, or the wait is over.
async fn poll(node: &Arc<Node>, wanted: &Arc<[Wanted]>, request: &Request) -> Gathered {
    let settings = &node.settings;
    let bytes_max = (request.max_bytes.max(0) as usize).min(settings.fetch_max_bytes);
    let bytes_min = request.min_bytes.max(0) as usize;
    let wait =
        Duration::from_millis(request.max_wait_ms.max(0) as u64).min(settings.connection_max_idle);
    let started = Instant::now();

    loop {
        let download = node.partitions.tier.progress.notified();
        let arrivals = Arrivals::of(
            wanted.iter().flat_map(|it| Some((&**it.partition.as_ref().ok()?, it.leader))),
            Isolation::of(request.isolation_level),
        );
        let gathered = gather(node, wanted, bytes_max).await;
        let bytes = gathered.disk_bytes + gathered.tier_bytes;
        // An empty answer in the middle of history is no use, so the tier gets time of its own.
        let awaits_tier = gathered.is_downloading && bytes == 0;
        let deadline =
            started + if awaits_tier { wait.max(settings.tier.fetch_max_wait) } else { wait };
        let is_enough = bytes >= bytes_min && !awaits_tier;
        if is_enough || gathered.is_final || wanted.is_empty() || Instant::now() >= deadline {
            return gathered;
        }
        let is_downloading = gathered.is_downloading;
        // Nothing announces that room has come free, in the budget or in the tier's cache.
        let retry = (is_downloading || gathered.is_starved).then(|| Instant::now() + RETRY_DELAY);
        drop(gathered);

        let missing = bytes_min.saturating_sub(bytes).max(1) as u64;
        let changed = async {
            tokio::select! {
                () = arrivals.reach(missing) => {}
                () = download, if is_downloading => {}
            }
        };
        _ = timeout_at(retry.map_or(deadline, |retry| retry.min(deadline)), changed).await;
    }
}

async fn gather(node: &Arc<Node>, wanted: &Arc<[Wanted]>, bytes_max: usize) -> Gathered {
    let mut gathered = Gathered::default();
    let mut sources = Vec::with_capacity(wanted.len());
    for wanted in wanted.iter() {
        let mut answer = ResponsePartition::default();
        let source = survey(wanted, &mut answer).inspect_err(|&code| answer.error_code = code);
        gathered.is_final |= source.is_err();
        gathered.partitions.push(answer);
        sources.push(source.ok().flatten());
    }
    let needs_disk = sources.contains(&Some(Source::Disk));
    let (node, wanted) = (node.clone(), wanted.clone());
    let read_all = move || {
        for (index, wanted) in
            wanted.iter().enumerate().filter(|&(index, _)| sources[index].is_some())
        {
            if let Err(error) = gathered.read(&node, wanted, index, bytes_max) {
                gathered.partitions[index].error_code = ApiError::from(error).code;
                gathered.is_final = true;
            }
        }
        gathered
    };
    if needs_disk { disk::run(read_all).await } else { read_all() }
}

/// Fills in the partition's offsets, and says where its next batch is, if it has one.
fn survey(wanted: &Wanted, answer: &mut ResponsePartition) -> Result<Option<Source>, ErrorCode> {
    let partition = wanted.partition.as_ref().map_err(|&code| code)?;
    partition.check_leader(wanted.leader).map_err(|error| error.code)?;
    let ends = partition.ends();
    (answer.high_watermark, answer.last_stable_offset) =
        (ends.high_watermark, ends.last_stable_offset);
    answer.aborted_transactions = (wanted.isolation == Isolation::ReadCommitted).then(Vec::new);
    answer.log_start_offset = partition.log_start();
    partition
        .source(wanted.offset, ends.visible(wanted.isolation))
        .map_err(|error| ApiError::from(error).code)
}

impl Gathered {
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
                Read::Disk { range, next_offset, aborted } => {
                    let payload = self.payload(node, range)?;
                    self.is_final |= next_offset < limit.end_offset && taken + payload.len() > 0;
                    self.disk_bytes += payload.len();
                    (payload, aborted)
                }
                Read::Tier(Excerpt { batches, aborted }) => {
                    self.is_final = true;
                    self.tier_bytes += batches.len();
                    (Payload::Memory(detach(node, batches)), aborted)
                }
                Read::Downloading => {
                    self.is_downloading = true;
                    return Ok(());
                }
            };
        let answer = &mut self.partitions[index];
        if let Some(listed) = answer.aborted_transactions.as_mut().filter(|_| records.len() > 0) {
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
            // Clients rotate their partitions, so one that is left out has its turn next.
            None => copy(&range).unwrap_or_else(|| {
                self.is_starved = true;
                Ok(Payload::default())
            }),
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
