//! Committed offsets. Each group has one client, which commits 0, 1, 2 and so on, and the same
//! number as metadata.

use super::{GroupId, Model, Moment, Offset, Outcome, TransactionId};
use crate::broker::simulation::notes::{Breach, Event, add, fail};
use crate::clock::Clock;

/// By number.
pub(super) type Group = Vec<Commit>;

#[derive(Clone, Copy)]
pub(super) struct Commit {
    /// Its number, unless a restore has moved it back.
    offset: Offset,
    transaction: Option<TransactionId>,
    /// When a client heard that it was stored, also by the wall clock.
    stored: Option<(Moment, i64)>,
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
        let offset = self.groups[group].len() as Offset;
        self.groups[group].push(Commit { offset, transaction, stored: None });
        offset
    }

    pub fn commit_stored(&mut self, group: GroupId, offset: Offset) {
        let now = (self.moment(), self.clock.now());
        self.groups[group][offset as usize].stored.get_or_insert(now);
    }

    /// After a restore of a log up to `end`.
    pub(super) fn cut_groups(&mut self, end: Option<Offset>, owed_before: i64) {
        for commit in self.groups.iter_mut().flatten() {
            commit.offset = commit.offset.min(end.unwrap_or(0));
            commit.stored.take_if(|(_, time)| *time >= owed_before);
        }
    }

    /// The group's stable offset, and its number. Both are -1 if it has none.
    pub fn offset_fetched(
        &mut self,
        group: GroupId,
        (offset, number): (Offset, Offset),
        asked: Moment,
    ) {
        add(Event::CheckedGroupOffset, 1);
        let parts = self.groups[group].split_at_checked((number + 1) as usize);
        let Some((earlier, later)) =
            parts.filter(|it| it.0.last().map_or(-1, |it| it.offset) == offset)
        else {
            return fail(
                Breach::Garbled,
                format!("group {group} has {offset} for commit {number}"),
            );
        };
        let counts = |commit: &Commit| match commit.transaction.map(|it| self.transactions[it]) {
            None => commit.stored.is_some_and(|(since, _)| since < asked),
            Some(outcome) => matches!(outcome, Outcome::Committed(since) if since < asked),
        };
        if let Some(lost) = later.iter().rposition(counts) {
            let lost = earlier.len() + lost;
            fail(Breach::Lost, format!("group {group} is at {number}, and had committed {lost}"));
        }
        match earlier.last().map(|commit| commit.transaction) {
            Some(Some(transaction)) => self.decide(transaction, true, "a group"),
            Some(None) => self.commit_stored(group, number),
            None => {}
        }
    }
}
