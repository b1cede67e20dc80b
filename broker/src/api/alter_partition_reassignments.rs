//! AlterPartitionReassignments: starts, redirects or cancels moves. The reply says that a move is
//! recorded; the copying goes on afterwards, so the request's timeout has nothing to bound.

use super::Context;
use super::admin::code_and_message;
use super::partition_requests::{carry_out, find};
use crate::catalog::{Assignment, Target};
use crate::cluster::Reassignment;
use crate::wire::alter_partition_reassignments::{
    Request, Response, ResponsePartition, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let allow_replication_factor_change = request.allow_replication_factor_change;
    let mut wishes = Vec::new();
    for asked in &mut request.topics {
        let topic = cx.node.partitions.topic(&asked.name);
        wishes.extend(asked.partitions.iter_mut().map(|asked| {
            let (log, assignment) = find(&topic, asked.partition_index)?;
            if !allow_replication_factor_change && let Some(replicas) = &asked.replicas {
                cx.node.check_replicas(replicas)?;
                check_same_factor(assignment, replicas)?;
            }
            Ok(Reassignment { log, to: asked.replicas.take().map(Target::new) })
        }));
    }
    let outcomes = carry_out(wishes, |wish| wish.log, |wishes| cx.node.cluster.reassign(wishes));

    let mut outcomes = outcomes.await.into_iter().map(code_and_message);
    let responses = request.topics.into_iter().map(|asked| {
        let answered = asked.partitions.iter().map(|it| it.partition_index).zip(&mut outcomes);
        let partitions = answered.map(|(partition_index, (error_code, error_message))| {
            ResponsePartition { partition_index, error_code, error_message }
        });
        ResponseTopic { name: asked.name, partitions: partitions.collect() }
    });
    let responses = responses.collect();
    Response { allow_replication_factor_change, responses, ..Response::default() }
}

/// The factor of a partition that is on the move is that of its target (KIP-860).
fn check_same_factor(assignment: &Assignment, replicas: &[i32]) -> Result<(), ApiError> {
    let (present, asked) = (assignment.wanted().len(), replicas.len());
    if present == asked {
        return Ok(());
    }
    let message = format!(
        "the replication factor would change from {present} to {asked}, which the request forbids"
    );
    Err(ApiError::new(ErrorCode::INVALID_REPLICATION_FACTOR, message))
}
