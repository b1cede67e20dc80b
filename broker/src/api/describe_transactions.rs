//! DescribeTransactions. Kafka also lists a partition of `__consumer_offsets` for each group in a
//! transaction; groups are not partitioned here.

use std::collections::{BTreeMap, HashSet};

use super::Context;
use crate::security::acl::{Operation, Resource};
use crate::txn::{Entry, Participant, Participants};
use crate::wire::ErrorCode;
use crate::wire::describe_transactions::{
    Request, Response, ResponseTopicData, ResponseTransactionState,
};

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    // Repeating an id would make the reply any size.
    let mut seen = HashSet::new();
    request.transactional_ids.retain(|id| seen.insert(id.clone()));
    let states = request.transactional_ids.into_iter().map(|id| describe(cx, id));
    Response { transaction_states: states.collect(), ..Response::default() }
}

fn describe(cx: &Context, transactional_id: String) -> ResponseTransactionState {
    let Entry { status, participants } = match find(cx, &transactional_id) {
        Ok(entry) => entry,
        Err(error_code) => {
            return ResponseTransactionState { error_code, transactional_id, ..Default::default() };
        }
    };
    ResponseTransactionState {
        error_code: ErrorCode::NONE,
        transactional_id,
        transaction_state: status.phase.name().into(),
        transaction_timeout_ms: status.timeout_ms,
        transaction_start_time_ms: status.started_at_ms.unwrap_or(-1),
        producer_id: status.producer.id,
        producer_epoch: status.producer.epoch,
        topics: topics_among(cx, &participants),
    }
}

fn find(cx: &Context, id: &str) -> Result<Entry, ErrorCode> {
    cx.require(Operation::Describe, Resource::TransactionalId(id)).map_err(|error| error.code)?;
    cx.node.transactions.describe(id).ok_or(match id {
        "" => ErrorCode::INVALID_REQUEST,
        _ => ErrorCode::TRANSACTIONAL_ID_NOT_FOUND,
    })
}

/// Without those that have been deleted, or that the client may not see.
fn topics_among(cx: &Context, participants: &Participants) -> Vec<ResponseTopicData> {
    let (catalog, mut topics) = (cx.node.catalog.read(), BTreeMap::<&str, Vec<i32>>::new());
    for participant in participants {
        if let Participant::Partition(log) = participant
            && let Some(topic) = catalog.topic_by_id(log.topic)
            && cx.may(Operation::Describe, Resource::Topic(&topic.name))
        {
            topics.entry(&topic.name).or_default().push(log.partition);
        }
    }
    let topics = topics.into_iter();
    topics.map(|(name, partitions)| ResponseTopicData { topic: name.into(), partitions }).collect()
}
