//! Hands each member's request to its group.

use super::Coordinator;
use crate::group::classic::{JoinReply, JoinRequest, SyncRequest, Synced};
use crate::group::consumer::{HeartbeatReply, HeartbeatRequest, JOINING};
use crate::group::membership::{Membership, not_found};
use crate::group::request::Identity;
use crate::group::turn::{Answer, Turn, World};
use crate::wire::{ApiError, ErrorCode};

impl Coordinator {
    pub fn join(
        &mut self,
        id: &str,
        join: JoinRequest,
        world: World,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        if join.member_id.is_empty() && !id.is_empty() {
            self.create_if_missing(id)?;
        }
        self.for_member(id, world, |group, turn| group.join(join, turn))
    }

    pub fn sync(
        &mut self,
        id: &str,
        sync: SyncRequest,
        world: World,
    ) -> Result<Answer<Synced>, ErrorCode> {
        self.for_member(id, world, |group, turn| group.sync(sync, turn))
    }

    pub fn heartbeat(
        &mut self,
        id: &str,
        who: Identity,
        generation: i32,
        world: World,
    ) -> Result<(), ErrorCode> {
        self.for_member(id, world, |group, turn| group.heartbeat(who, generation, turn))
    }

    pub fn leave(
        &mut self,
        id: &str,
        leavers: &[Identity],
        world: World,
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        match self.for_member(id, world, |group, turn| Ok(group.leave(leavers, turn))) {
            Err(error @ ErrorCode::UNKNOWN_MEMBER_ID) => Ok(vec![Err(error); leavers.len()]),
            results => results,
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        id: &str,
        request: HeartbeatRequest,
        world: World,
    ) -> Result<HeartbeatReply, ApiError> {
        if request.epoch == JOINING {
            self.create_if_missing(id)
                .map_err(|code| ApiError::new(code, "There are as many groups as there may be."))?;
        }
        let result = self
            .update(id, world, |group, turn| group.membership.consumer_heartbeat(request, turn));
        result.unwrap_or_else(|| Err(not_found(id, "consumer", false)))
    }

    /// Extends the session of a member whose heartbeat has to wait for its turn.
    pub fn keep_alive(&mut self, id: &str, who: Identity, world: World) {
        self.update(id, world, |group, turn| {
            if let Membership::Consumer(group) = &mut group.membership {
                group.keep_alive(who, turn);
            }
        });
    }

    fn for_member<T>(
        &mut self,
        id: &str,
        world: World,
        event: impl FnOnce(&mut Membership, &mut Turn) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        // For the sake of old clients, the empty id may hold offsets. It may not have members.
        if id.is_empty() {
            return Err(ErrorCode::INVALID_GROUP_ID);
        }
        let result = self.update(id, world, |group, turn| event(&mut group.membership, turn));
        result.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }
}
