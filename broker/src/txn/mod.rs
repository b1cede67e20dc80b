//! The transaction coordinator: which producer may use each transactional id, what its transaction
//! has written to, and how that ends.
//!
//! The [`rules`] are a state machine, and this file is its shell. The events of one id take
//! [`turns`], and a turn lasts until the event's records are synced. So there is no state but what
//! is [`stored`], a commit that the log refuses has changed nothing, and different ids share syncs.
//!
//! Writes take turns too, so none lands after its transaction is decided. Only then are the
//! [`markers`] written. [`strays`] are transactions that a partition knows of and we do not.

mod between;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod limits;
mod markers;
mod rules;
mod stored;
mod strays;
#[cfg(test)]
mod tests;
mod turns;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use tokio::sync::{Notify, RwLock};
use tokio::time::{sleep, timeout};

use self::limits::Limits;
pub(crate) use self::markers::marker;
pub(crate) use self::rules::Flow;
use self::rules::Step;
pub(crate) use self::stored::{
    Entry, Participant, Participants, Phase, Producer, Status, TransactionalId,
};
use self::stored::{Record, Stored};
pub(crate) use self::turns::Turn;
use self::turns::{Ticket, Turns};
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::config::TransactionSettings;
use crate::disk::{self, Disk, Home, Mirror, Quorum, StateFile, StateLog};
use crate::partition::{Partitions, ProducerIds};
use crate::record::Marker;
use crate::wire::ErrorCode;

pub(crate) const FILE_NAME: &str = "transactions.state";

/// Of the file in a volume's directory. Blocks.
pub(crate) fn check_format(disk: &dyn Disk, dir: &Path) -> disk::Result<()> {
    StateFile::<Stored>::check_format(disk, &dir.join(FILE_NAME))
}

/// Reads a volume's whole copy. Blocks.
pub(crate) fn check_file(disk: &dyn Disk, dir: &Path) -> disk::Result<()> {
    StateFile::<Stored>::read(disk, &dir.join(FILE_NAME)).map(drop)
}

/// The most by which a timeout is late.
const TICK: Duration = Duration::from_millis(200);
const TIMEOUTS_PER_TICK_MAX: usize = 4096;

/// How long a request waits for the markers of its id. They normally take one sync, which is far
/// less than the back-off of a client that is told `CONCURRENT_TRANSACTIONS`.
const PATIENCE: Duration = Duration::from_secs(1);

/// Clients take this to mean "try again", and draw no conclusion about the outcome.
const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

/// Durably ends a transaction in a group's offsets, which is all that is known of groups here.
pub(crate) type MarkGroup =
    Box<dyn Fn(Arc<str>, Marker) -> BoxFuture<'static, Result<(), ErrorCode>> + Send + Sync>;

pub(crate) struct Transactions {
    log: StateLog<Stored>,
    limits: Limits,
    turns: Turns,
    /// Fires when a decision has been synced.
    decided: Arc<Notify>,
    /// Shared by those who decide to commit, and taken whole to look [`between`] commits.
    deciding: RwLock<()>,
    mark_group: MarkGroup,
    producer_ids: ProducerIds,
    catalog: Arc<Catalog>,
    clock: Arc<dyn Clock>,
}

/// Gives new volumes a coordinator that knows no transactional id. Blocks.
pub(crate) fn restore(quorum: &Arc<Quorum>) -> disk::Result<()> {
    Mirror::<Stored>::open(quorum, FILE_NAME).map(drop)
}

impl Transactions {
    /// Blocks while it reads the stored transactions.
    pub fn open(
        quorum: &Arc<Quorum>,
        settings: TransactionSettings,
        catalog: Arc<Catalog>,
        clock: Arc<dyn Clock>,
        mark_group: MarkGroup,
    ) -> disk::Result<Self> {
        Ok(Self {
            log: StateLog::open(quorum, FILE_NAME)?,
            limits: Limits::new(settings),
            turns: Turns::default(),
            decided: Arc::default(),
            deciding: RwLock::default(),
            mark_group,
            producer_ids: ProducerIds::default(),
            catalog,
            clock,
        })
    }

    /// Writes markers and drives timeouts, those left over from the last run too, until dropped.
    pub async fn run(&self, partitions: &Partitions) {
        let timing = async {
            loop {
                self.handle_timeouts().await;
                sleep(TICK).await;
            }
        };
        tokio::join!(self.keep_marking(partitions), timing);
    }

    /// One that nobody has had, for a producer with or without transactions.
    pub async fn new_producer(&self) -> Result<Producer, ErrorCode> {
        let id = self.producer_ids.next(&self.catalog).await.map_err(|_logged| UNAVAILABLE)?;
        Ok(Producer { id, epoch: 0 })
    }

    /// Gives `id` to a new producer, or bumps the epoch of the one that has a `claim` to it.
    pub async fn init(
        &self,
        id: &str,
        timeout_ms: i32,
        claim: Option<Producer>,
    ) -> Result<Producer, ErrorCode> {
        let attempt = async || {
            let turn = self.await_markers(id).await.turn().await;
            let successor = self.successor(id).await?;
            self.change(turn, |step| step.init(timeout_ms, claim, successor)).await?
        };
        match attempt().await {
            Err(ErrorCode::CONCURRENT_TRANSACTIONS) => attempt().await,
            outcome => outcome,
        }
    }

