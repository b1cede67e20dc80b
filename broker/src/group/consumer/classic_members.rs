//! Members that still speak the classic protocol, as they do during a rolling upgrade.
//!
//! The broker plays their leader. A join is answered at once, and says what the member owns; a sync
//! tells it its assignment; a heartbeat sends it back to join when there is more to do. A member's
//! generation is its epoch.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;

use super::ConsumerGroup;
use crate::catalog::Contents;
use crate::group::classic::{JoinReply, JoinRequest, Joined, SyncRequest, Synced};
use crate::group::limits::MEMBER_BYTES;
use crate::group::request::Identity;
use crate::group::stored::{
    ClassicProfile, ConsumerMember, Member, MemberId, Partitions, Profile, Subscription,
    group_by_topic,
};
use crate::group::turn::Turn;
use crate::wire::ErrorCode;
use crate::wire::consumer_protocol::{self, Assignment, PROTOCOL_TYPE, TopicPartitions};

impl ConsumerGroup {
    pub fn classic_join(
        &mut self,
        mut join: JoinRequest,
        turn: &Turn,
    ) -> Result<JoinReply, ErrorCode> {
        join.tidy(turn)?;
        let instance_id = join.member.instance_id.as_deref();
        let who = Identity { member_id: &join.member_id, instance_id };
        let (id, former) = match instance_id {
            _ if who.member_id.is_empty() => (
                join.new_member_id(turn),
                instance_id.and_then(|it| self.members.id_of_instance(it)).cloned(),
            ),
            None if self.pending.contains(who.member_id) => (who.member_id.into(), None),
            _ => self.identify_classic(who).map(|id| (id.clone(), Some(id)))?,
        };
        let inconsistent = ErrorCode::INCONSISTENT_GROUP_PROTOCOL;
        if join.protocol_type != PROTOCOL_TYPE
            || !self.shares_a_protocol(&join.member, former.as_ref())
        {
            return Err(inconsistent);
        }
        if who.member_id.is_empty() && instance_id.is_none() && join.can_rejoin_with_id {
            if self.pending.len() >= turn.limits.pending_members {
                return Err(ErrorCode::GROUP_MAX_SIZE_REACHED);
            }
            turn.check_room(&self.id, self.bytes(), MEMBER_BYTES, 0)?;
            self.pending.set(&id, turn.now.instant + join.member.session_timeout());
            return Ok(JoinReply::IdRequired(id));
        }
        let (mut profile, owned) = profile_of(join.member, turn.catalog).ok_or(inconsistent)?;
        if let Some(former) = &former {
            profile.instance_id.clone_from(&self.members[former].profile.instance_id);
        }
        self.seat(&id, profile, former.as_ref(), turn).map_err(|error| error.code)?;
        self.pending.cancel(&id);

        self.refresh_targets(turn);
        self.reconcile(&id, self.members[&id].epoch, Some(&owned));
        self.extend_session(&id, turn);
        self.duties.cancel(&id);
        self.start_duty(&id, turn);
        Ok(JoinReply::Joined(Joined {
            generation: self.members[&id].epoch,
            protocol_type: PROTOCOL_TYPE.into(),
            protocol: self.members[&id].protocol().into(),
            leader: MemberId::default(),
            members: Vec::new(),
            skip_assignment: false,
            member_id: id,
        }))
    }

