//! SyncGroup: the leader hands in the assignments, and each member collects its own.

use std::collections::HashMap;
use std::mem;

use bytes::Bytes;

use super::{ClassicGroup, GroupState, Identity};
use crate::group::stored::MemberId;
use crate::group::turn::{Answer, Turn, Waiter, at_once};
use crate::throttle::throttled;
use crate::wire::ErrorCode;
use crate::wire::consumer_protocol::PROTOCOL_TYPE;

/// Version 0 of the consumer protocol's assignment, with no topics and null user data. Some
/// consumers cannot decode the zero bytes that Kafka sends to a member whom the leader left out.
const NO_PARTITIONS: &[u8] = &[0, 0, 0, 0, 0, 0, 0xff, 0xff, 0xff, 0xff];

pub(crate) struct SyncRequest<'a> {
    pub who: Identity<'a>,
    pub generation: i32,
    /// What the member takes the group's protocol to be, if it says (KIP-559).
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader's count.
    pub assignments: HashMap<String, Bytes>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

impl SyncRequest<'_> {
    pub(in crate::group) fn agrees_with(
        &self,
        protocol_type: &str,
        protocol: Option<&str>,
    ) -> bool {
        self.protocol_type.is_none_or(|claimed| claimed == protocol_type)
            && self.protocol.is_none_or(|claimed| Some(claimed) == protocol)
    }
}

impl ClassicGroup {
    pub fn sync(
        &mut self,
        sync: SyncRequest,
        turn: &mut Turn,
    ) -> Result<Answer<Synced>, ErrorCode> {
        let id = self.identify_in(sync.generation, sync.who)?;
        if !sync.agrees_with(&self.protocol_type, self.protocol.as_deref()) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        if self.state == GroupState::PreparingRebalance {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        self.unsynced.remove(&id);
        if self.unsynced.is_empty() {
            self.phase_deadline = None;
        }
        if self.state == GroupState::CompletingRebalance && self.is_leader(&id) {
            self.assign(&sync.assignments, turn)
                .inspect_err(|_| self.rebalance("the leader's assignment is too large", turn))?;
        }
        if self.state == GroupState::Stable {
            self.extend_session(&id, turn);
            return Ok(at_once(self.synced(&id)));
        }
        let (waiter, answer) = Waiter::new();
        self.sessions.cancel(&id);
        if let Some(superseded) = self.syncing.insert(id, waiter) {
            superseded.answer(Err(ErrorCode::REBALANCE_IN_PROGRESS));
        }
        Ok(answer)
    }

    fn assign(&mut self, given: &HashMap<String, Bytes>, turn: &mut Turn) -> Result<(), ErrorCode> {
        let nothing = if self.protocol_type == PROTOCOL_TYPE { NO_PARTITIONS } else { &[] };
        let share_of = |id: &MemberId| {
            given.get(&**id).map(|share| &share[..]).filter(|share| !share.is_empty())
        };
        let shares: Vec<_> =
            self.members.keys().map(|id| share_of(id).unwrap_or(nothing)).collect();
        if shares.iter().any(|share| share.len() > turn.limits.member_bytes) {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        let freed = self.members.values().map(|member| member.assignment.len()).sum();
        self.check_room(shares.iter().map(|share| share.len()).sum(), freed, turn)?;

        self.members.assign(shares.into_iter().map(Bytes::copy_from_slice));
        self.state = GroupState::Stable;
        self.record_generation(turn);
        let members = self.members.len();
        throttled!(info, group = %self.id, generation = self.generation, members, "rebalanced");
        for (id, waiter) in mem::take(&mut self.syncing) {
            waiter.answer(Ok(self.synced(&id)));
            self.extend_session(&id, turn);
        }
        Ok(())
    }

    /// Heartbeats alone must not keep a member that never takes up its partitions (KAFKA-12890).
    pub(super) fn handle_sync_timeout(&mut self, turn: &mut Turn) {
        let unsynced = mem::take(&mut self.unsynced);
        for id in &unsynced {
            self.remove_member(id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if let Some(id) = unsynced.first() {
            self.rebalance(&format!("{id:?} did not sync in time"), turn);
        }
    }

    fn synced(&self, id: &str) -> Synced {
        Synced {
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            assignment: self.members[id].assignment.clone(),
        }
    }
}
