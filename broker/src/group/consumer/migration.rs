//! Taking the members of a classic group over, and handing them back.

use super::ConsumerGroup;
use super::classic_members::{existing, profile_of};
use crate::group::classic::ClassicGroup;
use crate::group::stored::{ConsumerMember, Epochs, Generation, Member, MemberId, Partitions};
use crate::group::turn::Turn;
use crate::wire::consumer_protocol::{Assignment, PROTOCOL_TYPE};

impl ConsumerGroup {
    /// A consumer group with the members of `classic`, or why there can be none.
    pub fn upgraded_from(classic: &ClassicGroup, turn: &Turn) -> Result<Self, &'static str> {
        let mut group = Self::new(classic.id().clone());
        let generation = classic.current_generation(turn);
        if generation.members.is_empty() {
            return Ok(group);
        }
        if !turn.settings.consumer.may_upgrade {
            return Err("group.consumer.migration.policy forbids that");
        }
        if generation.protocol_type != PROTOCOL_TYPE {
            return Err("its members are not consumers");
        }
        if generation.members.len() > turn.settings.consumer.max_size {
            return Err("it is larger than group.consumer.max.size");
        }
        let epoch = generation.id;
        // librdkafka echoes its subscriptions' data in the assignments, and needs none of it.
        let may_drop_data = generation.protocol.as_deref() == Some("cooperative-sticky");
        let mut claims = Vec::new();
        for (id, member) in generation.members {
            let malformed = "a member's subscription or assignment is malformed";
            let assignment = Assignment::parse(&member.assignment).ok_or(malformed)?;
            if !may_drop_data && assignment.user_data.is_some_and(|data| !data.is_empty()) {
                return Err("its assignor passes data of its own to the members");
            }
            let (profile, owned) = profile_of(member, turn.catalog).ok_or(malformed)?;
            if profile.bytes(&id) > turn.limits.member_bytes {
                return Err("a member's subscription is too large");
            }
            let assigned = existing(&assignment.assigned_partitions, turn.catalog);
            // It loses nothing by joining afresh, and may not even have been told its id.
            if classic.is_joining(&id) && assigned.is_empty() && owned.is_empty() {
                continue;
            }
            let target = group.unheld(assigned);
            let held = target.iter().map(|&partition| (partition, epoch)).collect();
            let member = ConsumerMember {
                profile,
                epoch,
                previous_epoch: epoch,
                target,
                held,
                ..Default::default()
            };
            group.members.insert(id.clone(), member);
            claims.push((id, owned));
            if !group.has_room(0, turn) {
                return Err("its subscriptions would take too much memory");
            }
        }
        // A cooperative member owns more than its assignment until it has joined again.
        for (id, owned) in claims {
            let owned = group.unheld(owned).into_iter().map(|partition| (partition, epoch));
            group.members.update(&id, |member| member.held.extend(owned));
        }
        group.epochs = Epochs { group: epoch.max(1), assignment: epoch.max(1), fingerprint: 0 };
        group.resume(turn);
        Ok(group)
    }

    /// The generation in which the members can go on as a classic group, once they are all classic.
    /// A classic group has only one, so that waits until none of them is in the middle of a step.
    pub fn downgraded(&self, turn: &Turn) -> Option<Generation> {
        let is_due = turn.settings.consumer.may_downgrade
            && self.members.are_all_classic()
            && (1..=turn.settings.max_size).contains(&self.members.len())
            && self.duties.is_empty()
            && !self.members.values().any(|member| self.is_behind(member));
        if !is_due {
            return None;
        }
        let revert = |(id, member): (&MemberId, &ConsumerMember)| {
            let profile = member.profile.clone();
            let classic = profile.classic?;
            let member = Member {
                instance_id: profile.instance_id,
                client_id: profile.client_id,
                client_host: profile.client_host,
                session_timeout_ms: classic.session_timeout_ms,
                rebalance_timeout_ms: profile.rebalance_timeout_ms,
                protocols: classic.protocols,
                assignment: member.encoded_assignment(turn.catalog),
            };
            Some((id.clone(), member))
        };
        let members = self.members.iter().map(revert).collect::<Option<_>>()?;
        Some(Generation { id: self.epochs.assignment, members, ..self.empty_generation() })
    }

    /// What the group is to a classic member that finds it empty.
    pub fn empty_generation(&self) -> Generation {
        Generation {
            id: 0,
            settled_at_ms: self.changed_at,
            protocol_type: PROTOCOL_TYPE.into(),
            protocol: None,
            leader: None,
            members: [].into(),
        }
    }

    fn unheld(&self, mut partitions: Partitions) -> Partitions {
        partitions.retain(|partition| !self.members.is_held(partition));
        partitions
    }
}
