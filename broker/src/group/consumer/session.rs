//! How a member of either protocol comes in, stays, commits and goes.

use std::time::Duration;

use tokio::time::Instant;

use super::ConsumerGroup;
use super::patterns::Pattern;
use crate::group::deadlines::Deadlines;
use crate::group::request::{CommitRequest, Identity};
use crate::group::stored::{MemberId, Profile, entries};
use crate::group::turn::Turn;
use crate::throttle::throttled;
use crate::wire::{ApiError, ErrorCode};

impl ConsumerGroup {
    /// Gives each restored member a whole session in which to find the broker again.
    pub fn resume(&mut self, turn: &Turn) {
        for id in Vec::from_iter(self.members.keys().cloned()) {
            self.extend_session(&id, turn);
            if !self.members[&id].revoking.is_empty() {
                self.start_duty(&id, turn);
            }
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        [&self.sessions, &self.duties, &self.pending]
            .into_iter()
            .filter_map(|it| it.earliest())
            .min()
    }

    pub fn handle_timeouts(&mut self, turn: &Turn) {
        while self.pending.pop_due(turn.now.instant).is_some() {}
        while let Some(id) = self.sessions.pop_due(turn.now.instant) {
            self.remove_member(&id, "was silent for a whole session");
        }
        while let Some(id) = self.duties.pop_due(turn.now.instant) {
            self.remove_member(&id, "did not rebalance in time");
        }
    }

    /// LeaveGroup, with which an operator removes members of either protocol too.
    pub fn leave(&mut self, who: Identity) -> Result<(), ErrorCode> {
        let id = self.members.identify_leaver(who)?;
        self.remove_member(&id, "left");
        Ok(())
    }

    /// An epoch that has passed is good for the partitions that the member has held ever since
    /// (KIP-1251). Otherwise a commit that races with a heartbeat would abort its transaction.
    pub fn allow_commit(
        &self,
        request: &CommitRequest,
        in_transaction: bool,
    ) -> Result<(), ErrorCode> {
        if request.needs_no_member(self.is_empty(), in_transaction) {
            return Ok(());
        }
        let member = self.members.get(request.who.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if member.profile.classic.is_none() && !request.knows_member_epochs {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let epoch = request.generation;
        let mut grants =
            entries(&request.offsets).map(|(id, index, _)| member.held.get(&(id, index)));
        if epoch == member.epoch
            || (epoch < member.epoch && grants.all(|it| it.is_some_and(|&it| it <= epoch)))
        {
            return Ok(());
        }
        Err(member.profile.wrong_epoch())
    }

    pub fn allow_fetch(&self, member_id: &str, epoch: i32) -> Result<(), ErrorCode> {
        let member = self.members.get(member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if epoch == member.epoch { Ok(()) } else { Err(member.profile.wrong_epoch()) }
    }

    /// Puts a member with this profile in the place of `former`, which is the member as it was or
    /// an earlier run of the same instance. If that fails, nothing has changed.
    pub(super) fn seat(
        &mut self,
        id: &MemberId,
        profile: Profile,
        former: Option<&MemberId>,
        turn: &Turn,
    ) -> Result<(), ApiError> {
        if former == Some(id) && self.members[id].profile == profile {
            return Ok(());
        }
        let pattern = self.patterns.prepare(&profile.subscription)?;
        self.check_place(
            id,
            profile.bytes(id) + pattern.as_ref().map_or(0, Pattern::bytes),
            former,
            turn,
        )?;

        let offered = &turn.settings.consumer.assignors;
        let assignor = self.assignor(offered);
        let mut member = former.and_then(|it| self.members.remove(it)).unwrap_or_default();
        let old = std::mem::replace(&mut member.profile, profile);
        let has_resubscribed = old.subscription != member.profile.subscription;
        self.members.insert(id.clone(), member);
        self.patterns.extend(pattern);
        self.forget_pattern_of(&old);
        if let Some(former) = former.filter(|former| *former != id) {
            throttled!(info, group = %self.id, "{id:?} replaced {former:?}");
            self.cancel_deadlines(former);
        }
        if has_resubscribed || self.assignor(offered) != assignor {
            self.bump_epoch(&format!("{id:?} subscribed"));
        }
        Ok(())
    }

    fn check_place(
        &self,
        id: &MemberId,
        bytes: usize,
        former: Option<&MemberId>,
        turn: &Turn,
    ) -> Result<(), ApiError> {
        let max_size = turn.settings.consumer.max_size;
        if former != Some(id) && self.members.contains_key(id) {
            let message = format!("Another member has the id {id}.");
            return Err(ApiError::new(ErrorCode::INVALID_REQUEST, message));
        }
        if former.is_none() && self.members.len() >= max_size {
            let message = format!(
                "The group has the {max_size} members that group.consumer.max.size allows."
            );
            return Err(ApiError::new(ErrorCode::GROUP_MAX_SIZE_REACHED, message));
        }
        if bytes > turn.limits.member_bytes {
            return Err(ApiError::new(
                ErrorCode::MESSAGE_TOO_LARGE,
                "The subscription is too large.",
            ));
        }
        let freed = former.map_or(0, |former| self.members[former].profile.bytes(former));
        turn.check_room(&self.id, self.bytes(), bytes, freed)
            .map_err(|code| ApiError::new(code, "There is no memory left for this subscription."))
    }

    pub fn keep_alive(&mut self, who: Identity, turn: &Turn) {
        if let Ok(id) = self.members.identify(who) {
            self.extend_session(&id, turn);
        }
    }

    pub(super) fn extend_session(&mut self, id: &MemberId, turn: &Turn) {
        let timeout = match &self.members[id].profile.classic {
            Some(classic) => Duration::from_millis(classic.session_timeout_ms.into()),
            None => turn.settings.consumer.session_timeout,
        };
        self.sessions.set(id, turn.now.instant + timeout);
    }

    /// Gives the member its rebalance timeout to act, unless that is running already.
    pub(super) fn start_duty(&mut self, id: &MemberId, turn: &Turn) {
        if !self.duties.contains(id) {
            self.duties.set(id, turn.now.instant + self.members[id].profile.rebalance_timeout());
        }
    }

    pub(super) fn remove_member(&mut self, id: &MemberId, reason: &str) {
        let Some(member) = self.members.remove(id) else { return };
        self.cancel_deadlines(id);
        self.forget_pattern_of(&member.profile);
        self.bump_epoch(&format!("{id:?} {reason}"));
        if self.is_empty() {
            (self.epochs.assignment, self.epochs.fingerprint) = (self.epochs.group, 0);
            self.pending = Deadlines::default();
        }
    }

    fn cancel_deadlines(&mut self, id: &str) {
        self.sessions.cancel(id);
        self.duties.cancel(id);
    }

    fn forget_pattern_of(&mut self, gone: &Profile) {
        let pattern = &gone.subscription.pattern;
        if let Some(source) = pattern
            && self.members.values().all(|it| it.profile.subscription.pattern != *pattern)
        {
            self.patterns.remove(source);
        }
    }
}

impl Profile {
    fn wrong_epoch(&self) -> ErrorCode {
        match self.classic {
            Some(_) => ErrorCode::ILLEGAL_GENERATION,
            None => ErrorCode::STALE_MEMBER_EPOCH,
        }
    }
}
