//! Produce. Each batch is checked, recompressed if the policy says so, and queued for its log.
//!
//! Versions 0 to 2 carry formats that are not stored here, and are refused. They are advertised
//! because librdkafka before 2.11.1 compresses only for a broker that lists version 0.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};

use super::access::is_refusal;
use super::budget::Lease;
use super::transactional::Transaction;
use super::{Context, Node, offsets_topic};
use crate::disk;
use crate::metrics::Count;
use crate::partition::{Acks, Partition, Topic};
use crate::record::{Batch, BatchError, Codec, Compression, DECOMPRESSED_BYTES_MAX, Offset, Rules};
use crate::security::acl::{Operation, Resource};
use crate::wire::produce::{Request, RequestPartition, Response, ResponsePartition, ResponseTopic};
use crate::wire::{ApiError, ErrorCode};

/// All of a request's batches together may decompress to this much.
const REQUEST_DECOMPRESSED_BYTES_MAX: u64 = 4 * DECOMPRESSED_BYTES_MAX;
/// A timeout that no disk could meet would only make the client write the batch again.
const TIMEOUT_MIN: Duration = Duration::from_secs(1);

/// A request whose batches are queued.
pub(super) struct Appending {
    response: Response,
    /// For each partition of the response that has no error yet.
    awaited: Vec<Awaited>,
    acks: i16,
    version: i16,
    deadline: Instant,
}

struct Awaited {
    partition: Arc<Partition>,
    end_offset: Offset,
    min_in_sync: usize,
}

/// A reply can be far larger than its request, and outlives it.
pub(super) async fn pay_for_reply(cx: &Context, request: &Request) -> Lease {
    const ENTRY_BYTES: usize = 256;
    const FREE_ENTRIES: usize = 16;
    match request.topic_data.iter().map(|topic| 1 + topic.partition_data.len()).sum() {
        ..=FREE_ENTRIES => Lease::default(),
        entries => cx.node.budget.produce_reply(entries * ENTRY_BYTES).await,
    }
}

pub(super) async fn append(cx: &Context, mut request: Request) -> Appending {
    let (acks, version) = (request.acks, cx.version);
    let timeout = Duration::from_millis(request.timeout_ms.max(0) as u64).max(TIMEOUT_MIN);
    let (mut response, mut awaited) = (Response::default(), Vec::new());
    let mut allowance = REQUEST_DECOMPRESSED_BYTES_MAX;
    let id = request.transactional_id.take();
    let allowed =
        id.iter().try_for_each(|id| cx.require(Operation::Write, Resource::TransactionalId(id)));
    let transaction = match id.filter(|_| allowed.is_ok()) {
        // Boxed, so that other producers do not pay for its size.
        Some(id) => Some(Box::pin(Transaction::of(cx, &request, id)).await),
        None => None,
    };
    for wanted in request.topic_data {
        let id = (version >= 13).then_some(wanted.topic_id);
        let topic = allowed.clone().and_then(|()| cx.topic(Operation::Write, &wanted.name, id));
        let mut partition_responses = Vec::with_capacity(wanted.partition_data.len());
        for RequestPartition { index, records } in wanted.partition_data {
            let mut answer = ResponsePartition { index, ..ResponsePartition::default() };
            match append_one(
                cx,
                acks,
                transaction.as_ref(),
                &topic,
                records.unwrap_or_default(),
                &mut allowance,
                &mut answer,
            )
            .await
            {
                Ok(queued) => awaited.push(queued),
                Err(error) => fail(&mut answer, error, version),
            }
            partition_responses.push(answer);
            tokio::task::coop::consume_budget().await;
        }
        let (name, topic_id) = (wanted.name, wanted.topic_id);
        response.responses.push(ResponseTopic { name, topic_id, partition_responses });
    }
    Appending { response, awaited, acks, version, deadline: Instant::now() + timeout }
}

