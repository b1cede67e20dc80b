//! What the coordinator keeps on disk, and the state that those records add up to.
//!
//! The serialised names and shapes are a format that every later release must read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::clock::UnixMillis;
use crate::disk::State;
use crate::log::LogId;

/// Roughly what it costs to keep an id and a participant, besides their names.
const ID_BYTES: usize = 384;
const PARTICIPANT_BYTES: usize = 64;

pub(crate) type TransactionalId = Arc<str>;
pub(crate) type Participants = BTreeSet<Participant>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record {
    /// Replaces the id's status. Its participants go unless that has a transaction under way.
    Status {
        id: TransactionalId,
        status: Status,
    },
    /// Adds to the participants of the id's transaction.
    Enlisted {
        id: TransactionalId,
        participants: Participants,
    },
    Expired {
        id: TransactionalId,
    },
}

/// One incarnation of a producer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Producer {
    pub id: i64,
    pub epoch: i16,
}

/// What a transaction writes to, and must therefore tell of its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Participant {
    Partition(LogId),
    Group(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Status {
    /// Who may use the id. All others are fenced.
    pub producer: Producer,
    /// What that producer was before its last bump, for as long as it may not have heard of it.
    pub previous: Option<Producer>,
    /// Who wrote the last transaction that version 2 committed. No other has had that epoch.
    pub committed_as: Option<Producer>,
    pub phase: Phase,
    pub timeout_ms: i32,
    /// Of the latest transaction.
    pub started_at_ms: Option<UnixMillis>,
    pub changed_at_ms: UnixMillis,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Empty,
    Ongoing,
    /// The outcome is final, and the participants are being told, in the name of `marked_as`.
    Decided {
        outcome: Outcome,
        marked_as: Producer,
    },
    Complete {
        outcome: Outcome,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Commit,
    Abort,
    /// An abort that the producer did not ask for.
    Fence,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub status: Status,
    pub participants: Participants,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Stored {
    pub entries: BTreeMap<TransactionalId, Entry>,
    pub id_bytes: usize,
    pub participant_bytes: usize,
    /// The ids with an ongoing transaction, by its deadline.
    pub ongoing: BTreeSet<(UnixMillis, TransactionalId)>,
    pub decided: BTreeSet<TransactionalId>,
    /// All other ids, by when they were last used.
    pub idle: BTreeSet<(UnixMillis, TransactionalId)>,
    /// By the producer id under which partitions know their transaction.
    pub by_producer: HashMap<i64, TransactionalId>,
}

impl Record {
    pub fn is_decision(&self) -> bool {
        matches!(self, Self::Status { status: Status { phase: Phase::Decided { .. }, .. }, .. })
    }
}

impl Producer {
    /// How the protocol says that there is none.
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    /// `None` once the epochs are used up. The very last is never given out, so that there is
    /// always one left to fence with.
    pub(super) fn bumped(self) -> Option<Self> {
        (self.epoch < i16::MAX - 1).then(|| Self { epoch: self.epoch + 1, ..self })
    }
}

impl Participant {
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Partition(_) => PARTICIPANT_BYTES,
            Self::Group(group) => PARTICIPANT_BYTES + group.len(),
        }
    }
}

impl Outcome {
    pub fn is_commit(self) -> bool {
        self == Self::Commit
    }
}

impl Phase {
    /// All that Kafka has. The last two are passing states that nobody sees there either.
    pub const NAMES: [&str; 8] = [
        "Empty",
        "Ongoing",
        "PrepareCommit",
        "PrepareAbort",
        "CompleteCommit",
        "CompleteAbort",
        "Dead",
        "PrepareEpochFence",
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::Ongoing => "Ongoing",
            Self::Decided { outcome: Outcome::Commit, .. } => "PrepareCommit",
            Self::Decided { .. } => "PrepareAbort",
            Self::Complete { outcome: Outcome::Commit } => "CompleteCommit",
            Self::Complete { .. } => "CompleteAbort",
        }
    }

    pub(super) fn is_idle(self) -> bool {
        matches!(self, Self::Empty | Self::Complete { .. })
    }
}

impl Status {
    /// Of an ongoing transaction.
    pub(super) fn deadline(&self) -> UnixMillis {
        self.started_at_ms.unwrap_or_default().saturating_add(self.timeout_ms.into())
    }

    fn writer_id(&self) -> i64 {
        match self.phase {
            Phase::Decided { marked_as, .. } => marked_as.id,
            _ => self.producer.id,
        }
    }
}

pub(super) fn bytes_of_id(id: &str) -> usize {
    ID_BYTES + id.len()
}

pub(super) fn bytes_of(participants: &Participants) -> usize {
    participants.iter().map(Participant::bytes).sum()
}

impl Stored {
    pub fn status(&self, id: &str) -> Option<Status> {
        self.entries.get(id).map(|entry| entry.status)
    }

    fn insert(&mut self, id: TransactionalId, entry: Entry) {
        let status = &entry.status;
        match status.phase {
            Phase::Ongoing => self.ongoing.insert((status.deadline(), id.clone())),
            Phase::Decided { .. } => self.decided.insert(id.clone()),
            _ => self.idle.insert((status.changed_at_ms, id.clone())),
        };
        self.by_producer.insert(status.writer_id(), id.clone());
        self.id_bytes += bytes_of_id(&id);
        self.participant_bytes += bytes_of(&entry.participants);
        self.entries.insert(id, entry);
    }

    fn remove(&mut self, id: &TransactionalId) -> Option<Participants> {
        let Entry { status, participants } = self.entries.remove(id)?;
        self.ongoing.remove(&(status.deadline(), id.clone()));
        self.decided.remove(id);
        self.idle.remove(&(status.changed_at_ms, id.clone()));
        self.by_producer.remove(&status.writer_id());
        self.id_bytes -= bytes_of_id(id);
        self.participant_bytes -= bytes_of(&participants);
        Some(participants)
    }
}

impl State for Stored {
    type Record = Record;
    const NAME: &'static str = "transactions";
    const VERSION: u32 = 1;

    fn apply(&mut self, record: Record) {
        match record {
            Record::Status { id, status } => {
                let kept = self.remove(&id).filter(|_| !status.phase.is_idle());
                self.insert(id, Entry { status, participants: kept.unwrap_or_default() });
            }
            Record::Enlisted { id, participants } => {
                let Some(entry) = self.entries.get_mut(&id) else { return };
                for participant in participants {
                    let bytes = participant.bytes();
                    if entry.participants.insert(participant) {
                        self.participant_bytes += bytes;
                    }
                }
            }
            Record::Expired { id } => drop(self.remove(&id)),
        }
    }

    fn snapshot(&self) -> Vec<Record> {
        let mut records = Vec::new();
        for (id, Entry { status, participants }) in &self.entries {
            records.push(Record::Status { id: id.clone(), status: *status });
            if !participants.is_empty() {
                let participants = participants.clone();
                records.push(Record::Enlisted { id: id.clone(), participants });
            }
        }
        records
    }
}
