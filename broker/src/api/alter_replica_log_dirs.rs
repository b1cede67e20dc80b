//! AlterReplicaLogDirs: a volume is one directory, so this only confirms that a replica is in it.
//!
//! `kafka-reassign-partitions` sends it for a plan that names directories, as its own plans to roll
//! back do. It tries again after `REPLICA_NOT_AVAILABLE`, until the replica has been assigned.

use std::path::Path;

use super::Context;
use super::partition_requests::find;
use crate::wire::ErrorCode;
use crate::wire::alter_replica_log_dirs::{Request, Response, ResponsePartition, ResponseTopic};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let seat = cx.node.partitions.volumes.get(cx.broker_id);
    let own_dir = seat.map(|seat| seat.settings.absolute_path());
    let mut response = Response::default();
    for dir in request.dirs {
        let is_own = own_dir.as_deref() == Some(Path::new(&dir.path));
        for asked in dir.topics {
            let topic = cx.node.partitions.topic(&asked.name);
            let partitions = asked.partitions.into_iter().map(|partition_index| {
                let error_code = match find(&topic, partition_index) {
                    _ if !is_own => ErrorCode::LOG_DIR_NOT_FOUND,
                    Ok((_, it)) if it.replicas.contains(&cx.broker_id) => ErrorCode::NONE,
                    Ok(_) => ErrorCode::REPLICA_NOT_AVAILABLE,
                    Err(error) => error.code,
                };
                ResponsePartition { partition_index, error_code }
            });
            let partitions = partitions.collect();
            response.results.push(ResponseTopic { topic_name: asked.name, partitions });
        }
    }
    response
}
