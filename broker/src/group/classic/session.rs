//! How a member stays in the group, by heartbeats and commits, and how it goes.

use super::{ClassicGroup, GroupState, Identity};
use crate::group::request::CommitRequest;
use crate::group::stored::MemberId;
use crate::group::turn::Turn;
use crate::wire::ErrorCode;

impl ClassicGroup {
    pub fn heartbeat(
        &mut self,
        who: Identity,
        generation: i32,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        let id = self.identify_in(generation, who)?;
        self.extend_session(&id, turn);
        match self.state {
            GroupState::PreparingRebalance => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    /// Checks that the offsets may be committed now. A plain commit counts as a heartbeat.
    pub fn allow_commit(
        &mut self,
        request: &CommitRequest,
        in_transaction: bool,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        if request.needs_no_member(self.state == GroupState::Empty, in_transaction) {
            return Ok(());
        }
        let id = self.identify_in(request.generation, request.who)?;
        if in_transaction {
            return Ok(());
        }
        // Members commit as they give partitions up, so a rebalance that is still being prepared
        // allows it. After that, nobody knows what they own until they have synced.
        if self.state == GroupState::CompletingRebalance {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.extend_session(&id, turn);
        Ok(())
    }

    /// Gives one result for each of `leavers`, who share one rebalance.
    pub fn leave(&mut self, leavers: &[Identity], turn: &mut Turn) -> Vec<Result<(), ErrorCode>> {
        let mut last_gone = None;
        let mut leave = |who: &Identity| {
            // Kafka rebalances even for this one, although it never had an assignment.
            if self.pending.cancel(who.member_id) {
                return Ok(());
            }
            let id = self.members.identify_leaver(*who)?;
            self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
            last_gone = Some(id);
            Ok(())
        };
        let results = leavers.iter().map(&mut leave).collect();
        match last_gone {
            Some(id) => self.rebalance(&format!("{id:?} left"), turn),
            None => self.complete_join_if_ready(turn),
        }
        results
    }

    pub(super) fn expire_sessions(&mut self, turn: &mut Turn) {
        while self.pending.pop_due(turn.now.instant).is_some() {}
        while let Some(id) = self.sessions.pop_due(turn.now.instant) {
            self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
            self.rebalance(&format!("the session of {id:?} timed out"), turn);
        }
        self.complete_join_if_ready(turn);
    }

    /// A member that waits for an answer cannot send heartbeats, so it needs none.
    pub(super) fn extend_session(&mut self, id: &MemberId, turn: &Turn) {
        if !self.joining.contains_key(id) && !self.syncing.contains_key(id) {
            self.sessions.set(id, turn.now.instant + self.members[id].session_timeout());
        }
    }

    /// Answers whatever the member was waiting for with `error`.
    pub(super) fn remove_member(&mut self, id: &MemberId, error: ErrorCode) {
        self.members.remove(id);
        self.sessions.cancel(id);
        self.unsynced.remove(id);
        if let Some(waiter) = self.joining.remove(id) {
            waiter.answer(Err(error));
        }
        if let Some(waiter) = self.syncing.remove(id) {
            waiter.answer(Err(error));
        }
        if self.is_leader(id) {
            self.leader = self.members.keys().next().cloned();
        }
    }
}
