//! ConsumerGroupHeartbeat: the one request by which a member joins, stays, learns and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::ConsumerGroup;
use super::target::SCAN_INTERVAL;
use crate::config::Assignor;
use crate::group::request::Identity;
use crate::group::stored::{MemberId, Partitions, Profile, Subscriber, Subscription};
use crate::group::turn::Turn;
use crate::wire::{ApiError, ErrorCode};

/// The epochs that have a meaning of their own.
pub(crate) const JOINING: i32 = 0;
const LEAVING: i32 = -1;
/// A static member means to return within its session, and its partitions wait for it.
pub(crate) const PAUSING: i32 = -2;

/// Whatever is `None` is as it was.
#[derive(Clone, Default)]
pub(crate) struct HeartbeatRequest {
    /// Empty if the broker is to choose one.
    pub member_id: String,
    pub epoch: i32,
    pub instance_id: Option<String>,
    pub rack_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub rebalance_timeout_ms: Option<u32>,
    pub topics: Option<BTreeSet<String>>,
    /// Empty for none.
    pub pattern: Option<String>,
    /// Who sends it, if ACLs are enforced.
    pub subscriber: Option<Subscriber>,
    pub assignor: Option<Assignor>,
    pub owned: Option<Partitions>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct HeartbeatReply {
    pub member_id: MemberId,
    pub epoch: i32,
    pub interval: Duration,
    /// `None` if the member knows it.
    pub assignment: Option<Partitions>,
}

impl ConsumerGroup {
    /// A heartbeat that is refused changes nothing.
    pub fn heartbeat(
        &mut self,
        mut request: HeartbeatRequest,
        turn: &Turn,
    ) -> Result<HeartbeatReply, ApiError> {
        let (id, former) = match request.epoch {
            LEAVING | PAUSING => return self.depart(&request),
            JOINING => self.place_for(&request, turn)?,
            _ => self.check_epoch(&request).map(|id| (id.clone(), Some(id)))?,
        };
        let (known_epoch, owned) = (request.epoch, request.owned.take());
        let names_subscription = request.topics.is_some() || request.pattern.is_some();
        // A client says everything again when it has missed a reply.
        let is_full =
            names_subscription && request.rebalance_timeout_ms.is_some() && owned.is_some();
        let known = former.as_ref().map(|former| self.members[former].profile.clone());
        self.seat(&id, request.applied_to(known.unwrap_or_default()), former.as_ref(), turn)?;

        let may_have_missed = is_full || known_epoch != self.members[&id].epoch;
        self.refresh_targets(turn);
        let mut has_changed = self.reconcile(&id, known_epoch, owned.as_ref());
        has_changed |= names_subscription && self.revoke_unsubscribed(&id, turn);
        self.extend_session(&id, turn);
        if self.members[&id].revoking.is_empty() {
            self.duties.cancel(&id);
        } else {
            self.start_duty(&id, turn);
        }
        let (member, interval) = (&self.members[&id], turn.settings.consumer.heartbeat_interval);
        // The heartbeats of those who have a pattern drive its scan.
        let is_needed = member.profile.subscription.pattern.is_some() && self.is_scanning(turn);
        Ok(HeartbeatReply {
            epoch: member.epoch,
            interval: if is_needed { interval.min(SCAN_INTERVAL) } else { interval },
            assignment: (may_have_missed || has_changed).then(|| member.assigned().collect()),
            member_id: id,
        })
    }

    /// The id of a member that joins, and whose place it takes: its own, if it was fenced or has
    /// missed the reply, or that of its instance's last run.
    fn place_for(
        &self,
        request: &HeartbeatRequest,
        turn: &Turn,
    ) -> Result<(MemberId, Option<MemberId>), ApiError> {
        let id: MemberId = match &*request.member_id {
            "" => turn.random.uuid().to_string().into(),
            chosen => chosen.into(),
        };
        let Some(last_run) =
            request.instance_id.as_ref().and_then(|it| self.members.id_of_instance(it))
        else {
            return Ok((id.clone(), self.members.contains_key(&id).then_some(id)));
        };
        // A classic member has no way to pause.
        let member = &self.members[last_run];
        if *last_run != id && member.epoch != PAUSING && member.profile.classic.is_none() {
            let message = format!("Member {last_run} has the same instance id, and has not left.");
            return Err(ApiError::new(ErrorCode::UNRELEASED_INSTANCE_ID, message));
        }
        Ok((id, Some(last_run.clone())))
    }

    fn sender(&self, request: &HeartbeatRequest) -> Result<MemberId, ApiError> {
        let found = self.members.identify(Identity::new(&request.member_id, &request.instance_id));
        let code = match found {
            Ok(id) if self.members[&id].profile.classic.is_none() => return Ok(id),
            Ok(_) => ErrorCode::UNKNOWN_MEMBER_ID,
            Err(code) => code,
        };
        let message = format!("Member {} is not a member of group {}.", request.member_id, self.id);
        Err(ApiError::new(code, message))
    }

    fn check_epoch(&self, request: &HeartbeatRequest) -> Result<MemberId, ApiError> {
        let id = self.sender(request)?;
        let member = &self.members[&id];
        let has_missed_a_reply = request.epoch == member.previous_epoch
            && request
                .owned
                .as_ref()
                .is_some_and(|it| it.iter().all(|it| member.held.contains_key(it)));
        if request.epoch == member.epoch || has_missed_a_reply {
            return Ok(id);
        }
        let message = format!(
            "The member's epoch is {}, not {}. It must give up its partitions and join again.",
            member.epoch, request.epoch
        );
        Err(ApiError::new(ErrorCode::FENCED_MEMBER_EPOCH, message))
    }

    fn depart(&mut self, request: &HeartbeatRequest) -> Result<HeartbeatReply, ApiError> {
        let id = self.sender(request)?;
        if request.epoch == PAUSING {
            self.duties.cancel(&id);
            self.members.update(&id, |member| {
                (member.epoch, member.previous_epoch) = (PAUSING, PAUSING);
                member.release_revoked();
            });
        } else {
            self.remove_member(&id, "left");
        }
        Ok(HeartbeatReply {
            member_id: id,
            epoch: request.epoch,
            interval: Duration::ZERO,
            assignment: None,
        })
    }
}

impl HeartbeatRequest {
    fn applied_to(self, known: Profile) -> Profile {
        let mut subscription = known.subscription;
        // One that joins has said all: what it leaves out is not to be inherited from a last run.
        if self.epoch == JOINING {
            subscription = Arc::<Subscription>::default();
        }
        if let Some(topics) = self.topics {
            Arc::make_mut(&mut subscription).topics = topics;
        }
        if let Some(pattern) = self.pattern {
            Arc::make_mut(&mut subscription).pattern = Some(pattern).filter(|it| !it.is_empty());
        }
        let subscriber = self.subscriber.filter(|_| subscription.pattern.is_some());
        if subscription.subscriber != subscriber {
            Arc::make_mut(&mut subscription).subscriber = subscriber;
        }
        Profile {
            instance_id: self.instance_id.or(known.instance_id),
            rack_id: self.rack_id.or(known.rack_id),
            client_id: self.client_id,
            client_host: self.client_host,
            rebalance_timeout_ms: self.rebalance_timeout_ms.unwrap_or(known.rebalance_timeout_ms),
            subscription,
            assignor: self.assignor.or(known.assignor.filter(|_| self.epoch != JOINING)),
            classic: None,
        }
    }
}
