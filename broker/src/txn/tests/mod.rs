//! The state machine by itself: each event's records are applied at once, and time is a number.

mod bounds;
mod format;
mod life;
mod shell;

use std::time::Duration;

use uuid::Uuid;

use super::limits::Limits;
use super::rules::{Flow, Step};
use super::stored::{Outcome, Participant, Participants, Phase, Producer, Record, Status, Stored};
use crate::clock::UnixMillis;
use crate::config::TransactionSettings;
use crate::disk::State;
use crate::log::LogId;
use crate::wire::ErrorCode;

const ID: &str = "app";
const TIMEOUT_MS: i32 = 60_000;
const HOUR_MS: UnixMillis = 3_600_000;

struct Bench {
    stored: Stored,
    limits: Limits,
    now: UnixMillis,
    next_producer_id: i64,
    history: Vec<Record>,
}

fn partition(partition: i32) -> Participant {
    Participant::Partition(LogId { topic: Uuid::from_u128(1), partition })
}

fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id, epoch }
}

impl Bench {
    fn new() -> Self {
        let (max_timeout, id_expiration) = (Duration::from_mins(15), Duration::from_hours(24));
        let limits = Limits::new(TransactionSettings { max_timeout, id_expiration });
        Self { stored: Stored::default(), limits, now: 1000, next_producer_id: 7, history: vec![] }
    }

    /// With [`ID`] at `epoch` of producer 7, and partition 0 in its transaction.
    fn ongoing_at(epoch: i16) -> (Self, Producer) {
        let mut bench = Self::new();
        let producer = Producer { epoch, ..bench.init(ID, None).unwrap() };
        let status = Status { producer, ..bench.status() };
        bench.stored.apply(Record::Status { id: ID.into(), status });
        bench.enlist(producer, [partition(0)]).unwrap();
        (bench, producer)
    }

    /// As the shell does it. Checks too that a snapshot would bring back the very same state.
    fn step<T>(&mut self, id: &str, event: impl FnOnce(&mut Step, Producer) -> T) -> T {
        let bumped = self.stored.status(id).and_then(|status| status.producer.bumped());
        let successor = bumped.unwrap_or(producer(self.next_producer_id, 0));
        let Self { stored, limits, now, .. } = &*self;
        let mut step = Step { id: &id.into(), stored, limits, now: *now, records: Vec::new() };
        let result = event(&mut step, successor);
        for record in step.records {
            self.history.push(record.clone());
            self.stored.apply(record);
        }
        if self.stored.status(id).is_some_and(|it| it.producer.id == self.next_producer_id) {
            self.next_producer_id += 1;
        }
        let mut restored = Stored::default();
        self.stored.snapshot().into_iter().for_each(|record| restored.apply(record));
        assert_eq!(restored, self.stored);
        result
    }

    fn init(&mut self, id: &str, claim: Option<Producer>) -> Result<Producer, ErrorCode> {
        self.step(id, |step, successor| step.init(TIMEOUT_MS, claim, successor))
    }

    fn enlist<const N: usize>(
        &mut self,
        producer: Producer,
        participants: [Participant; N],
    ) -> Result<Participants, ErrorCode> {
        self.step(ID, |step, _| step.enlist(producer, participants.into()))
    }

    fn verify(&mut self, producer: Producer, index: i32) -> Result<(), ErrorCode> {
        self.step(ID, |step, _| step.verify(producer, &partition(index)))
    }

    fn end(&mut self, producer: Producer, commit: bool, flow: Flow) -> Result<Producer, ErrorCode> {
        self.step(ID, |step, successor| step.end(producer, commit, flow, successor))
    }

    fn complete(&mut self) {
        self.step(ID, |step, _| step.complete());
    }

    fn pass(&mut self, millis: UnixMillis) {
        self.now += millis;
        for id in Vec::from_iter(self.limits.overdue(&self.stored, self.now).cloned()) {
            self.step(&id, |step, successor| step.handle_timeouts(successor));
        }
    }

    fn status(&self) -> Status {
        self.stored.status(ID).unwrap()
    }

    #[track_caller]
    fn assert_decided(&self, outcome: Outcome, marked_as: Producer) {
        assert_eq!(self.status().phase, Phase::Decided { outcome, marked_as });
    }
}