impl Appending {
    /// With `acks=0` there is no response, and closing the connection is the only way to fail.
    pub async fn finish(mut self) -> io::Result<Option<Response>> {
        let acks = if self.acks == -1 { Acks::Committed } else { Acks::Written };
        let answers = self.response.responses.iter_mut().flat_map(|it| &mut it.partition_responses);
        let mut awaited = self.awaited.into_iter();
        for answer in answers {
            if answer.error_code == ErrorCode::NONE
                && let Some(Awaited { partition, end_offset, min_in_sync }) = awaited.next()
            {
                let late =
                    |_| Err(ApiError::new(ErrorCode::REQUEST_TIMED_OUT, "the disk is too slow"));
                let outcome =
                    timeout_at(self.deadline, partition.acknowledge(end_offset, acks)).await;
                let enough = |()| {
                    partition
                        .check_in_sync(min_in_sync, ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)
                };
                if let Err(error) = outcome.unwrap_or_else(late).and_then(enough) {
                    fail(answer, error, self.version);
                }
            }
            if self.acks == 0 && answer.error_code != ErrorCode::NONE {
                return Err(io::Error::other(format!(
                    "a write with acks=0 got {}",
                    answer.error_code
                )));
            }
        }
        Ok((self.acks != 0).then_some(self.response))
    }
}

fn fail(answer: &mut ResponsePartition, error: ApiError, version: i16) {
    answer.error_code = match error.code {
        ErrorCode::KAFKA_STORAGE_ERROR if version < 4 => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        code => code,
    };
    (answer.base_offset, answer.log_append_time_ms) = (-1, -1);
    answer.error_message = Some(error.message);
}

async fn append_one(
    cx: &Context,
    acks: i16,
    transaction: Option<&Transaction>,
    topic: &Result<Arc<Topic>, ApiError>,
    records: Bytes,
    allowance: &mut u64,
    answer: &mut ResponsePartition,
) -> Result<Awaited, ApiError> {
    // Before anything that would tell a stranger about the broker.
    if let Some(refusal) = topic.as_ref().err().filter(|error| is_refusal(error)) {
        return Err(refusal.clone());
    }
    if cx.version < 3 {
        return Err(ApiError::new(
            ErrorCode::UNSUPPORTED_VERSION,
            "the client is older than Kafka 0.11",
        ));
    }
    if !matches!(acks, -1..=1) {
        return Err(ApiError::new(ErrorCode::INVALID_REQUIRED_ACKS, "acks must be 0, 1 or -1"));
    }
    cx.node.gate.check()?;
    let (node, (topic, partition)) = (&*cx.node, cx.partition(topic, answer.index, -1)?);
    let config = &topic.config;
    answer.log_start_offset = partition.log_start();

    let sent = Batch::from_producer(records)?;
    let (header, codec) = (sent.header, sent.header.codec()?);
    admit(cx, topic, &sent, codec)?;
    let now = node.clock.now();
    let rules = Rules {
        now,
        log_append_time: config.log_append_time,
        timestamp_before_max_ms: config.timestamp_before_max_ms.saturating_add(node.clock.lead()),
        timestamp_after_max_ms: config.timestamp_after_max_ms,
        keys_required: config.compact,
        record_bytes_max: if codec == Codec::None {
            u64::MAX
        } else {
            config.max_decompressed_record_bytes
        },
    };
    let compression =
        node.policies.batch_codec(&topic.for_batches, &sent, codec).map(Compression::from);
    let (batch, unpaid) =
        prepare(node, sent, rules, allowance, compression, config.max_message_bytes).await?;

    // The transaction cannot end between this check and the append.
    let turn = match header.is_transactional() {
        true => Some(Transaction::admit(transaction, cx, partition, &header).await?),
        false => None,
    };
    let min_in_sync = if acks == -1 { config.min_in_sync } else { 0 };
    let admitting = async {
        partition.check_in_sync(min_in_sync, ErrorCode::NOT_ENOUGH_REPLICAS)?;
        node.core.check_room(partition, batch.header.size).await
    };
    if let Err(refusal) = admitting.await {
        partition.turn_away(&batch.header, refusal, now)?;
    }

    let appended = partition.append(batch, config, now)?;
    drop(turn);
    if let Some(_slot) = unpaid {
        partition.acknowledge(appended.end_offset, Acks::Committed).await?;
    }

    if !appended.is_retry {
        topic.tally.add(Count::ProducedBytes, header.size as u64);
        topic.tally.add(Count::ProducedRecords, header.record_count as u64);
    }
    answer.base_offset = appended.base_offset;
    answer.log_append_time_ms = if config.log_append_time { appended.max_timestamp } else { -1 };
    Ok(Awaited { partition: partition.clone(), end_offset: appended.end_offset, min_in_sync })
}

