//! Who is in a group, under whichever protocol it has now, and the moves between the two.

use std::collections::HashSet;

use tokio::time::Instant;
use uuid::Uuid;

use super::classic::{ClassicGroup, GroupState, JoinReply, JoinRequest, SyncRequest, Synced};
use super::consumer::{ConsumerGroup, HeartbeatReply, HeartbeatRequest, JOINING};
use super::request::{CommitRequest, Identity};
use super::stored::{GroupId, StoredMembers};
use super::turn::{Answer, Turn, at_once};
use crate::clock::UnixMillis;
use crate::wire::consumer_protocol::PROTOCOL_TYPE;
use crate::wire::{ApiError, ErrorCode};

use Membership::{Classic, Consumer};

pub(super) enum Membership {
    Classic(ClassicGroup),
    Consumer(ConsumerGroup),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Listing {
    pub id: GroupId,
    pub group_type: &'static str,
    pub state: &'static str,
    pub protocol_type: String,
    pub members: usize,
}

/// Evaluates the expression for a group of either kind.
macro_rules! either {
    ($membership:expr, $group:ident => $expression:expr) => {
        match $membership {
            Classic($group) => $expression,
            Consumer($group) => $expression,
        }
    };
}

impl Membership {
    /// No timer runs until [`Self::resume`]. A group that has only offsets is a classic one.
    pub fn restore(id: GroupId, stored: Option<StoredMembers>) -> Self {
        match stored {
            None => Classic(ClassicGroup::new(id)),
            Some(StoredMembers::Classic(it)) => Classic(ClassicGroup::restore(id, it)),
            Some(StoredMembers::Consumer(it)) => Consumer(ConsumerGroup::restore(id, it)),
        }
    }

    pub fn resume(&mut self, turn: &mut Turn) {
        either!(self, group => group.resume(turn));
    }

    pub fn id(&self) -> &GroupId {
        either!(self, group => group.id())
    }

    pub fn bytes(&self) -> usize {
        either!(self, group => group.bytes())
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        either!(self, group => group.next_deadline())
    }

    pub fn handle_timeouts(&mut self, turn: &mut Turn) {
        either!(self, group => group.handle_timeouts(turn));
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Classic(group) => group.state() == GroupState::Empty,
            Consumer(group) => group.is_empty(),
        }
    }

    /// Whether nobody is in the group or on the way in.
    pub fn is_idle(&self) -> bool {
        match self {
            Classic(group) => group.is_idle(),
            Consumer(group) => group.is_empty(),
        }
    }

    /// When members were last recorded, if they ever were.
    pub fn recorded_at(&self) -> Option<UnixMillis> {
        match self {
            Classic(group) => group.settled_at(),
            Consumer(group) => Some(group.changed_at()),
        }
    }

    /// Not while members come and go, nor unless an empty group was so at `emptied_by` already.
    pub fn lets_offsets_expire(&self, emptied_by: UnixMillis) -> bool {
        match self {
            _ if self.is_idle() => self.recorded_at().is_none_or(|emptied| emptied <= emptied_by),
            Classic(group) => group.state() == GroupState::Stable,
            Consumer(_) => true,
        }
    }

    pub fn listing(&self) -> Listing {
        let (group_type, state, protocol_type) = match self {
            Classic(group) => ("classic", group.state().name(), group.protocol_type()),
            Consumer(group) => ("consumer", group.state(), PROTOCOL_TYPE),
        };
        let (id, members) = (self.id().clone(), either!(self, group => group.size()));
        Listing { id, group_type, state, protocol_type: protocol_type.into(), members }
    }

    /// `None` if there is no telling, so that any topic may be among them.
    pub fn subscribed_topics(&mut self, turn: &Turn) -> Option<HashSet<Uuid>> {
        either!(self, group => group.subscribed_topics(turn))
    }

    pub fn join(
        &mut self,
        join: JoinRequest,
        turn: &mut Turn,
    ) -> Result<Answer<JoinReply>, ErrorCode> {
        match self {
            Classic(group) => group.join(join, turn),
            Consumer(group) if !group.is_empty() => group.classic_join(join, turn).map(at_once),
            Consumer(group) => {
                let mut group = ClassicGroup::restore(group.id().clone(), group.empty_generation());
                let answer = group.join(join, turn)?;
                *self = Classic(group);
                Ok(answer)
            }
        }
    }

    pub fn sync(
        &mut self,
        sync: SyncRequest,
        turn: &mut Turn,
    ) -> Result<Answer<Synced>, ErrorCode> {
        match self {
            Classic(group) => group.sync(sync, turn),
            Consumer(group) => group.classic_sync(&sync, turn).map(at_once),
        }
    }

    pub fn heartbeat(
        &mut self,
        who: Identity,
        generation: i32,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        match self {
            Classic(group) => group.heartbeat(who, generation, turn),
            Consumer(group) => group.classic_heartbeat(who, generation, turn),
        }
    }

    pub fn leave(&mut self, leavers: &[Identity], turn: &mut Turn) -> Vec<Result<(), ErrorCode>> {
        match self {
            Classic(group) => group.leave(leavers, turn),
            Consumer(group) => leavers.iter().map(|who| group.leave(*who)).collect(),
        }
    }

    pub fn allow_commit(
        &mut self,
        request: &CommitRequest,
        in_transaction: bool,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        match self {
            Classic(group) => group.allow_commit(request, in_transaction, turn),
            Consumer(group) => group.allow_commit(request, in_transaction),
        }
    }

    pub fn consumer_heartbeat(
        &mut self,
        request: HeartbeatRequest,
        turn: &Turn,
    ) -> Result<HeartbeatReply, ApiError> {
        match self {
            Consumer(group) => group.heartbeat(request, turn),
            Classic(classic) if request.epoch == JOINING => {
                let mut group = ConsumerGroup::upgraded_from(classic, turn).map_err(|reason| {
                    let message =
                        format!("Group {} cannot become a consumer group: {reason}.", classic.id());
                    ApiError::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
                })?;
                let reply = group.heartbeat(request, turn)?;
                classic.send_waiting_back();
                *self = Consumer(group);
                Ok(reply)
            }
            // The group may have gone back because this member timed out. Kafka's answer,
            // GROUP_ID_NOT_FOUND, would end the consumer; on this one it joins again.
            Classic(group) if request.epoch > JOINING => Err(ApiError {
                code: ErrorCode::UNKNOWN_MEMBER_ID,
                ..not_found(group.id(), "consumer", true)
            }),
            Classic(group) => Err(not_found(group.id(), "consumer", true)),
        }
    }

    /// Ends every event.
    pub fn conclude(&mut self, turn: &mut Turn) {
        let Consumer(group) = self else { return };
        match group.downgraded(turn) {
            Some(generation) => {
                *self = Classic(ClassicGroup::adopt(group.id().clone(), generation, turn))
            }
            None => group.record_changes(turn),
        }
    }

    #[cfg(test)]
    pub fn check_invariants(&self) {
        either!(self, group => group.check_invariants());
    }
}

/// For a request that needs a group of one type, where there is none or one of the other.
pub(super) fn not_found(id: &str, wanted_type: &str, exists: bool) -> ApiError {
    let message = match exists {
        true => format!("Group {id} is not a {wanted_type} group."),
        false => format!("Group {id} not found."),
    };
    ApiError::new(ErrorCode::GROUP_ID_NOT_FOUND, message)
}
