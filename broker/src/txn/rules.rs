//! The life of one transactional id, as a state machine. Nothing here awaits.
//!
//! ```text
//! init ─▶ Empty ─ enlist ─▶ Ongoing ─ end, fence ─▶ Decided ─ complete ─▶ Complete
//!           ▲                  ▲                                             │
//!           └────── init ──────┴───────────────── enlist ────────────────────┘
//! ```
//!
//! An event sees only synced state, and changes nothing: it yields records, which the caller stores
//! before it replies, even with an error, and before the id's next event.
//!
//! A `successor` is what the id's producer becomes if the event bumps it: the next epoch, or a new
//! producer id if it has none or its epochs are used up.

use super::limits::Limits;
use super::stored::{
    Entry, Outcome, Participant, Participants, Phase, Producer, Record, Status, Stored,
    TransactionalId, bytes_of, bytes_of_id,
};
use crate::clock::UnixMillis;
use crate::throttle::throttled;
use crate::wire::ErrorCode;

/// How a producer ends its transactions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flow {
    /// One epoch serves them all, so a request that is delayed can meet the next transaction.
    Classic,
    /// Each end bumps the epoch (KIP-890).
    Version2,
}

pub(super) struct Step<'a> {
    pub id: &'a TransactionalId,
    pub stored: &'a Stored,
    pub limits: &'a Limits,
    pub now: UnixMillis,
    pub records: Vec<Record>,
}

impl<'a> Step<'a> {
    /// Fences every earlier producer. One that gives its `claim` asks for a bump of its own epoch
    /// (KIP-360). A transaction that is ongoing is aborted first, and the caller must come again.
    pub fn init(
        &mut self,
        timeout_ms: i32,
        claim: Option<Producer>,
        successor: Producer,
    ) -> Result<Producer, ErrorCode> {
        if self.id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        if timeout_ms <= 0 || timeout_ms as u128 > self.limits.settings.max_timeout.as_millis() {
            return Err(ErrorCode::INVALID_TRANSACTION_TIMEOUT);
        }
        let producer = match self.stored.status(self.id) {
            None if self.stored.id_bytes + bytes_of_id(self.id) > self.limits.id_bytes => {
                throttled!(
                    warn,
                    "refused a new transactional id: there are as many as there may be"
                );
                return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
            }
            None => successor,
            Some(status) => {
                let is_retry = claim.is_some() && claim == status.previous;
                if !is_retry && claim.is_some_and(|claim| claim != status.producer) {
                    return Err(ErrorCode::PRODUCER_FENCED);
                }
                if status.phase == Phase::Ongoing {
                    self.bump_and_decide(status, Outcome::Fence, claim, successor);
                }
                if !status.phase.is_idle() {
                    return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
                }
                if is_retry { status.producer } else { successor }
            }
        };
        self.set(Status {
            producer,
            previous: claim,
            committed_as: self.stored.status(self.id).and_then(|status| status.committed_as),
            phase: Phase::Empty,
            timeout_ms,
            started_at_ms: None,
            changed_at_ms: self.now,
        });
        Ok(producer)
    }

    /// Begins a transaction unless one is ongoing. Returns those of `participants` that are new.
    pub fn enlist(
        &mut self,
        producer: Producer,
        mut participants: Participants,
    ) -> Result<Participants, ErrorCode> {
        let Entry { status, participants: enlisted } = self.entry_of(producer)?;
        if matches!(status.phase, Phase::Decided { .. }) {
            return Err(ErrorCode::CONCURRENT_TRANSACTIONS);
        }
        participants.retain(|it| !enlisted.contains(it));
        if !participants.is_empty() {
            self.check_room(enlisted, &participants)?;
        }
        if status.phase.is_idle() {
            let started_at_ms = Some(self.now);
            self.set(Status { phase: Phase::Ongoing, previous: None, started_at_ms, ..*status });
        }
        if !participants.is_empty() {
            let (id, participants) = (self.id.clone(), participants.clone());
            self.records.push(Record::Enlisted { id, participants });
        }
        Ok(participants)
    }

    /// Whether `producer` may write to `participant` now.
    pub fn verify(&self, producer: Producer, participant: &Participant) -> Result<(), ErrorCode> {
        let Entry { status, participants } = self.entry_of(producer)?;
        let is_enlisted = status.phase == Phase::Ongoing && participants.contains(participant);
        if is_enlisted { Ok(()) } else { Err(ErrorCode::TRANSACTION_ABORTABLE) }
    }

