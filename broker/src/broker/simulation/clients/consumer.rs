//! Consumers, which follow the logs and now and then seek.

use std::collections::BTreeMap;

use super::batches;
use crate::broker::simulation::chance::{any, one_in};
use crate::broker::simulation::model::{Fetched, LogId, Offset, WriteId};
use crate::broker::simulation::notes::{Event, count, trace};
use crate::broker::simulation::world::World;
use crate::wire::{ErrorCode, Payload, delete_records, fetch, list_offsets};

const EARLIEST: i64 = -2;

struct Progress {
    next: Offset,
    high_watermark: Offset,
    records: Vec<(Offset, WriteId)>,
}

pub(super) async fn run(world: &World) {
    let mut positions = BTreeMap::new();
    loop {
        world.pause().await;
        let Some(log) = world.any_log() else { continue };
        let mut from = positions.get(&log).copied().unwrap_or(0);
        if one_in(3) {
            from = fastrand::i64(0..=world.model().logs[log].end());
        }
        let (is_committed, bytes) = (!one_in(3), any(&[1, 700, 10_000]));
        for _ in 0..fastrand::u8(1..=4) {
            match fetch(world, log, from, is_committed, bytes).await {
                Ok(progress) if progress.next > from => from = progress.next,
                Err(ErrorCode::OFFSET_OUT_OF_RANGE) => {
                    from = start(world, log).await.unwrap_or(from)
                }
                _ => break,
            }
        }
        positions.insert(log, from);
    }
}

/// A log's start and all of its records. `None` if any is out of reach, or not yet stable.
pub async fn read_whole(world: &World, log: LogId) -> Option<(Offset, Vec<(Offset, WriteId)>)> {
    let start = start(world, log).await?;
    let (mut from, mut records) = (start, Vec::new());
    loop {
        let progress = fetch(world, log, from, true, 1 << 20).await.ok()?;
        records.extend(progress.records);
        if progress.next >= progress.high_watermark {
            return Some((start, records));
        }
        from = Some(progress.next).filter(|&next| next > from)?;
    }
}

async fn fetch(
    world: &World,
    log: LogId,
    from: Offset,
    is_committed: bool,
    partition_max_bytes: i32,
) -> Result<Progress, ErrorCode> {
    use fetch::{Request, RequestPartition, RequestTopic};
    let (topic, partition) = world.name_of(log);
    let wanted = RequestPartition {
        partition,
        fetch_offset: from,
        partition_max_bytes,
        ..Default::default()
    };
    let request = Request {
        max_wait_ms: any(&[0, 100]),
        min_bytes: 1,
        isolation_level: is_committed.into(),
        topics: vec![RequestTopic { topic, partitions: vec![wanted], ..Default::default() }],
        ..Request::default()
    };
    let asked = world.model().moment();
    let connection = world.connect(Some(log)).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
    let mut response = connection.call(&request, 12).await.ok_or(ErrorCode::REQUEST_TIMED_OUT)?;
    let (answer, mut model) = (response.responses[0].partitions.remove(0), world.model());
    let (Payload::Memory(bytes), true) = (answer.records, model.logs[log].is_live) else {
        return Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    };
    if answer.error_code != ErrorCode::NONE {
        trace!("a fetch from {} at {from} gets {}", model.logs[log], answer.error_code);
        if answer.error_code == ErrorCode::OFFSET_OUT_OF_RANGE {
            model.out_of_range(log, from, asked);
        }
        return Err(answer.error_code);
    }
    let batches = batches::decode(&model, bytes);
    let records = batches.iter().flat_map(|batch| &batch.records).filter(|it| it.0 >= from);
    let records = records.filter_map(|&(offset, write)| Some((offset, write?))).collect();
    let aborted = answer.aborted_transactions.unwrap_or_default().into_iter();
    let aborted =
        is_committed.then(|| aborted.map(|it| (it.first_offset, it.producer_id)).collect());
    let (log_start, high_watermark) = (answer.log_start_offset, answer.high_watermark);
    let next =
        model.fetched(log, Fetched { asked, from, log_start, high_watermark, batches, aborted });
    Ok(Progress { next, high_watermark, records })
}

async fn start(world: &World, log: LogId) -> Option<Offset> {
    use list_offsets::{Request, RequestPartition, RequestTopic};
    let (name, partition_index) = world.name_of(log);
    let wanted = RequestPartition { partition_index, timestamp: EARLIEST, ..Default::default() };
    let topics = vec![RequestTopic { name, partitions: vec![wanted] }];
    let (request, asked) =
        (Request { replica_id: -1, topics, ..Request::default() }, world.model().moment());
    let answer = world.connect(Some(log))?.call(&request, 7).await?.topics[0].partitions.remove(0);
    (answer.error_code == ErrorCode::NONE).then(|| {
        world.model().starts_at(log, answer.offset, asked);
        answer.offset
    })
}

pub async fn delete_records(world: &World, log: LogId, offset: Offset) -> Option<()> {
    use delete_records::{Request, RequestPartition, RequestTopic};
    let (name, partition_index) = world.name_of(log);
    let topics =
        vec![RequestTopic { name, partitions: vec![RequestPartition { partition_index, offset }] }];
    let connection = world.connect(Some(log))?;
    world.model().logs[log].doom(offset);
    let response = connection.call(&Request { topics, timeout_ms: 0 }, 2).await?;
    (response.topics[0].partitions[0].error_code == ErrorCode::NONE).then(|| {
        count(Event::RecordsDeletedOnRequest);
        world.model().records_deleted(log, offset);
    })
}
