//! OffsetForLeaderEpoch, by which a consumer learns whether a crash cut the log behind it.

use super::Context;
use crate::security::acl::{Operation, Resource};
use crate::wire::offset_for_leader_epoch::{Request, Response, ResponsePartition, ResponseTopic};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let sees_all = cx.may(Operation::ClusterAction, Resource::Cluster);
    let topics = request.topics.into_iter().map(|wanted| {
        let topic = match sees_all {
            true => cx.node.topic(&wanted.topic, None),
            false => cx.topic(Operation::Describe, &wanted.topic, None),
        };
        let partitions = wanted.partitions.iter().map(|asked| {
            let mut answer = ResponsePartition { partition: asked.partition, ..Default::default() };
            match cx.partition(&topic, asked.partition, asked.current_leader_epoch) {
                Ok((_, partition)) => {
                    let end = partition.end_of_epoch(asked.leader_epoch);
                    (answer.leader_epoch, answer.end_offset) = end.unwrap_or((-1, -1));
                }
                Err(error) => answer.error_code = error.code,
            }
            answer
        });
        ResponseTopic { partitions: partitions.collect(), topic: wanted.topic }
    });
    Response { topics: topics.collect(), ..Response::default() }
}
