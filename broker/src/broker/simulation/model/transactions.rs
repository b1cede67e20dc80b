//! A transaction has one outcome, whoever is asked: its producer, any partition, or a group.

use super::{Model, Moment, TransactionId, WriteId};
use crate::broker::simulation::notes::{Breach, Event, add, count, fail, trace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    /// Its producer has not asked for a commit.
    Open,
    /// It has, and nobody has heard what came of that.
    Committing,
    Committed(Moment),
    Aborted,
}

impl Model {
    pub fn begin(&mut self) -> TransactionId {
        self.transactions.push(Outcome::Open);
        self.transactions.len() - 1
    }

    /// Only once all of its writes are acknowledged.
    pub fn asks_to_commit(&mut self, transaction: TransactionId) {
        if self.transactions[transaction] == Outcome::Open {
            self.transactions[transaction] = Outcome::Committing;
        }
    }

    pub fn ended(&mut self, transaction: TransactionId, is_committed: bool) {
        count(if is_committed { Event::Commit } else { Event::Abort });
        self.decide(transaction, is_committed, "its producer");
    }

    pub(super) fn outcome_of(&self, write: WriteId) -> Outcome {
        let transaction = self.writes[write].record.transaction;
        transaction.map_or(Outcome::Committed(Moment::default()), |it| self.transactions[it])
    }

    /// A `read_committed` consumer has come to a record.
    pub(super) fn read_committed(&mut self, write: WriteId, is_skipped: bool) {
        add(Event::AbortedRecordSkipped, is_skipped.into());
        match self.writes[write].record.transaction {
            Some(transaction) => self.decide(transaction, !is_skipped, "a consumer"),
            None if is_skipped => fail(Breach::Lost, format!("write {write} passes for aborted")),
            None => {}
        }
    }

    pub(super) fn decide(&mut self, transaction: TransactionId, is_committed: bool, witness: &str) {
        let (known, now) = (self.transactions[transaction], self.moment());
        let told = if is_committed { Outcome::Committed(now) } else { Outcome::Aborted };
        let breach = match (known, is_committed) {
            (Outcome::Committed(_), true) | (Outcome::Aborted, false) => return,
            (Outcome::Committing, _) | (Outcome::Open, false) => {
                trace!("model: {witness} finds transaction {transaction} {told:?}");
                self.transactions[transaction] = told;
                return;
            }
            (Outcome::Open | Outcome::Aborted, true) => Breach::AbortedRead,
            (Outcome::Committed(_), false) => Breach::SplitTransaction,
        };
        fail(
            breach,
            format!("transaction {transaction} is {known:?}; {witness} finds it {told:?}"),
        );
    }
}
