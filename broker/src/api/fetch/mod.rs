//! Fetch: whole batches below the high watermark or the last stable offset, from the disk or the
//! tier, with a long poll and with sessions.

mod gather;
mod poll;
mod session;
mod sessions;

use std::sync::Arc;

pub(super) use sessions::Sessions;

use self::gather::{Gathered, Wanted};
use self::poll::poll;
use super::Context;
use crate::metrics::Count;
use crate::partition::{Isolation, Topic};
use crate::security::acl::{Operation, Resource};
use crate::wire::fetch::{Request, RequestTopic, Response, ResponsePartition, ResponseTopic};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let sessions = &cx.node.fetch_sessions;
    let session = match sessions.begin(cx, &mut request) {
        Ok(session) => session,
        Err(error_code) => return Response { error_code, ..Response::default() },
    };
    let mut response = Response { responses: answer(cx, &request).await, ..Response::default() };
    sessions.finish(cx, session, &request, &mut response);
    response
}

/// For every partition of the request, in its order.
async fn answer(cx: &Context, request: &Request) -> Vec<ResponseTopic> {
    let acls = cx.node.authorizer.edition();
    let wanted: Arc<[Wanted]> = resolve(cx, request).into();
    note_reader(cx, &wanted);
    let mut gathered = poll(cx, &wanted, request).await;
    if cx.node.authorizer.edition() != acls {
        withhold_refused(cx, request, &mut gathered);
    }
    count_bytes(cx, &wanted, &gathered);

    let mut answers = gathered.partitions.into_iter();
    let responses = request.topics.iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut answers).map(|(asked, answer)| {
            ResponsePartition { partition_index: asked.partition, ..plain_if_failed(cx, answer) }
        });
        ResponseTopic {
            partitions: partitions.collect(),
            topic: topic.topic.clone(),
            topic_id: topic.topic_id,
        }
    });
    responses.collect()
}

/// As in Kafka, an error comes without offsets.
fn plain_if_failed(cx: &Context, answer: ResponsePartition) -> ResponsePartition {
    let error_code = match answer.error_code {
        ErrorCode::NONE => return answer,
        ErrorCode::KAFKA_STORAGE_ERROR if cx.version < 6 => ErrorCode::NOT_LEADER_OR_FOLLOWER,
        code => code,
    };
    ResponsePartition { error_code, ..ResponsePartition::default() }
}

fn uses_topic_ids(cx: &Context) -> bool {
    cx.version >= 13
}

fn resolve(cx: &Context, request: &Request) -> Vec<Wanted> {
    let mut wanted = Vec::new();
    for asked in &request.topics {
        let topic = find(cx, request, asked);
        wanted.extend(asked.partitions.iter().map(|asked| Wanted {
            // Only here does Kafka take any negative epoch for none.
            partition: match cx.partition(
                &topic,
                asked.partition,
                asked.current_leader_epoch.max(-1),
            ) {
                Ok((topic, _)) if topic.config.zstd && cx.version < 10 => {
                    Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)
                }
                found => found.map(|(_, partition)| partition.clone()).map_err(|error| error.code),
            },
            offset: asked.fetch_offset,
            leader: cx.broker_id,
            isolation: Isolation::of(request.isolation_level),
            bytes_max: asked.partition_max_bytes.max(0) as usize,
            takes_empty_batch: cx.version >= 11,
        }));
    }
    wanted
}

/// Whoever says that it is a broker needs a broker's right, and then no other.
fn find(cx: &Context, request: &Request, asked: &RequestTopic) -> Result<Arc<Topic>, ApiError> {
    let id = uses_topic_ids(cx).then_some(asked.topic_id);
    if request.replica_id < 0 && request.replica_state.replica_id < 0 {
        return cx.topic(Operation::Read, &asked.topic, id);
    }
    cx.require(Operation::ClusterAction, Resource::Cluster)
        .map_err(|error| ApiError { code: ErrorCode::TOPIC_AUTHORIZATION_FAILED, ..error })?;
    cx.node.topic(&asked.topic, id)
}

/// A right that is lost during the wait must not yield what has arrived since.
fn withhold_refused(cx: &Context, request: &Request, gathered: &mut Gathered) {
    for (wanted, answer) in resolve(cx, request).into_iter().zip(&mut gathered.partitions) {
        if let Err(error_code) = wanted.partition {
            *answer = ResponsePartition { error_code, ..ResponsePartition::default() };
        }
    }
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
    if gathered.is_downloading && gathered.disk_bytes + gathered.tier_bytes == 0 {
        node.metrics.tier.expired_fetches.inc();
    }
    let now = node.clock.now();
    if let Some(volume) = node.partitions.volumes.working(*broker_id) {
        volume.read.add(gathered.disk_bytes, now);
    }
    for (index, (wanted, answer)) in wanted.iter().zip(&gathered.partitions).enumerate() {
        if let (Ok(partition), bytes @ 1..) = (&wanted.partition, answer.records.len()) {
            partition.fetched.add(bytes, now);
            let is_remote = gathered.from_tier.binary_search(&index).is_ok();
            partition.count(if is_remote { Count::TierBytes } else { Count::DiskBytes }, bytes);
        }
    }
}
