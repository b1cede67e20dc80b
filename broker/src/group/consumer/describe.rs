//! A consumer group as admin tools see it.

use std::collections::BTreeMap;

use super::ConsumerGroup;
use crate::config::Assignor;
use crate::group::stored::{ConsumerMember, Epochs, MemberId};

#[derive(Debug, PartialEq)]
pub(crate) struct ConsumerDescription {
    pub state: &'static str,
    pub epochs: Epochs,
    pub assignor: Assignor,
    pub members: BTreeMap<MemberId, ConsumerMember>,
}

impl ConsumerGroup {
    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn state(&self) -> &'static str {
        let has_arrived =
            |it: &ConsumerMember| !self.is_behind(it) && it.held.len() == it.target.len();
        if self.is_empty() {
            "Empty"
        } else if self.is_assigning() {
            "Assigning"
        } else if self.members.values().all(has_arrived) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub fn describe(&self, offered: &[Assignor]) -> ConsumerDescription {
        ConsumerDescription {
            state: self.state(),
            epochs: self.epochs,
            assignor: self.assignor(offered),
            members: self.members.clone(),
        }
    }
}
