//! TxnOffsetCommit: stores offsets that count only if the transaction commits.
//!
//! Partitions are screened as for OffsetCommit. From version 5 on the group is enlisted here
//! (KIP-890), and version 6 names topics by id.

use super::Context;
use super::offset_commit::Screen;
use super::transactional::Dialect;
use crate::group::{CommitRequest, Identity, Offsets};
use crate::security::acl::Operation;
use crate::txn::{Participant, Producer};
use crate::wire::txn_offset_commit::{
    Request, RequestTopic, Response, ResponsePartition, ResponseTopic,
};
use crate::wire::{ErrorCode, offset_commit};

const DIALECT: Dialect = Dialect { fenced_since: None, abortable_since: 4 };

pub(super) async fn handle(cx: &Context, mut request: Request) -> Response {
    let (mut screen, asked) = (Screen::new(cx), std::mem::take(&mut request.topics));
    let mut topics = Vec::from_iter(asked.into_iter().map(|it| screen_topic(cx, it, &mut screen)));
    // As in Kafka, a partition that exists begins the transaction, even if its offset is refused.
    if screen.has_met_partition {
        let error_code = match DIALECT.code(cx, &commit(cx, request, screen.offsets).await) {
            ErrorCode::GROUP_ID_NOT_FOUND | ErrorCode::STALE_MEMBER_EPOCH if cx.version < 6 => {
                ErrorCode::ILLEGAL_GENERATION
            }
            error_code => error_code,
        };
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        let admitted = partitions.filter(|partition| partition.error_code == ErrorCode::NONE);
        admitted.for_each(|partition| partition.error_code = error_code);
    }
    Response { topics, ..Response::default() }
}

async fn commit(cx: &Context, request: Request, offsets: Offsets) -> Result<(), ErrorCode> {
    let (node, id) = (&cx.node, &request.transactional_id);
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let group = Participant::Group(request.group_id.as_str().into());
    if cx.version >= 5 {
        node.transactions.enlist(id, producer, [group.clone()].into(), &node.partitions).await?;
    }
    let (turn, groups) =
        (node.transactions.admit(id, producer, &group).await?, node.groups.clone());
    // The turn must last until the offsets are stored, even if the client goes.
    let storing = node.tasks.finish(async move {
        let _turn = turn;
        let who = Identity::new(&request.member_id, &request.group_instance_id);
        let generation = request.generation_id_or_member_epoch;
        let commit = CommitRequest { who, generation, offsets, knows_member_epochs: true };
        groups.commit_in_transaction(&request.group_id, producer.id, commit).await
    });
    storing.await.unwrap_or(Err(ErrorCode::COORDINATOR_NOT_AVAILABLE))
}

fn screen_topic(cx: &Context, asked: RequestTopic, screen: &mut Screen) -> ResponseTopic {
    let RequestTopic { name, topic_id, partitions } = asked;
    let topic = cx.recorded_topic(Operation::Read, &name, (cx.version >= 6).then_some(topic_id));
    let partitions = partitions.into_iter().map(|asked| {
        let partition_index = asked.partition_index;
        let offset = offset_commit::RequestPartition {
            partition_index,
            committed_offset: asked.committed_offset,
            committed_leader_epoch: asked.committed_leader_epoch,
            committed_metadata: asked.committed_metadata,
            ..Default::default()
        };
        let error_code = screen.admit(&topic, offset);
        ResponsePartition { partition_index, error_code }
    });
    ResponseTopic { partitions: partitions.collect(), name, topic_id }
}
