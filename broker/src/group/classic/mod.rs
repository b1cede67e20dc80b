//! One group under Kafka's classic protocol, in which a leader among the members assigns the work.
//! Eager and cooperative rebalancing differ only in the clients.
//!
//! ```text
//!          a member joins                  all have joined,               the leader syncs
//!                                          or time is up
//! Empty ----------------> PreparingRebalance ------> CompletingRebalance ------> Stable
//!   ^                        |      ^                         |                    |
//!   +--- nobody is left -----+      +---- a member comes, goes or changes ---------+
//! ```
//!
//! A generation is recorded on reaching `Stable` or `Empty`, and a restart resumes from the last.
//! Every member has either a request waiting for the phase to end, or a session that runs out.

mod describe;
mod handover;
mod join;
mod members;
mod rebalance;
mod session;
mod sync;

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

pub(crate) use self::describe::{Description, MemberDescription};
pub(crate) use self::join::{JoinReply, JoinRequest, Joined};
use self::members::Members;
use self::rebalance::InitialDelay;
pub(crate) use self::sync::{SyncRequest, Synced};
use super::deadlines::Deadlines;
use super::limits::MEMBER_BYTES;
use super::request::Identity;
use super::stored::{Generation, GroupId, MemberId, Record};
use super::turn::{Turn, Waiter};
use crate::clock::UnixMillis;
use crate::wire::ErrorCode;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum GroupState {
    #[default]
    Empty,
    PreparingRebalance,
    CompletingRebalance,
    Stable,
}

#[derive(Default)]
pub(super) struct ClassicGroup {
    id: GroupId,
    state: GroupState,
    generation: i32,
    /// Empty for a group that has only ever held offsets.
    protocol_type: String,
    protocol: Option<String>,
    leader: Option<MemberId>,
    members: Members,
    sessions: Deadlines<Instant>,
    /// Ids that were handed out and have not been used to join yet (KIP-394).
    pending: Deadlines<Instant>,
    joining: BTreeMap<MemberId, Waiter<JoinReply>>,
    syncing: BTreeMap<MemberId, Waiter<Synced>>,
    /// Members of this generation that have not asked for their assignment.
    unsynced: BTreeSet<MemberId>,
    /// When the group stops waiting for members to join or, after that, to sync.
    phase_deadline: Option<Instant>,
    initial_delay: Option<InitialDelay>,
    /// When the last generation was recorded, and the size of its members.
    settled_at: Option<UnixMillis>,
    settled_bytes: usize,
}

impl ClassicGroup {
    pub fn new(id: GroupId) -> Self {
        Self { id, ..Self::default() }
    }

    /// No session runs until [`Self::resume`].
    pub fn restore(id: GroupId, generation: Generation) -> Self {
        let mut members = Members::default();
        for (id, member) in generation.members {
            members.insert(id, member);
        }
        Self {
            state: if members.is_empty() { GroupState::Empty } else { GroupState::Stable },
            generation: generation.id,
            protocol_type: generation.protocol_type,
            protocol: generation.protocol,
            leader: generation.leader,
            settled_at: Some(generation.settled_at_ms),
            settled_bytes: members.bytes(),
            members,
            ..Self::new(id)
        }
    }

    /// Gives each restored member a whole session in which to find the broker again.
    pub fn resume(&mut self, turn: &mut Turn) {
        for id in self.members.keys().cloned().collect::<Vec<_>>() {
            self.extend_session(&id, turn);
        }
        if self.leader.is_none() && !self.members.is_empty() {
            self.leader = self.members.keys().next().cloned();
            self.rebalance("it has moved to the classic protocol", turn);
        } else if self.members.len() > turn.settings.max_size {
            self.rebalance("it is larger than group.max.size", turn);
        }
    }

    pub fn id(&self) -> &GroupId {
        &self.id
    }

    pub fn state(&self) -> GroupState {
        self.state
    }

    pub fn protocol_type(&self) -> &str {
        &self.protocol_type
    }

    pub fn settled_at(&self) -> Option<UnixMillis> {
        self.settled_at
    }

    /// Whether nobody is in the group or on the way in.
    pub fn is_idle(&self) -> bool {
        self.state == GroupState::Empty && self.pending.is_empty()
    }

    /// The recorded generation stays in memory until the next, even if its members have gone.
    pub fn bytes(&self) -> usize {
        self.live_bytes().max(self.settled_bytes) + self.id.len() + self.protocol_type.len()
    }

    fn live_bytes(&self) -> usize {
        self.members.bytes() + self.pending.len() * MEMBER_BYTES
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let deadlines = [self.phase_deadline, self.sessions.earliest(), self.pending.earliest()];
        deadlines.into_iter().flatten().min()
    }

    pub fn handle_timeouts(&mut self, turn: &mut Turn) {
        self.expire_sessions(turn);
        if self.phase_deadline.take_if(|deadline| *deadline <= turn.now.instant).is_some() {
            match self.state {
                GroupState::PreparingRebalance => self.handle_join_timeout(turn),
                _ => self.handle_sync_timeout(turn),
            }
        }
    }

    fn identify_in(&self, generation: i32, who: Identity) -> Result<MemberId, ErrorCode> {
        let id = self.members.identify(who)?;
        if generation == self.generation { Ok(id) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }

    fn check_room(&self, added: usize, freed: usize, turn: &Turn) -> Result<(), ErrorCode> {
        turn.check_room(&self.id, self.live_bytes(), added, freed)
    }

    fn record_generation(&mut self, turn: &mut Turn) {
        self.settled_at = Some(turn.now.wall);
        self.settled_bytes = self.members.bytes();
        let generation = self.current_generation(turn);
        turn.records.push(Record::ClassicGeneration { group: self.id.clone(), generation });
    }

    fn is_leader(&self, id: &MemberId) -> bool {
        self.leader.as_ref() == Some(id)
    }
}

#[cfg(test)]
impl ClassicGroup {
    /// What must hold after every event.
    pub fn check_invariants(&self) {
        use GroupState::*;
        assert_eq!(
            self.members.bytes(),
            self.members.values().map(|member| member.bytes()).sum::<usize>()
        );
        for (id, member) in self.members.iter() {
            let waits = self.joining.contains_key(id) || self.syncing.contains_key(id);
            assert!(waits || self.sessions.contains(id), "{id} could stay for ever");
            if let Some(instance_id) = &member.instance_id {
                assert_eq!(self.members.id_of_instance(instance_id), Some(id));
            }
        }
        let mentioned = self.joining.keys().chain(self.syncing.keys()).chain(&self.unsynced);
        assert!(mentioned.chain(&self.leader).all(|id| self.members.contains_key(id)));
        assert!(self.sessions.len() <= self.members.len());
        assert!(self.joining.is_empty() || self.state == PreparingRebalance);
        assert!(self.syncing.is_empty() || self.state == CompletingRebalance);
        assert_eq!(self.vote().is_some(), !self.members.is_empty());
        match self.state {
            Empty => assert!(self.members.is_empty()),
            PreparingRebalance | CompletingRebalance => assert!(self.phase_deadline.is_some()),
            Stable => {
                assert!(self.protocol.as_ref().is_some_and(|it| self.members.all_support(it)))
            }
        }
    }
}
