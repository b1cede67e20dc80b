//! What requests say alike to groups of either kind.

use std::collections::{BTreeMap, HashMap};

use super::stored::{MemberId, Offsets};
use crate::wire::ErrorCode;

/// Who a request says it comes from.
#[derive(Clone, Copy)]
pub(crate) struct Identity<'a> {
    /// Empty if the client has none yet.
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
}

impl<'a> Identity<'a> {
    pub fn new(member_id: &'a str, instance_id: &'a Option<String>) -> Self {
        Self { member_id, instance_id: instance_id.as_deref() }
    }

    /// The member that this is, unless there is none or another has taken its instance id.
    pub(super) fn find<M>(
        self,
        by_id: &BTreeMap<MemberId, M>,
        by_instance: &HashMap<String, MemberId>,
    ) -> Result<MemberId, ErrorCode> {
        let found = match self.instance_id {
            Some(instance_id) => by_instance.get(instance_id),
            None => by_id.get_key_value(self.member_id).map(|(id, _)| id),
        };
        match found {
            None => Err(ErrorCode::UNKNOWN_MEMBER_ID),
            Some(id) if **id != *self.member_id => Err(ErrorCode::FENCED_INSTANCE_ID),
            Some(id) => Ok(id.clone()),
        }
    }

    /// An operator removes a static member by its instance id alone.
    pub(super) fn find_leaver<M>(
        self,
        by_id: &BTreeMap<MemberId, M>,
        by_instance: &HashMap<String, MemberId>,
    ) -> Result<MemberId, ErrorCode> {
        match self.instance_id.and_then(|it| by_instance.get(it)) {
            Some(id) if self.member_id.is_empty() => Ok(id.clone()),
            _ => self.find(by_id, by_instance),
        }
    }
}

pub(crate) struct CommitRequest<'a> {
    pub who: Identity<'a>,
    /// Or the member's epoch. A negative one commits from outside the group.
    pub generation: i32,
    pub offsets: Offsets,
    /// Whether the request is of a version that a member under the consumer protocol may use.
    pub knows_member_epochs: bool,
}

impl CommitRequest<'_> {
    /// Admin tools, and consumers that pick their own partitions, commit from outside an empty
    /// group. A producer that predates KIP-447 names no member, whatever the group's state.
    pub(super) fn needs_no_member(&self, group_is_empty: bool, in_transaction: bool) -> bool {
        let is_nameless = self.who.member_id.is_empty() && self.who.instance_id.is_none();
        self.generation < 0 && (group_is_empty || (in_transaction && is_nameless))
    }
}
