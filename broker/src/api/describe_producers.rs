//! DescribeProducers: the producers that a partition remembers, and where the transaction of each
//! began if it has one open. This is how `kafka-transactions` finds those that hang.

use std::collections::HashSet;

use super::Context;
use crate::lifecycle::check_topic_name;
use crate::log::ProducerState;
use crate::security::acl::Operation;
use crate::wire::describe_producers::{
    Request, RequestTopic, Response, ResponsePartition, ResponseProducerState, ResponseTopic,
};
use crate::wire::{ApiError, ErrorCode};

/// Each partition may have thousands. Clients ask again for the partitions that did not fit.
const PRODUCERS_PER_REPLY_MAX: usize = 500_000;

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let (mut topics, mut seen, mut count) = (Vec::new(), HashSet::new(), 0);
    for RequestTopic { name, partition_indexes } in request.topics {
        let topic = check_topic_name(&name).and_then(|()| cx.topic(Operation::Read, &name, None));
        let mut partitions = Vec::new();
        for partition_index in partition_indexes {
            let mut answer = ResponsePartition { partition_index, ..ResponsePartition::default() };
            let found = cx.partition(&topic, partition_index, -1).and_then(|(_, partition)| {
                let is_full = count >= PRODUCERS_PER_REPLY_MAX;
                let full = || ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "the reply is full");
                if is_full { Err(full()) } else { Ok(partition) }
            });
            match found {
                Ok(partition) if !seen.insert(partition.id) => continue,
                Ok(partition) => {
                    answer.active_producers.extend(partition.producers().into_iter().map(describe));
                    count += answer.active_producers.len();
                }
                Err(error) => {
                    (answer.error_code, answer.error_message) = (error.code, Some(error.message))
                }
            }
            partitions.push(answer);
        }
        topics.push(ResponseTopic { name, partitions });
    }
    Response { topics, ..Response::default() }
}

fn describe(producer: ProducerState) -> ResponseProducerState {
    ResponseProducerState {
        producer_id: producer.id,
        producer_epoch: producer.epoch.into(),
        last_sequence: producer.last_sequence,
        last_timestamp: producer.last_timestamp,
        coordinator_epoch: producer.coordinator_epoch,
        current_txn_start_offset: producer.transaction_start.unwrap_or(-1),
    }
}
