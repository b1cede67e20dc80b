//! Bounds the age of what cannot be restored, whatever the hotset policy says.
//!
//! A round takes a cut: the groups' offsets, and then the end of each log, at a moment when no
//! transaction is half committed. Once all is uploaded up to there, the next manifest has the whole
//! cut. So a transaction is inside it or still open, and what was produced before an offset was
//! committed is inside it too.
//!
//! A log that no transaction has written to since its last point is *plain*, and waits for no
//! other. While some log is out of reach, only those move on.

mod agenda;
mod backlog;
mod gauge;
mod offsets;
mod part;
mod policies;
mod schedule;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use self::agenda::Agenda;
use self::schedule::Schedule;
use super::{Backup, BackupError};
use crate::group::Groups;
use crate::lifecycle::{Core, MoveError};
use crate::txn::Transactions;

const LOOK_INTERVAL_MIN: Duration = Duration::from_millis(10);
const LOOK_INTERVAL_MAX: Duration = Duration::from_secs(5);
const RETRY_DELAY_MIN: Duration = Duration::from_millis(500);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);
/// A store that is down fails them all at once, and must not use up the time limit.
const ROUNDS_AT_STOP: usize = 3;

pub(crate) struct Rounds {
    core: Arc<Core>,
    backup: Arc<Backup>,
    groups: Arc<Groups>,
    transactions: Arc<Transactions>,
    /// Held for as long as a round runs.
    work: sync::Mutex<Work>,
    saving_policies: sync::Mutex<()>,
    gauge: Mutex<gauge::Gauge>,
}

#[derive(Default)]
struct Work {
    schedule: Schedule,
    agenda: Agenda,
}

/// Why something has not reached the backup yet.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Setback {
    #[error(transparent)]
    Manifest(#[from] BackupError),
    #[error(transparent)]
    Upload(#[from] MoveError),
    #[error(
        "partition {0} is offline or damaged, so committed offsets and transactions stay as they \
         were last saved; bring it back, or delete its topic"
    )]
    OutOfReach(String),
    #[error(
        "a commit's markers wait for a volume, so committed offsets and transactions stay as they \
         were last saved"
    )]
    Unmarked,
}

impl Rounds {
    pub fn new(
        backup: Arc<Backup>,
        groups: Arc<Groups>,
        transactions: Arc<Transactions>,
    ) -> Arc<Self> {
        let (core, (work, saving_policies, gauge)) = (backup.core.clone(), Default::default());
        Arc::new(Self { core, backup, groups, transactions, work, saving_policies, gauge })
    }

    pub fn start(self: &Arc<Self>) {
        if self.has_backup() {
            self.report_topics_left_out();
            self.core.tasks.spawn(self.clone().keep_cutting());
            self.core.tasks.spawn(self.clone().keep_saving_policies());
            self.core.tasks.spawn(self.clone().keep_recording_lag());
        }
    }

    /// Takes a cut now. After a success, all that was acknowledged before the call can be restored.
    /// May be dropped, but not while the sweep goes on.
    pub async fn round(&self) -> Result<(), Setback> {
        if !self.has_backup() {
            return Ok(());
        }
        if !self.core.tenure.is_held() {
            self.backup.flush().await?;
        }
        let policies = self.save_policies().await;
        let records = self.work_off(true).await;
        self.backup.flush().await?;
        records.and(policies)
    }

    /// Tries again what has failed, and takes a cut if it is time for one.
    pub async fn round_if_due(&self) -> Result<(), Setback> {
        if self.core.tenure.is_held() { self.work_off(false).await } else { Ok(()) }
    }

    /// For a broker whose clients are gone. Whether the next manifest will have everything.
    pub async fn finish(self: &Arc<Self>) -> bool {
        if !self.has_backup() || self.core.tenure.fence().is_some() {
            return false;
        }
        let (rounds, limit) = (self.clone(), self.core.settings.tier.stop_timeout);
        let last_rounds = self.core.tasks.finish(async move {
            for _ in 1..ROUNDS_AT_STOP {
                if rounds.round().await.is_ok() {
                    return Ok(());
                }
            }
            rounds.round().await
        });
        let cause = match timeout(limit, last_rounds).await {
            Ok(Some(Ok(()))) => None,
            Ok(Some(Err(setback))) => Some(setback.to_string()),
            _ => Some(format!("tier.stop.timeout.ms ({}) has run out", limit.as_millis())),
        };
        self.record_lag(true);
        cause.inspect(|cause| self.survey_stored().report(cause)).is_none()
    }

    /// The tier inside the data directory is none.
    pub fn has_backup(&self) -> bool {
        !self.core.settings.tier.is_default && !self.backup.is_drill()
    }

    fn look_interval(&self) -> Duration {
        (self.core.settings.tier.upload_lag / 16).clamp(LOOK_INTERVAL_MIN, LOOK_INTERVAL_MAX)
    }

    async fn keep_cutting(self: Arc<Self>) {
        let mut complained = None::<Instant>;
        while self.core.tenure.fence().is_none() {
            if let Err(cause) = self.round_if_due().await {
                if complained.is_none_or(|at| at.elapsed() >= COMPLAINT_INTERVAL) {
                    tracing::warn!(%cause, "the backup is falling behind");
                    complained = Some(Instant::now());
                }
                sleep(RETRY_DELAY_MIN).await;
            }
            sleep(self.look_interval()).await;
        }
    }

    /// Goes on with what earlier cuts have left, then takes another if it is due or wanted `now`.
    async fn work_off(&self, now: bool) -> Result<(), Setback> {
        let mut lock = self.work.lock().await;
        // If this is dropped half-way, the cut is forgotten whole and not in part.
        let mut work = std::mem::take(&mut *lock);
        let earlier = self.upload(&mut work).await;
        let left = work.agenda.len();
        let mut outcome = self.cut(&mut work, now).await;
        if work.agenda.len() > left {
            outcome = outcome.and(self.upload(&mut work).await);
        }
        *lock = work;
        if left > 0 { earlier.and(outcome) } else { outcome }
    }

    /// Tries each part of the agenda once, unless the store seems to be down.
    async fn upload(&self, work: &mut Work) -> Result<(), Setback> {
        if work.agenda.is_empty() {
            return Ok(());
        }
        // One for all the logs that were rolled, so that no upload needs one of its own.
        self.backup.lifecycle.checkpoint().await;
        work.agenda.begin_pass(self.core.settings.tier.upload_lag);
        let (mut running, mut outcome) = (FuturesUnordered::new(), Ok(()));
        let mut next_look = Instant::now() + self.look_interval();
        loop {
            while let Some(part) = work.agenda.next(running.len()) {
                running.push(part.upload(&self.backup));
            }
            tokio::select! {
                biased;
                done = running.next() => {
                    let Some((part, uploaded)) = done else { break };
                    outcome = outcome.and(work.agenda.settle(part, uploaded, &self.backup));
                }
                () = sleep_until(next_look), if outcome.is_ok() && work.agenda.has_large_part() => {
                    let before = work.agenda.len();
                    self.cut_small(work);
                    if work.agenda.len() > before {
                        self.backup.lifecycle.checkpoint().await;
                    }
                    next_look = Instant::now() + self.look_interval();
                }
            }
        }
        outcome?;
        // Its own task would write the manifest too, but takes its time.
        Ok(self.backup.flush().await?)
    }
}
