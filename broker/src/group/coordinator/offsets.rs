//! Commits, alone and in transactions.

use super::Coordinator;
use crate::group::membership::Membership;
use crate::group::request::CommitRequest;
use crate::group::stored::{ByPartition, Committed, Offsets, Pending, Record};
use crate::group::turn::World;
use crate::throttle::throttled;
use crate::wire::ErrorCode;

impl Coordinator {
    /// With a producer, the offsets stay pending until [`Self::end_transaction`].
    pub fn commit(
        &mut self,
        id: &str,
        request: CommitRequest,
        producer_id: Option<i64>,
        world: World,
    ) -> Result<(), ErrorCode> {
        let room = self.limits.offset_bytes.saturating_sub(world.stored.offset_bytes);
        if world.stored.offsets(id).growth(&request.offsets, producer_id) > room {
            throttled!(warn, group = %id, "refused a commit: offsets hold all the memory they may");
            return Err(ErrorCode::INVALID_COMMIT_OFFSET_SIZE);
        }
        if request.generation < 0 {
            self.create_if_missing(id)?;
        }
        let result = self.update(id, world, |group, turn| {
            group.membership.allow_commit(&request, producer_id.is_some(), turn)?;
            let offsets = request.offsets;
            if offsets.is_empty() {
                return Ok(());
            }
            group.committed_at = group.committed_at.max(Some(turn.now.wall));
            group.open_transactions.extend(producer_id);
            let group = group.membership.id().clone();
            turn.records.push(match producer_id {
                None => Record::OffsetsCommitted { group, offsets },
                Some(id) => Record::OffsetsPending { group, offsets: pending_for(id, offsets) },
            });
            Ok(())
        });
        result.unwrap_or(Err(ErrorCode::GROUP_ID_NOT_FOUND))
    }

    /// Only a consumer group looks at who reads its offsets.
    pub fn allow_fetch(&self, id: &str, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        match self.membership(id) {
            Some(Membership::Consumer(group)) => group.allow_fetch(member_id, epoch),
            _ => Ok(()),
        }
    }

    pub fn end_transaction(&mut self, id: &str, producer_id: i64, commit: bool, world: World) {
        self.update(id, world, |group, _| group.open_transactions.remove(&producer_id));
        // Recorded even if none seems open: the log may have refused an earlier attempt.
        self.records.push(Record::TransactionEnded { group: id.into(), producer_id, commit });
    }
}

fn pending_for(producer_id: i64, offsets: Offsets) -> ByPartition<Vec<Pending>> {
    let pending = |(partition, offset): (i32, Committed)| {
        (partition, vec![Pending { producer_id, offset, is_overtaken: false }])
    };
    offsets.into_iter().map(|(id, topic)| (id, topic.into_iter().map(pending).collect())).collect()
}