    /// Decides the transaction as its producer asks. Returns what that producer is from now on.
    pub fn end(
        &mut self,
        producer: Producer,
        commit: bool,
        flow: Flow,
        successor: Producer,
    ) -> Result<Producer, ErrorCode> {
        let status = self.entry()?.status;
        if let Phase::Decided { outcome, .. } | Phase::Complete { outcome } = status.phase {
            let ended_by = match flow {
                Flow::Classic => Some(status.producer),
                Flow::Version2 => status.previous,
            };
            if ended_by == Some(producer) {
                return match outcome {
                    _ if outcome.is_commit() == commit => Ok(status.producer),
                    Outcome::Fence => Err(ErrorCode::PRODUCER_FENCED),
                    _ => Err(ErrorCode::INVALID_TXN_STATE),
                };
            }
        }
        self.entry_of(producer)?;
        let outcome = if commit { Outcome::Commit } else { Outcome::Abort };
        let status = match (status.phase, flow) {
            (Phase::Ongoing, Flow::Classic) => {
                self.set(Status {
                    phase: Phase::Decided { outcome, marked_as: producer },
                    ..status
                });
                return Ok(producer);
            }
            (Phase::Ongoing, Flow::Version2) if commit => {
                Status { committed_as: Some(producer), ..status }
            }
            (Phase::Ongoing, Flow::Version2) => status,
            (Phase::Decided { .. }, _) => return Err(ErrorCode::CONCURRENT_TRANSACTIONS),
            // The producer cannot know whether a write that failed has begun a transaction, or
            // still will. The bump rules that out.
            (_, Flow::Version2) if !commit => Status { started_at_ms: Some(self.now), ..status },
            _ => return Err(ErrorCode::INVALID_TXN_STATE),
        };
        self.bump_and_decide(status, outcome, Some(producer), successor);
        Ok(successor)
    }

    /// Aborts a transaction that is ongoing. Its producer can go on only by acknowledging that,
    /// with an abort or a bump of its own.
    pub fn fence(&mut self, successor: Producer) {
        if let Some(status) = self.stored.status(self.id).filter(|it| it.phase == Phase::Ongoing) {
            self.bump_and_decide(status, Outcome::Fence, Some(status.producer), successor);
        }
    }

    /// Every participant has been told of the decision.
    pub fn complete(&mut self) {
        if let Some(status) = self.stored.status(self.id)
            && let Phase::Decided { outcome, .. } = status.phase
        {
            self.set(Status { phase: Phase::Complete { outcome }, ..status });
        }
    }

    /// Aborts the transaction if it has timed out, and forgets the id if it has expired.
    pub fn handle_timeouts(&mut self, successor: Producer) {
        let Some(status) = self.stored.status(self.id) else { return };
        if status.phase == Phase::Ongoing && status.deadline() <= self.now {
            let (id, timeout_ms) = (self.id, status.timeout_ms);
            throttled!(info, %id, timeout_ms, "a transaction has timed out, and is aborted");
            self.fence(successor);
        } else if status.phase.is_idle()
            && status.changed_at_ms <= self.limits.expiry_horizon(self.stored, self.now)
        {
            self.records.push(Record::Expired { id: self.id.clone() });
        }
    }

    /// The markers carry the next epoch, so that each partition refuses what is still on its way.
    fn bump_and_decide(
        &mut self,
        status: Status,
        outcome: Outcome,
        previous: Option<Producer>,
        successor: Producer,
    ) {
        let epoch = status.producer.epoch.saturating_add(1);
        let phase = Phase::Decided { outcome, marked_as: Producer { epoch, ..status.producer } };
        self.set(Status { producer: successor, previous, phase, ..status });
    }

    fn check_room(&self, enlisted: &Participants, added: &Participants) -> Result<(), ErrorCode> {
        let added = bytes_of(added);
        if bytes_of(enlisted) + added > self.limits.transaction_bytes {
            throttled!(warn, id = %self.id, "a transaction has as many participants as it may");
            return Err(ErrorCode::TRANSACTION_ABORTABLE);
        }
        if self.stored.participant_bytes + added > self.limits.participant_bytes {
            throttled!(warn, id = %self.id, "transactions hold all the memory they may");
            return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        Ok(())
    }

    fn entry(&self) -> Result<&'a Entry, ErrorCode> {
        if self.id.is_empty() {
            return Err(ErrorCode::INVALID_REQUEST);
        }
        self.stored.entries.get(self.id).ok_or(ErrorCode::INVALID_PRODUCER_ID_MAPPING)
    }

    fn entry_of(&self, producer: Producer) -> Result<&'a Entry, ErrorCode> {
        let entry = self.entry()?;
        match entry.status {
            Status { producer: current, .. } if current == producer => Ok(entry),
            Status { producer: current, previous, .. }
                if current.id == producer.id || previous == Some(producer) =>
            {
                Err(ErrorCode::PRODUCER_FENCED)
            }
            _ => Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING),
        }
    }

    fn set(&mut self, status: Status) {
        let status = Status { changed_at_ms: self.now, ..status };
        self.records.push(Record::Status { id: self.id.clone(), status });
    }
}
