//! What the APIs of transactions share: error codes for older clients, and Produce's dealings with
//! the coordinator.

use super::{Context, offsets_topic};
use crate::log::LogId;
use crate::partition::Partition;
use crate::record::Header;
use crate::security::acl::{Operation, Resource};
use crate::txn::{Participant, Participants, Producer, Turn};
use crate::wire::produce::{Request, RequestPartition};
use crate::wire::{ApiError, ErrorCode};

/// From this version on, Produce enlists its partitions itself (KIP-890).
const PRODUCE_ENLISTS_SINCE: i16 = 12;
const PRODUCE: Dialect = Dialect { fenced_since: None, abortable_since: 11 };

/// The versions in which an API came to know `PRODUCER_FENCED` and `TRANSACTION_ABORTABLE`.
pub(super) struct Dialect {
    pub fenced_since: Option<i16>,
    pub abortable_since: i16,
}

impl Dialect {
    pub fn code<T>(&self, cx: &Context, outcome: &Result<T, ErrorCode>) -> ErrorCode {
        match *outcome {
            Ok(_) => ErrorCode::NONE,
            Err(ErrorCode::PRODUCER_FENCED)
                if self.fenced_since.is_none_or(|it| cx.version < it) =>
            {
                ErrorCode::INVALID_PRODUCER_EPOCH
            }
            Err(ErrorCode::TRANSACTION_ABORTABLE) if cx.version < self.abortable_since => {
                ErrorCode::INVALID_TXN_STATE
            }
            Err(code) => code,
        }
    }
}

/// These replies have no message, and this is the one code at which every client gives up.
pub(super) fn check_gate(cx: &Context) -> Result<(), ErrorCode> {
    cx.node.gate.check().map_err(|_| ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED)
}

/// The transaction that a Produce request names.
pub(super) struct Transaction {
    id: String,
    enlisted: Result<(), ErrorCode>,
}

impl Transaction {
    /// Where the request has to enlist its partitions, one sync does for all of them.
    pub async fn of(cx: &Context, request: &Request, id: String) -> Self {
        let mut enlisted = Ok(());
        if cx.version >= PRODUCE_ENLISTS_SINCE
            && let Some((producer, partitions)) = written_to(cx, request)
        {
            enlisted =
                cx.node.transactions.enlist(&id, producer, partitions, &cx.node.partitions).await;
        }
        Self { id, enlisted }
    }

    /// Lets a transactional batch be appended for as long as the result is held.
    pub async fn admit(
        transaction: Option<&Self>,
        cx: &Context,
        partition: &Partition,
        batch: &Header,
    ) -> Result<Turn, ApiError> {
        let Some(Self { id, enlisted }) = transaction else {
            return Err(ApiError::new(
                ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                "the batch is transactional, and the request has no transactional id",
            ));
        };
        enlisted.map_err(|code| refusal(cx, code))?;
        let participant = Participant::Partition(partition.id);
        let turn = cx.node.transactions.admit(id, producer_of(batch), &participant).await;
        if matches!(turn, Err(ErrorCode::TRANSACTION_ABORTABLE)) {
            // Its next batch must not overtake it if the partition is enlisted meanwhile.
            let refusal = refusal(cx, ErrorCode::TRANSACTION_ABORTABLE);
            _ = partition.turn_away(batch, refusal, cx.node.clock.now());
        }
        let turn = turn.map_err(|code| refusal(cx, code))?;
        // Each transaction has its own epoch, so a stranger's earlier batch must be on its way.
        if cx.version >= PRODUCE_ENLISTS_SINCE
            && batch.base_sequence != 0
            && !partition.knows_producer(batch.producer_id)
        {
            let message = "a producer's first batch must have sequence 0";
            return Err(ApiError::new(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, message));
        }
        Ok(turn)
    }
}

fn producer_of(batch: &Header) -> Producer {
    Producer { id: batch.producer_id, epoch: batch.producer_epoch }
}

/// The producer of the request's first transactional batch, and where it has batches for and
/// may write.
fn written_to(cx: &Context, request: &Request) -> Option<(Producer, Participants)> {
    let (mut producer, mut partitions) = (None, Participants::new());
    for wanted in &request.topic_data {
        let topic = cx.node.topic(&wanted.name, (cx.version >= 13).then_some(wanted.topic_id));
        for RequestPartition { index, records } in &wanted.partition_data {
            if let Ok(topic) = &topic
                && cx.may(Operation::Write, Resource::Topic(&topic.entry.name))
                && !offsets_topic::is_internal(&topic.entry.name)
                && topic.partition(*index, cx.broker_id).is_ok()
                && let Ok(batch) = Header::parse(records.as_deref().unwrap_or_default())
                && batch.is_transactional()
                && *producer.get_or_insert(producer_of(&batch)) == producer_of(&batch)
            {
                let log = LogId { topic: topic.entry.id, partition: *index };
                partitions.insert(Participant::Partition(log));
            }
        }
    }
    Some((producer?, partitions))
}

fn refusal(cx: &Context, code: ErrorCode) -> ApiError {
    let message = match code {
        // As in Kafka: of the codes that a producer retries, this one costs it no further request.
        ErrorCode::COORDINATOR_NOT_AVAILABLE => {
            let message = "the partition cannot be added to the transaction for now";
            return ApiError::new(ErrorCode::NOT_ENOUGH_REPLICAS, message);
        }
        ErrorCode::CONCURRENT_TRANSACTIONS => "the previous transaction is not complete yet",
        ErrorCode::PRODUCER_FENCED => "the transaction has ended, or a newer producer has its id",
        ErrorCode::TRANSACTION_ABORTABLE => "the partition is not part of an ongoing transaction",
        _ => "the transactional id does not belong to this producer",
    };
    ApiError::new(PRODUCE.code::<()>(cx, &Err(code)), message)
}