    pub fn classic_sync(&mut self, sync: &SyncRequest, turn: &Turn) -> Result<Synced, ErrorCode> {
        let id = self.identify_classic_in(sync.generation, sync.who)?;
        let member = &self.members[&id];
        // It may have joined before the upgrade, when the group's vote chose among its protocols.
        let mut offered = member.profile.classic.iter().flat_map(|it| &it.protocols);
        let agreed = offered.find(|it| sync.agrees_with(PROTOCOL_TYPE, Some(&it.name)));
        let protocol = agreed.ok_or(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)?.name.clone();
        // One that has partitions to give up must hear of that first.
        if member.revoking.is_empty() && self.is_behind(member) {
            self.start_duty(&id, turn);
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        let assignment = member.encoded_assignment(turn.catalog);
        self.duties.cancel(&id);
        self.extend_session(&id, turn);
        Ok(Synced { protocol_type: PROTOCOL_TYPE.into(), protocol, assignment })
    }

    pub fn classic_heartbeat(
        &mut self,
        who: Identity,
        generation: i32,
        turn: &Turn,
    ) -> Result<(), ErrorCode> {
        let id = self.identify_classic_in(generation, who)?;
        self.extend_session(&id, turn);
        self.refresh_targets(turn);
        if !self.can_advance(&self.members[&id]) {
            return Ok(());
        }
        self.start_duty(&id, turn);
        Err(ErrorCode::REBALANCE_IN_PROGRESS)
    }

    fn identify_classic(&self, who: Identity) -> Result<MemberId, ErrorCode> {
        let id = self.members.identify(who)?;
        if self.members[&id].profile.classic.is_some() {
            Ok(id)
        } else {
            Err(ErrorCode::UNKNOWN_MEMBER_ID)
        }
    }

    fn identify_classic_in(&self, generation: i32, who: Identity) -> Result<MemberId, ErrorCode> {
        let id = self.identify_classic(who)?;
        if self.members[&id].epoch == generation {
            Ok(id)
        } else {
            Err(ErrorCode::ILLEGAL_GENERATION)
        }
    }

    /// The classic members need a protocol in common for when the group is theirs again.
    fn shares_a_protocol(&self, member: &Member, former: Option<&MemberId>) -> bool {
        let mut common = HashSet::<&str>::from_iter(member.protocols.iter().map(|it| &*it.name));
        let others = self.members.iter().filter(|(id, _)| Some(*id) != former);
        for other in others.filter_map(|(_, it)| it.profile.classic.as_ref()) {
            common = other
                .protocols
                .iter()
                .map(|it| &*it.name)
                .filter(|it| common.contains(it))
                .collect();
        }
        !common.is_empty()
    }
}

impl ConsumerMember {
    fn protocol(&self) -> &str {
        self.profile.classic.as_ref().and_then(|it| it.protocols.first()).map_or("", |it| &it.name)
    }

    pub(super) fn encoded_assignment(&self, catalog: &Contents) -> Bytes {
        let topics = group_by_topic(self.assigned()).into_iter().filter_map(|(id, partitions)| {
            Some(TopicPartitions { topic: catalog.topic_by_id(id)?.name.clone(), partitions })
        });
        Assignment { assigned_partitions: topics.collect(), user_data: None }.to_bytes()
    }
}

/// The member's profile and the partitions that it says it owns, unless it is no consumer.
pub(super) fn profile_of(member: Member, catalog: &Contents) -> Option<(Profile, Partitions)> {
    let said = consumer_protocol::Subscription::parse(&member.protocols.first()?.metadata)?;
    let Member { session_timeout_ms, protocols, .. } = member;
    let profile = Profile {
        instance_id: member.instance_id,
        rack_id: said.rack_id.filter(|rack| !rack.is_empty()),
        client_id: member.client_id,
        client_host: member.client_host,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        subscription: Arc::new(Subscription {
            topics: said.topics.into_iter().collect(),
            ..Subscription::default()
        }),
        assignor: None,
        classic: Some(ClassicProfile { session_timeout_ms, protocols }),
    };
    Some((profile, existing(&said.owned_partitions, catalog)))
}

/// Those of the named partitions that exist.
pub(super) fn existing(named: &[TopicPartitions], catalog: &Contents) -> Partitions {
    let mut found = Partitions::new();
    for TopicPartitions { topic, partitions } in named {
        let Some(topic) = catalog.topic(topic) else { continue };
        let indexes =
            partitions.iter().filter(|&it| (0..topic.partitions.len() as i32).contains(it));
        found.extend(indexes.map(|&index| (topic.id, index)));
    }
    found
}