/// What can be told from the header alone.
fn admit(cx: &Context, topic: &Topic, batch: &Batch, codec: Codec) -> Result<(), ApiError> {
    let (size, config) = (batch.header.size, &topic.config);
    let (code, message) = if offsets_topic::is_internal(&topic.entry.name) {
        (ErrorCode::INVALID_TOPIC_EXCEPTION, "only the broker writes to this topic".into())
    } else if size > config.max_message_bytes {
        let limit = config.max_message_bytes;
        (
            ErrorCode::MESSAGE_TOO_LARGE,
            format!("the batch has {size} bytes, and max.message.bytes is {limit}"),
        )
    } else if size as u64 > config.segment_bytes {
        let limit = config.segment_bytes;
        (
            ErrorCode::RECORD_LIST_TOO_LARGE,
            format!("the batch has {size} bytes, and segment.bytes is {limit}"),
        )
    } else if codec == Codec::Zstd && cx.version < 7 {
        (ErrorCode::UNSUPPORTED_COMPRESSION_TYPE, "zstd needs Produce version 7".into())
    } else {
        return Ok(());
    };
    Err(ApiError::new(code, message))
}

/// Checks the batch's records, and recompresses them unless they would outgrow `size_max`. What
/// it decompresses is taken from the request's `allowance`.
///
/// A recompressed batch is in memory of its own. If the budget has no room for that, it keeps its
/// codec slot until it is committed, so that there are never more such batches than slots.
async fn prepare<'a>(
    node: &'a Node,
    mut batch: Batch,
    rules: Rules,
    allowance: &mut u64,
    compression: Option<Compression>,
    size_max: usize,
) -> Result<(Batch, Option<SemaphorePermit<'a>>), BatchError> {
    // What the network thread checks itself, in under about a millisecond.
    let (sent_max, decompressed_max) = match batch.header.codec()? {
        Codec::None => (2 << 20, 2 << 20),
        Codec::Lz4 => (512 << 10, 2 << 20),
        _ => (64 << 10, 512 << 10),
    };
    if compression.is_none() && batch.header.size <= sent_max {
        match batch.check(&rules, decompressed_max, allowance) {
            Err(BatchError::Inflates(limit)) if limit == decompressed_max => {}
            outcome => return outcome.map(|()| (batch, None)),
        }
    }
    let slot = node.codec_slots.acquire().await;
    let mut left = *allowance;
    let outcome;
    (outcome, *allowance) = disk::run(move || {
        let checked = batch.check(&rules, DECOMPRESSED_BYTES_MAX, &mut left);
        let recompress =
            |()| compression.and_then(|it| batch.recompressed(it, size_max)).unwrap_or(batch);
        (checked.map(recompress), left)
    })
    .await;
    let mut batch = outcome?;
    match compression.map(|_| node.budget.try_recompressed(batch.records.len())) {
        None => {}
        Some(None) => return Ok((batch, slot.ok())),
        Some(Some(lease)) => batch.records = lease.attach(batch.records),
    }
    Ok((batch, None))
}

impl From<BatchError> for ApiError {
    fn from(error: BatchError) -> Self {
        let code = match error {
            BatchError::Corrupt(_) => ErrorCode::CORRUPT_MESSAGE,
            BatchError::Invalid(_) | BatchError::Unreadable(_) => ErrorCode::INVALID_RECORD,
            // The Java client answers this by splitting the batch.
            BatchError::Inflates(_) => ErrorCode::MESSAGE_TOO_LARGE,
            BatchError::AppendTime | BatchError::Timestamp { .. } => ErrorCode::INVALID_TIMESTAMP,
        };
        Self::new(code, error.to_string())
    }
}
