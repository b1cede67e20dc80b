//! DeleteRecords: moves partitions' starts forward, durably and with no grace period.
//!
//! The timeout is ignored. It is for followers to learn of the new start, and ours share it.

use std::sync::Arc;

use super::Context;
use super::partition_requests::carry_out;
use crate::lifecycle::Deletion;
use crate::partition::Topic;
use crate::security::acl::Operation;
use crate::wire::delete_records::{
    Request, RequestPartition, Response, ResponsePartition, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

const HIGH_WATERMARK: i64 = -1;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut deletions = Vec::new();
    for asked in &request.topics {
        let topic = cx.topic(Operation::Delete, &asked.name, None);
        deletions.extend(asked.partitions.iter().map(|asked| deletion(cx, &topic, asked)));
    }
    let delete = |deletions| cx.node.topics.delete_records(deletions);
    let outcomes = carry_out(deletions.clone(), |it| it.partition.id, delete).await;
    let mut starts = (outcomes.into_iter().zip(deletions))
        .map(|(outcome, deletion)| outcome.and(deletion).map(|it| it.partition.log_start()));

    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().zip(&mut starts).map(|(asked, start)| {
            let (low_watermark, error_code) =
                start.map_or_else(|error| (-1, error.code), |start| (start, ErrorCode::NONE));
            ResponsePartition { partition_index: asked.partition_index, low_watermark, error_code }
        });
        ResponseTopic { partitions: partitions.collect(), name: topic.name }
    });
    Response { topics: topics.collect(), ..Response::default() }
}

fn deletion(
    cx: &Context,
    topic: &Result<Arc<Topic>, ApiError>,
    asked: &RequestPartition,
) -> Result<Deletion, ApiError> {
    let (topic, partition) = cx.partition(topic, asked.partition_index, -1)?;
    Deletion::new(topic, partition, Some(asked.offset).filter(|&it| it != HIGH_WATERMARK))
}
