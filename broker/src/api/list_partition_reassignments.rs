//! ListPartitionReassignments: the moves under way, whoever asked for them. As in Kafka, partitions
//! that are at rest or do not exist are left out without an error.

use super::Context;
use super::partition_requests::Selection;
use crate::wire::list_partition_reassignments::{
    Request, Response, ResponsePartition, ResponseTopic,
};

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let named = request.topics.map(|all| all.into_iter().map(|it| (it.name, it.partition_indexes)));
    let selection = Selection::of(named);
    let mut response = Response::default();
    for topic in cx.node.partitions.topics() {
        let name = &topic.entry.name;
        let moving = (0..).zip(&topic.entry.partitions).filter(|(_, it)| it.moving.is_some());
        let partitions: Vec<_> = moving
            .filter(|&(index, _)| selection.contains(name, index))
            .map(|(partition_index, assignment)| ResponsePartition {
                partition_index,
                replicas: assignment.replicas.clone(),
                adding_replicas: assignment.adding(),
                removing_replicas: assignment.removing(),
            })
            .collect();
        if !partitions.is_empty() {
            response.topics.push(ResponseTopic { name: name.clone(), partitions });
        }
    }
    response
}
