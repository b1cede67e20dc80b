//! The join phase of a rebalance: how it starts, how long it waits, and the generation it yields.

use std::time::Duration;
use std::{iter, mem};

use bytes::Bytes;

use super::{ClassicGroup, GroupState, JoinReply};
use crate::group::turn::Turn;
use crate::throttle::throttled;
use crate::wire::ErrorCode;

/// An empty group holds its first rebalance open for as long as members keep arriving, so that
/// an application that starts many at once rebalances once (KIP-134).
pub(super) struct InitialDelay {
    /// What is left of the rebalance timeout.
    remaining: Duration,
    saw_newcomer: bool,
}

impl ClassicGroup {
    /// Starts a rebalance unless one is under way, and completes its join phase if it can.
    pub(super) fn rebalance(&mut self, reason: &str, turn: &mut Turn) {
        if self.state != GroupState::PreparingRebalance {
            throttled!(info, group = %self.id, generation = self.generation, "rebalancing: {reason}");
            self.start_join(turn);
        }
        self.complete_join_if_ready(turn);
    }

    fn start_join(&mut self, turn: &Turn) {
        for (id, waiter) in mem::take(&mut self.syncing) {
            waiter.answer(Err(ErrorCode::REBALANCE_IN_PROGRESS));
            self.extend_session(&id, turn);
        }
        self.unsynced.clear();
        if self.state == GroupState::CompletingRebalance {
            // What the members hold is two generations old by now.
            self.members.assign(iter::repeat(Bytes::new()));
        }
        let mut wait = self.members.rebalance_timeout();
        if self.state == GroupState::Empty {
            let delay = turn.settings.initial_rebalance_delay;
            let remaining = wait.saturating_sub(delay);
            self.initial_delay = Some(InitialDelay { remaining, saw_newcomer: false });
            wait = delay;
        }
        self.phase_deadline = Some(turn.now.instant + wait);
        self.state = GroupState::PreparingRebalance;
    }

    pub(super) fn note_newcomer(&mut self) {
        if let Some(delay) = &mut self.initial_delay {
            delay.saw_newcomer = true;
        }
    }

    pub(super) fn complete_join_if_ready(&mut self, turn: &mut Turn) {
        if self.state == GroupState::PreparingRebalance
            && self.initial_delay.is_none()
            && self.joining.len() == self.members.len()
            && self.pending.is_empty()
        {
            self.complete_join(turn);
        }
    }

    pub(super) fn handle_join_timeout(&mut self, turn: &mut Turn) {
        if let Some(InitialDelay { remaining, saw_newcomer: true }) = self.initial_delay.take()
            && !remaining.is_zero()
        {
            let wait = remaining.min(turn.settings.initial_rebalance_delay);
            let remaining = remaining - wait;
            self.initial_delay = Some(InitialDelay { remaining, saw_newcomer: false });
            self.phase_deadline = Some(turn.now.instant + wait);
            return;
        }
        // A static member keeps its place for as long as its session lasts.
        let absent = self
            .members
            .iter()
            .filter(|(id, member)| member.instance_id.is_none() && !self.joining.contains_key(*id));
        for id in absent.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            throttled!(info, group = %self.id, member = %id, "removed a member that did not rejoin");
            self.remove_member(&id, ErrorCode::UNKNOWN_MEMBER_ID);
        }
        if self.joining.is_empty() && !self.members.is_empty() {
            // Only absent static members are left, and none of them can lead.
            let wait = self.members.rebalance_timeout().max(Duration::from_secs(1));
            self.phase_deadline = Some(turn.now.instant + wait);
        } else {
            self.complete_join(turn);
        }
    }

    fn complete_join(&mut self, turn: &mut Turn) {
        // Negative generations mean "none" on the wire.
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        if !self.leader.as_ref().is_some_and(|leader| self.joining.contains_key(leader)) {
            self.leader = self.joining.keys().next().cloned();
        }
        self.protocol = self.vote();
        if self.members.is_empty() {
            self.state = GroupState::Empty;
            self.phase_deadline = None;
            self.record_generation(turn);
            return;
        }
        self.state = GroupState::CompletingRebalance;
        self.phase_deadline = Some(turn.now.instant + self.members.rebalance_timeout());
        self.unsynced = self.members.keys().cloned().collect();
        for (id, waiter) in mem::take(&mut self.joining) {
            waiter.answer(Ok(JoinReply::Joined(self.joined(&id))));
        }
        for id in self.unsynced.clone() {
            self.extend_session(&id, turn);
        }
    }

    pub(super) fn vote(&self) -> Option<String> {
        self.members.vote(self.leader.as_ref()?)
    }
}
