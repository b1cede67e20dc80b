//! What a classic group does to become a consumer group, or to follow one.

use std::mem;

use super::ClassicGroup;
use crate::group::stored::{Generation, GroupId};
use crate::group::turn::Turn;
use crate::wire::ErrorCode;

impl ClassicGroup {
    /// Goes on from a generation that has no leader, and so rebalances, also after a restart.
    pub fn adopt(id: GroupId, generation: Generation, turn: &mut Turn) -> Self {
        let mut group = Self::restore(id, generation);
        group.record_generation(turn);
        group.resume(turn);
        group
    }

    pub fn current_generation(&self, turn: &Turn) -> Generation {
        Generation {
            id: self.generation,
            settled_at_ms: turn.now.wall,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            members: self.members.clone(),
        }
    }

    pub fn is_joining(&self, id: &str) -> bool {
        self.joining.contains_key(id)
    }

    /// Tells the members that wait for an answer to join again.
    pub fn send_waiting_back(&mut self) {
        let error = ErrorCode::REBALANCE_IN_PROGRESS;
        mem::take(&mut self.joining).into_values().for_each(|waiter| waiter.answer(Err(error)));
        mem::take(&mut self.syncing).into_values().for_each(|waiter| waiter.answer(Err(error)));
    }
}
