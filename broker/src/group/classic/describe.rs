//! A group as its leader and admin tools see it.

use bytes::Bytes;

use super::{ClassicGroup, GroupState};
use crate::group::stored::{GroupId, Member, MemberId};

#[derive(Debug, PartialEq)]
pub(crate) struct Summary {
    pub id: GroupId,
    pub state: GroupState,
    pub protocol_type: String,
}

/// As in Kafka, the protocol and the members' metadata are shown only while the group is stable.
#[derive(Debug, PartialEq)]
pub(crate) struct Description {
    pub summary: Summary,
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
    pub fn summary(&self) -> Summary {
        Summary {
            id: self.id.clone(),
            state: self.state,
            protocol_type: self.protocol_type.clone(),
        }
    }

    pub fn describe(&self) -> Description {
        let protocol = self.protocol.as_deref().filter(|_| self.state == GroupState::Stable);
        Description {
            summary: self.summary(),
            protocol: protocol.unwrap_or_default().to_owned(),
            members: self.describe_members(protocol),
        }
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
