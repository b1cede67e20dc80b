//! AddPartitionsToTxn: lets a transaction write to partitions, all of them or none, once that is
//! synced.
//!
//! From version 4 on, a request has several transactions and may only ask whether they have these
//! partitions. Kafka's brokers send those to each other.

use super::Context;
use super::transactional::Dialect;
use crate::log::LogId;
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
    let outcome = match found.iter().flatten().cloned().collect::<Option<Participants>>() {
        None => Err(ErrorCode::OPERATION_NOT_ATTEMPTED),
        Some(_) if asked.verify_only => Ok(()),
        Some(all) => node.transactions.enlist(id, producer, all, &node.partitions).await,
    };

    let mut topic_results = Vec::new();
    for (RequestTopic { name, partitions }, found) in asked.topics.into_iter().zip(found) {
        let mut results_by_partition = Vec::new();
        for (partition_index, partition) in partitions.into_iter().zip(found) {
            let outcome = match partition {
                None => Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
                Some(partition) if asked.verify_only && outcome.is_ok() => {
                    node.transactions.admit(id, producer, &partition).await.map(drop)
                }
                Some(_) => outcome,
            };
            let partition_error_code = DIALECT.code(cx, &outcome);
            results_by_partition.push(ResponsePartition { partition_index, partition_error_code });
        }
        topic_results.push(ResponseTopic { name, results_by_partition });
    }
    ResponseTransaction { transactional_id: asked.transactional_id, topic_results }
}

/// Each of the topic's partitions that exists, with a leader or without.
fn find(cx: &Context, asked: &RequestTopic) -> Vec<Option<Participant>> {
    let topic = cx.node.partitions.topic(&asked.name).ok();
    let find = |&partition: &i32| {
        let topic =
            topic.as_ref().filter(|it| (0..it.partitions.len() as i32).contains(&partition))?;
        Some(Participant::Partition(LogId { topic: topic.entry.id, partition }))
    };
    asked.partitions.iter().map(find).collect()
}
