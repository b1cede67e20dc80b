//! ListOffsets: by time, in the tier as on the disk, or by one of the special values.

use std::collections::HashMap;
use std::sync::Arc;

use super::Context;
use crate::partition::{Isolation, Partition};
use crate::record::{Found, NO_TIMESTAMP};
use crate::security::acl::Operation;
use crate::wire::list_offsets::{Request, Response, ResponsePartition, ResponseTopic};
use crate::wire::{ApiError, ErrorCode};

const LATEST: i64 = -1;
const EARLIEST: i64 = -2;
const MAX_TIMESTAMP: i64 = -3;
const EARLIEST_LOCAL: i64 = -4;
const LATEST_TIERED: i64 = -5;
const EARLIEST_PENDING_UPLOAD: i64 = -6;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut mentions = HashMap::new();
    for topic in &request.topics {
        for partition in &topic.partitions {
            *mentions.entry((&*topic.name, partition.partition_index)).or_insert(0) += 1;
        }
    }
    let isolation = Isolation::of(request.isolation_level);
    let mut response = Response::default();
    for wanted in &request.topics {
        let topic = cx.topic(Operation::Describe, &wanted.name, None);
        let mut partitions = Vec::new();
        for asked in &wanted.partitions {
            let partition_index = asked.partition_index;
            let outcome = match cx.partition(&topic, partition_index, asked.current_leader_epoch) {
                _ if mentions[&(&*wanted.name, partition_index)] > 1 => {
                    Err(ErrorCode::INVALID_REQUEST)
                }
                Ok((topic, partition)) => {
                    look_up(cx, partition, topic.config.tiered, isolation, asked.timestamp)
                        .await
                        .map_err(|it| it.code)
                }
                Err(error) => Err(error.code),
            };
            let mut answer = ResponsePartition { partition_index, ..ResponsePartition::default() };
            match outcome {
                Ok(Some(Found { offset, timestamp, leader_epoch })) => {
                    (answer.offset, answer.timestamp, answer.leader_epoch) =
                        (offset, timestamp, leader_epoch);
                    answer.old_style_offsets.extend((asked.max_num_offsets > 0).then_some(offset));
                }
                Ok(None) => {}
                Err(code) => answer.error_code = code,
            }
            partitions.push(answer);
        }
        response.topics.push(ResponseTopic { name: wanted.name.clone(), partitions });
    }
    response
}

async fn look_up(
    cx: &Context,
    partition: &Arc<Partition>,
    is_tiered: bool,
    isolation: Isolation,
    target: i64,
) -> Result<Option<Found>, ApiError> {
    let partitions = &cx.node.partitions;
    let tier_end = || {
        let catalog = cx.node.catalog.read();
        let visible = catalog.extent(partition.id).remote_from(partition.log_start());
        visible.last().map(|last| last.end_offset)
    };
    let if_visible =
        |found: Option<Found>| found.filter(|it| it.offset < partition.visible_end(isolation));
    let offset = match (target, cx.version) {
        (0.., _) => return Ok(if_visible(partitions.find_time(partition, target).await?)),
        (MAX_TIMESTAMP, 7..) => return Ok(if_visible(partitions.find_max_time(partition).await?)),
        (LATEST, _) => Some(partition.visible_end(isolation)),
        (EARLIEST, _) => Some(partition.log_start()),
        (EARLIEST_LOCAL, 8..) => Some(partition.local_start()),
        (LATEST_TIERED, 9..) => tier_end().map(|end| end - 1),
        (EARLIEST_PENDING_UPLOAD, 11..) => {
            is_tiered.then(|| tier_end().unwrap_or(partition.log_start()))
        }
        _ => {
            return Err(ApiError::new(ErrorCode::UNSUPPORTED_VERSION, "unknown special timestamp"));
        }
    };
    let found = |offset| Found {
        offset,
        timestamp: NO_TIMESTAMP,
        leader_epoch: partition.epoch_at(offset),
    };
    Ok(offset.map(found))
}
