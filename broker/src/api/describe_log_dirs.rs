//! DescribeLogDirs: the one directory of the volume that is asked, with its replicas' sizes.
//!
//! A size is that of the segments on the disk, those in their grace period included.

use std::collections::{HashMap, HashSet};

use super::{Context, Node};
use crate::disk;
use crate::partition::Topic;
use crate::wire::ErrorCode;
use crate::wire::describe_log_dirs::{LogDir, Request, Response, ResponsePartition, ResponseTopic};

/// Partitions by topic, or `None` for all.
type Wanted = Option<HashMap<String, HashSet<i32>>>;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let wanted = request.topics.map(|topics| {
        let mut wanted = HashMap::<_, HashSet<_>>::new();
        topics.into_iter().for_each(|it| wanted.entry(it.topic).or_default().extend(it.partitions));
        wanted
    });
    let (node, id) = (cx.node.clone(), cx.broker_id);
    let results = disk::run(move || Vec::from_iter(describe(&node, id, &wanted))).await;
    Response { results, ..Response::default() }
}

/// Blocks.
fn describe(node: &Node, id: i32, wanted: &Wanted) -> Option<LogDir> {
    let settings = node.settings.volumes.iter().find(|volume| volume.id == id)?;
    let path = std::path::absolute(&settings.path).unwrap_or_else(|_| settings.path.clone());
    let mut dir = LogDir { log_dir: path.to_string_lossy().into(), ..LogDir::default() };
    let has_failed = node.partitions.volumes.get(&id)?.failure().is_some();
    let Some(space) = node.space_on(settings).filter(|_| !has_failed) else {
        return Some(LogDir { error_code: ErrorCode::KAFKA_STORAGE_ERROR, ..dir });
    };
    [dir.total_bytes, dir.usable_bytes] =
        [space.total_bytes, space.free_bytes].map(|bytes| bytes.try_into().unwrap_or(i64::MAX));
    let topics = node.partitions.topics();
    let topics = topics.iter().map(|topic| describe_topic(topic, id, wanted));
    dir.topics = topics.filter(|topic| !topic.partitions.is_empty()).collect();
    Some(dir)
}

fn describe_topic(topic: &Topic, volume: i32, wanted: &Wanted) -> ResponseTopic {
    let name = &topic.entry.name;
    let is_wanted =
        |index| wanted.as_ref().is_none_or(|it| it.get(name).is_some_and(|it| it.contains(&index)));
    let partitions =
        topic.online().filter(|it| is_wanted(it.id.partition)).filter_map(|partition| {
            let log = &partition.replicas.iter().find(|replica| replica.volume.id == volume)?.log;
            Some(ResponsePartition {
                partition_index: partition.id.partition,
                partition_size: log.bytes() as i64,
                offset_lag: (partition.high_watermark() - log.written()).max(0),
                is_future_key: false,
            })
        });
    ResponseTopic { name: name.clone(), partitions: partitions.collect() }
}
