//! JoinGroup: who may come in, under which id, and whether that takes a rebalance.

use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;

use super::{ClassicGroup, GroupState, Identity, MemberDescription};
use crate::group::limits::MEMBER_BYTES;
use crate::group::stored::{Member, MemberId};
use crate::group::turn::{Answer, Turn, Waiter, at_once};
use crate::wire::ErrorCode;

/// How long a newcomer waits for its first generation. A client that gives up and joins afresh
/// leaves a member behind, and these would pile up during a very long rebalance (KAFKA-7610).
const NEWCOMER_TIMEOUT: Duration = Duration::from_secs(5 * 60);

/// A member id starts with a name that the client chose, and has to fit in a protocol string.
const ID_PREFIX_BYTES: usize = 255;

pub(crate) struct JoinRequest {
    /// Empty if the client has none yet.
    pub member_id: String,
    pub protocol_type: String,
    /// Without an assignment.
    pub member: Member,
    /// Whether the client understands being sent back with an id (KIP-394).
    pub can_rejoin_with_id: bool,
    /// Whether the client understands leading without assigning (KIP-814).
    pub can_skip_assignment: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum JoinReply {
    /// The client is to ask again under this id.
    IdRequired(MemberId),
    Joined(Joined),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Joined {
    pub member_id: MemberId,
    pub generation: i32,
    pub protocol_type: String,
    pub protocol: String,
    pub leader: MemberId,
    /// Empty except for the leader.
    pub members: Vec<MemberDescription>,
    pub skip_assignment: bool,
}

impl JoinRequest {
    /// Checks what does not depend on the group, and makes the member fit to be kept.
    pub(in crate::group) fn tidy(&mut self, turn: &Turn) -> Result<(), ErrorCode> {
        let sessions = turn.settings.min_session_timeout..=turn.settings.max_session_timeout;
        if !sessions.contains(&self.member.session_timeout()) {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let mut offered = HashSet::new();
        self.member.protocols.retain(|offer| offered.insert(offer.name.clone()));
        if self.member.bytes() > turn.limits.member_bytes {
            return Err(ErrorCode::MESSAGE_TOO_LARGE);
        }
        self.member.protocols.shrink_to_fit();
        for offer in &mut self.member.protocols {
            // A slice of the request would keep the whole frame in memory.
            offer.metadata = Bytes::copy_from_slice(&offer.metadata);
        }
        Ok(())
    }

    pub(in crate::group) fn new_member_id(&self, turn: &Turn) -> MemberId {
        let name = self.member.instance_id.as_ref().unwrap_or(&self.member.client_id);
        let prefix = &name[..name.floor_char_boundary(ID_PREFIX_BYTES)];
        format!("{prefix}-{}", turn.random.uuid()).into()
    }
}

impl ClassicGroup {
    pub fn join(
        &mut self,
        mut join: JoinRequest,
        turn: &mut Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        join.tidy(turn)?;
        self.check_offer(&join)?;

        let instance_id = join.member.instance_id.as_deref();
        if join.member_id.is_empty() {
            let id = join.new_member_id(turn);
            match instance_id.map(|instance_id| self.members.id_of_instance(instance_id)) {
                Some(Some(old_id)) => self.replace_instance(&old_id.clone(), id, join, turn),
                None if join.can_rejoin_with_id => self.hand_out(id, &join, turn),
                _ => self.admit(id, join, turn),
            }
        } else if instance_id.is_none() && self.pending.contains(&join.member_id) {
            self.admit(join.member_id.as_str().into(), join, turn)
        } else {
            let id = self.members.identify(Identity { member_id: &join.member_id, instance_id })?;
            self.rejoin(id, join.member, turn)
        }
    }

    fn check_offer(&self, join: &JoinRequest) -> Result<(), ErrorCode> {
        let type_fits = match self.members.is_empty() {
            true => !join.protocol_type.is_empty(),
            false => join.protocol_type == self.protocol_type,
        };
        let mut offers = join.member.protocols.iter();
        match type_fits && offers.any(|offer| self.members.all_support(&offer.name)) {
            true => Ok(()),
            false => Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL),
        }
    }

    /// During a rebalance, places go to those who ask first, whether or not they had one.
    fn is_full(&self, turn: &Turn) -> bool {
        let taken = match self.state {
            GroupState::PreparingRebalance => self.joining.len(),
            _ => self.members.len(),
        };
        taken >= turn.settings.max_size
    }

    fn hand_out(
        &mut self,
        id: MemberId,
        join: &JoinRequest,
        turn: &Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        if self.is_full(turn) || self.pending.len() >= turn.limits.pending_members {
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        self.check_room(MEMBER_BYTES, 0, turn)?;
        self.pending.set(&id, turn.now.instant + join.member.session_timeout());
        Ok(at_once(JoinReply::IdRequired(id)))
    }

    fn admit(
        &mut self,
        id: MemberId,
        join: JoinRequest,
        turn: &mut Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        self.pending.cancel(&id);
        let place = match self.is_full(turn) {
            true => Err(ErrorCode::GROUP_MAX_SIZE_REACHED),
            false => self.check_room(join.member.bytes() + join.protocol_type.len(), 0, turn),
        };
        if let Err(error) = place {
            // The others may have been waiting for this one alone.
            self.complete_join_if_ready(turn);
            return Err(error);
        }
        self.protocol_type = join.protocol_type;
        self.members.insert(id.clone(), join.member);
        self.leader.get_or_insert_with(|| id.clone());
        self.note_newcomer();
        let answer = self.await_generation(&id);
        self.sessions.set(&id, turn.now.instant + NEWCOMER_TIMEOUT);
        self.rebalance(&format!("{id:?} joined"), turn);
        Ok(answer)
    }

    fn rejoin(
        &mut self,
        id: MemberId,
        member: Member,
        turn: &mut Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        let known = &self.members[&id];
        let unchanged = known.protocols == member.protocols;
        let missed_the_reply = match self.state {
            GroupState::CompletingRebalance => unchanged,
            // A leader rejoins to assign anew, for instance when a topic has grown.
            GroupState::Stable => unchanged && !self.is_leader(&id),
            GroupState::Empty | GroupState::PreparingRebalance => false,
        };
        if missed_the_reply {
            return Ok(at_once(JoinReply::Joined(self.joined(&id))));
        }
        let is_late =
            self.state == GroupState::PreparingRebalance && !self.joining.contains_key(&id);
        if is_late && self.is_full(turn) {
            self.remove_member(&id, ErrorCode::GROUP_MAX_SIZE_REACHED);
            self.complete_join_if_ready(turn);
            return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
        }
        let member = self.successor_of(&id, member, turn)?;
        self.members.insert(id.clone(), member);
        let answer = self.await_generation(&id);
        self.rebalance(&format!("{id:?} joined again"), turn);
        Ok(answer)
    }

    /// A static member has restarted. It takes over from its former self, which is fenced.
    fn replace_instance(
        &mut self,
        old_id: &MemberId,
        id: MemberId,
        join: JoinRequest,
        turn: &mut Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        let member = self.successor_of(old_id, join.member, turn)?;
        let (was_leader, was_unsynced) = (self.is_leader(old_id), self.unsynced.contains(old_id));
        self.remove_member(old_id, ErrorCode::FENCED_INSTANCE_ID);
        self.members.insert(id.clone(), member);
        if was_leader {
            self.leader = Some(id.clone());
        }
        if was_unsynced {
            self.unsynced.insert(id.clone());
        }

        // While a rebalance completes, the leader is assigning to the old id: that needs another.
        if self.state != GroupState::Stable || self.vote() != self.protocol {
            let answer = self.await_generation(&id);
            self.rebalance(&format!("{id:?} replaced {old_id:?}"), turn);
            return Ok(answer);
        }
        self.extend_session(&id, turn);
        self.record_generation(turn);
        let mut joined = self.joined(&id);
        // A stable group would ignore a new assignment, so the leader must not make one.
        if was_leader && join.can_skip_assignment {
            joined.skip_assignment = true;
        } else if was_leader {
            joined.leader = old_id.clone();
            joined.members.clear();
        }
        Ok(at_once(JoinReply::Joined(joined)))
    }

    /// `member` with the instance id and assignment of the one that it updates, if it fits.
    fn successor_of(&self, id: &str, member: Member, turn: &Turn) -> Result<Member, ErrorCode> {
        let known = &self.members[id];
        let (instance_id, assignment) = (known.instance_id.clone(), known.assignment.clone());
        let member = Member { instance_id, assignment, ..member };
        self.check_room(member.bytes(), known.bytes(), turn)?;
        Ok(member)
    }

    fn await_generation(&mut self, id: &MemberId) -> Answer<JoinReply> {
        let (waiter, answer) = Waiter::new();
        match self.joining.insert(id.clone(), waiter) {
            Some(superseded) => superseded.answer(Err(ErrorCode::REBALANCE_IN_PROGRESS)),
            None => drop(self.sessions.cancel(id)),
        }
        answer
    }

    pub(super) fn joined(&self, id: &MemberId) -> Joined {
        Joined {
            member_id: id.clone(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone().unwrap_or_default(),
            leader: self.leader.clone().unwrap_or_default(),
            members: match self.is_leader(id) {
                true => self.describe_members(self.protocol.as_deref()),
                false => Vec::new(),
            },
            skip_assignment: false,
        }
    }
}
