//! DescribeLogDirs: the one directory of the volume that is asked, with its replicas' sizes.
//!
//! A size is that of the segments on the disk, those in their grace period included.

use super::partition_requests::Selection;
use super::{Context, Node};
use crate::disk::Pace;
use crate::log::Volume;
use crate::partition::{Seat, Topic};
use crate::wire::ErrorCode;
use crate::wire::describe_log_dirs::{LogDir, Request, Response, ResponsePartition, ResponseTopic};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let named = request.topics.map(|all| all.into_iter().map(|it| (it.topic, it.partitions)));
    let wanted = Selection::of(named);
    let Some(Seat { settings, open: Some(volume) }) = cx.node.partitions.volumes.get(cx.broker_id)
    else {
        return Response { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..Response::default() };
    };
    let (node, fuse) = (cx.node.clone(), volume.fuse.clone());
    let described = fuse.run(Pace::Prompt, move || Ok(describe(&node, &volume, &wanted))).await;
    let failed = || LogDir { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..LogDir::default() };
    let path = settings.absolute_path();
    let dir = LogDir {
        log_dir: path.to_string_lossy().into(),
        ..described.ok().flatten().unwrap_or_else(failed)
    };
    Response { results: vec![dir], ..Response::default() }
}

/// Blocks.
fn describe(node: &Node, volume: &Volume, wanted: &Selection) -> Option<LogDir> {
    let space = node.space_on(volume)?;
    let [total_bytes, usable_bytes] =
        [space.total_bytes, space.free_bytes].map(|bytes| bytes.try_into().unwrap_or(i64::MAX));
    let topics = node.partitions.topics();
    let topics = topics.iter().map(|topic| describe_topic(topic, volume, wanted));
    let topics = topics.filter(|topic| !topic.partitions.is_empty()).collect();
    Some(LogDir { topics, total_bytes, usable_bytes, ..LogDir::default() })
}

fn describe_topic(topic: &Topic, volume: &Volume, wanted: &Selection) -> ResponseTopic {
    let name = &topic.entry.name;
    let all = topic.entry.logs().zip(&topic.entry.partitions).zip(&topic.partitions);
    let own = all.filter(|((id, it), _)| {
        wanted.contains(name, id.partition) && it.replicas.contains(&volume.id)
    });
    let partitions = own.filter_map(|((id, _), partition)| {
        let log = volume.log(id).transpose().ok()?;
        let (bytes, end_offset) = log.map_or((0, 0), |log| (log.bytes(), log.written()));
        let high_watermark = partition.as_ref().map_or(0, |it| it.high_watermark());
        Some(ResponsePartition {
            partition_index: id.partition,
            partition_size: bytes as i64,
            offset_lag: (high_watermark - end_offset).max(0),
            is_future_key: false,
        })
    });
    ResponseTopic { name: name.clone(), partitions: partitions.collect() }
}
