//! A group as its leader and admin tools see it.

use std::collections::HashSet;

use bytes::Bytes;
use uuid::Uuid;

use super::{ClassicGroup, GroupState};
use crate::group::stored::{Member, MemberId};
use crate::group::turn::Turn;
use crate::wire::consumer_protocol::{PROTOCOL_TYPE, Subscription};

/// As in Kafka, the protocol and the members' metadata are shown only while the group is stable.
#[derive(Debug, PartialEq)]
pub(crate) struct Description {
    pub state: GroupState,
    pub protocol_type: String,
    pub protocol: String,
    pub members: Vec<MemberDescription>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct MemberDescription {
    pub id: MemberId,
    pub instance_id: Option<String>,
    pub client_id: String,
    pub client_host: String,
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl GroupState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

impl ClassicGroup {
    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn describe(&self) -> Description {
        let protocol = self.protocol.as_deref().filter(|_| self.state == GroupState::Stable);
        Description {
            state: self.state,
            protocol_type: self.protocol_type.clone(),
            protocol: protocol.unwrap_or_default().to_owned(),
            members: self.describe_members(protocol),
        }
    }

    /// `None` unless every member is a consumer whose subscription can be read.
    pub fn subscribed_topics(&self, turn: &Turn) -> Option<HashSet<Uuid>> {
        let mut topic_ids = HashSet::new();
        for member in self.members.values() {
            let offer = member.protocols.first().filter(|_| self.protocol_type == PROTOCOL_TYPE)?;
            let names = Subscription::parse(&offer.metadata)?.topics;
            topic_ids
                .extend(names.iter().filter_map(|name| turn.catalog.topic(name)).map(|it| it.id));
        }
        Some(topic_ids)
    }

    /// Without a protocol, the members' metadata is left out.
    pub(super) fn describe_members(&self, protocol: Option<&str>) -> Vec<MemberDescription> {
        let describe = |(id, member): (&MemberId, &Member)| MemberDescription {
            id: id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            metadata: protocol.map(|protocol| member.metadata(protocol)).unwrap_or_default(),
            assignment: member.assignment.clone(),
        };
        self.members.iter().map(describe).collect()
    }
}