    /// Adds to the producer's transaction, which begins with the first such call. A partition is
    /// added only while it has a leader.
    pub async fn enlist(
        &self,
        id: &str,
        producer: Producer,
        participants: Participants,
        partitions: &Partitions,
    ) -> Result<(), ErrorCode> {
        let turn = self.await_markers(id).await.turn().await;
        let (added, records) = self.step(&turn, |step| step.enlist(producer, participants));
        let turn = self.end_strays(turn, producer.id, &added?, partitions).await?;
        self.store(turn, records).await
    }

    /// Lets the producer write to a participant of its transaction, until the result is dropped.
    pub async fn admit(
        &self,
        id: &str,
        producer: Producer,
        participant: &Participant,
    ) -> Result<Turn, ErrorCode> {
        let turn = self.turns.take(id).await;
        self.step(&turn, |step| step.verify(producer, participant)).0.map(|()| turn)
    }

    /// Succeeds once the decision is synced. Unless a participant is out of reach, consumers see
    /// the outcome by then. Returns what the producer is from now on.
    pub async fn end(
        &self,
        id: &str,
        producer: Producer,
        commit: bool,
        flow: Flow,
    ) -> Result<Producer, ErrorCode> {
        let deciding = self.deciding.read().await;
        let turn = self.turns.take(id).await;
        let successor = self.successor(id).await?;
        let outcome = self.change(turn, |step| step.end(producer, commit, flow, successor)).await?;
        drop(deciding);
        self.await_markers(id).await;
        outcome
    }

    pub fn describe(&self, id: &str) -> Option<Entry> {
        self.log.read().entries.get(id).cloned()
    }

    pub fn list(&self, is_wanted: impl Fn(&Status) -> bool) -> Vec<(TransactionalId, Status)> {
        let stored = self.log.read();
        let wanted = stored.entries.iter().filter(|(_, entry)| is_wanted(&entry.status));
        wanted.map(|(id, entry)| (id.clone(), entry.status)).collect()
    }

    /// Gives a volume a copy of what is stored.
    pub async fn attach(&self, home: Home) -> disk::Result<()> {
        self.log.attach(home).await
    }

    /// Waits for what is queued, and lets go of the volumes that have failed.
    pub async fn flush(&self) {
        _ = self.log.commit(Vec::new()).await;
    }

    /// Handles the timeouts that are due now, and waits briefly for their markers.
    pub async fn expire_at_once(&self) {
        self.handle_timeouts().await;
        let decided = Vec::from_iter(self.log.read().decided.iter().cloned());
        join_all(decided.iter().map(|id| self.await_markers(id))).await;
    }

    /// What cannot be stored now is still overdue at the next tick.
    async fn handle_timeouts(&self) {
        if self.log.failure().is_some() {
            return;
        }
        let overdue: Vec<_> = {
            let stored = self.log.read();
            let overdue = self.limits.overdue(&stored, self.clock.now());
            overdue.take(TIMEOUTS_PER_TICK_MAX).cloned().collect()
        };
        join_all(overdue.iter().map(|id| async move {
            let turn = self.turns.take(id).await;
            let successor = self.successor(id).await?;
            self.change(turn, |step| step.handle_timeouts(successor)).await
        }))
        .await;
    }

    /// Waits, but only briefly, while the id has a transaction that is decided and not complete.
    async fn await_markers(&self, id: &str) -> Ticket {
        let ticket = self.turns.ticket(id);
        let completed = ticket.completed().notified();
        if self.log.read().decided.contains(id) {
            _ = timeout(PATIENCE, completed).await;
        } else {
            drop(completed);
        }
        ticket
    }

    /// The id's turn must be held from here until the result is used.
    async fn successor(&self, id: &str) -> Result<Producer, ErrorCode> {
        let bumped = self.log.read().status(id).and_then(|status| status.producer.bumped());
        match bumped {
            Some(producer) => Ok(producer),
            None => self.new_producer().await,
        }
    }

    /// Feeds one event to the state machine.
    fn step<T>(&self, turn: &Turn, event: impl FnOnce(&mut Step) -> T) -> (T, Vec<Record>) {
        let (id, stored, now) = (turn.id(), &*self.log.read(), self.clock.now());
        let mut step = Step { id, stored, limits: &self.limits, now, records: Vec::new() };
        (event(&mut step), step.records)
    }

    async fn store(&self, turn: Turn, records: Vec<Record>) -> Result<(), ErrorCode> {
        if records.is_empty() {
            return Ok(());
        }
        let decided = records.iter().any(Record::is_decision).then(|| self.decided.clone());
        let commit = self.log.commit(records);
        // A task of its own keeps the turn for as long as the records, even if the client goes.
        let synced = tokio::spawn(async move {
            let outcome = commit.await;
            drop(turn);
            if let Some(decided) = decided {
                decided.notify_one();
            }
            outcome
        });
        if matches!(synced.await, Ok(Ok(()))) { Ok(()) } else { Err(UNAVAILABLE) }
    }

    async fn change<T>(
        &self,
        turn: Turn,
        event: impl FnOnce(&mut Step) -> T,
    ) -> Result<T, ErrorCode> {
        let (result, records) = self.step(&turn, event);
        self.store(turn, records).await.map(|()| result)
    }
}
