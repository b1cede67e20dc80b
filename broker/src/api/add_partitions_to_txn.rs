//! AddPartitionsToTxn: lets a transaction write to partitions, all of them or none, once that is
//! synced.
//!
//! From version 4 on, a request has several transactions and may only ask whether they have these
//! partitions. Kafka's brokers send those to each other.

use super::transactional::Dialect;
use super::{Context, offsets_topic, partition_requests};
use crate::security::acl::Operation;
use crate::txn::{Participant, Participants, Producer};
use crate::wire::ErrorCode;
use crate::wire::add_partitions_to_txn::{
    Request, RequestTopic, RequestTransaction, Response, ResponsePartition, ResponseTopic,
    ResponseTransaction,
};

const DIALECT: Dialect = Dialect { fenced_since: Some(2), abortable_since: 4 };

pub(super) async fn handle(cx: &Context, request: Request) -> Response {
    let mut response = Response::default();
    if cx.version < 4 {
        let only = RequestTransaction {
            transactional_id: request.v3_and_below_transactional_id,
            producer_id: request.v3_and_below_producer_id,
            producer_epoch: request.v3_and_below_producer_epoch,
            verify_only: false,
            topics: request.v3_and_below_topics,
        };
        response.results_by_topic_v3_and_below = add(cx, only).await.topic_results;
    }
    for transaction in request.transactions {
        response.results_by_transaction.push(add(cx, transaction).await);
    }
    response
}

async fn add(cx: &Context, asked: RequestTransaction) -> ResponseTransaction {
    let (node, id) = (&cx.node, &asked.transactional_id);
    let producer = Producer { id: asked.producer_id, epoch: asked.producer_epoch };
    let found = Vec::from_iter(asked.topics.iter().map(|topic| find(cx, topic)));
    let outcome = match found.iter().flatten().cloned().collect::<Result<Participants, _>>() {
        Err(_) => Err(ErrorCode::OPERATION_NOT_ATTEMPTED),
        Ok(_) if asked.verify_only => Ok(()),
        Ok(all) => node.transactions.enlist(id, producer, all, &node.partitions).await,
    };

    let mut topic_results = Vec::new();
    for (RequestTopic { name, partitions }, found) in asked.topics.into_iter().zip(found) {
        let mut results_by_partition = Vec::new();
        for (partition_index, partition) in partitions.into_iter().zip(found) {
            let outcome = match partition {
                Err(code) => Err(code),
                Ok(partition) if asked.verify_only && outcome.is_ok() => {
                    node.transactions.admit(id, producer, &partition).await.map(drop)
                }
                Ok(_) => outcome,
            };
            let partition_error_code = DIALECT.code(cx, &outcome);
            results_by_partition.push(ResponsePartition { partition_index, partition_error_code });
        }
        topic_results.push(ResponseTopic { name, results_by_partition });
    }
    ResponseTransaction { transactional_id: asked.transactional_id, topic_results }
}

/// Each of the topic's partitions, with a leader or without.
fn find(cx: &Context, asked: &RequestTopic) -> Vec<Result<Participant, ErrorCode>> {
    let topic = match cx.version {
        // As in Kafka, no right lets a client put markers there.
        ..4 if offsets_topic::is_internal(&asked.name) => {
            return vec![Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED); asked.partitions.len()];
        }
        ..4 => cx.topic(Operation::Write, &asked.name, None),
        _ => cx.node.topic(&asked.name, None),
    };
    let found = asked.partitions.iter().map(|&index| partition_requests::find(&topic, index));
    found.map(|it| it.map(|(log, _)| Participant::Partition(log)).map_err(|it| it.code)).collect()
}
