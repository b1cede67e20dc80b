//! Committed offsets. Each group has one client, which commits 0, 1, 2 and so on.

use super::{GroupId, Model, Moment, Offset, Outcome, TransactionId};
use crate::broker::simulation::notes::{Breach, Event, add, fail};

/// By the offset that was committed.
pub(super) type Group = Vec<Commit>;

#[derive(Clone, Copy)]
pub(super) struct Commit {
    transaction: Option<TransactionId>,
    /// When a client heard that it was stored.
    stored: Option<Moment>,
}

impl Model {
    pub fn new_group(&mut self) -> GroupId {
        self.groups.push(Group::new());
        self.groups.len() - 1
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn next_commit(&mut self, group: GroupId, transaction: Option<TransactionId>) -> Offset {
        self.groups[group].push(Commit { transaction, stored: None });
        self.groups[group].len() as Offset - 1
    }

    pub fn commit_stored(&mut self, group: GroupId, offset: Offset) {
        let now = self.moment();
        self.groups[group][offset as usize].stored.get_or_insert(now);
    }

    /// The group's stable offset, which is -1 if it has none.
    pub fn offset_fetched(&mut self, group: GroupId, offset: Offset, asked: Moment) {
        add(Event::CheckedGroupOffset, 1);
        let Some((earlier, later)) = self.groups[group].split_at_checked((offset + 1) as usize)
        else {
            return fail(Breach::Garbled, format!("group {group} never committed {offset}"));
        };
        let counts = |commit: &Commit| match commit.transaction.map(|it| self.transactions[it]) {
            None => commit.stored.is_some_and(|since| since < asked),
            Some(outcome) => matches!(outcome, Outcome::Committed(since) if since < asked),
        };
        if let Some(lost) = later.iter().rposition(counts) {
            let lost = earlier.len() + lost;
            fail(Breach::Lost, format!("group {group} is at {offset}, and had committed {lost}"));
        }
        match earlier.last().map(|commit| commit.transaction) {
            Some(Some(transaction)) => self.decide(transaction, true, "a group"),
            Some(None) => self.commit_stored(group, offset),
            None => {}
        }
    }
}
