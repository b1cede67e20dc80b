//! The group coordinator: who is in each consumer group, and the offsets that it has committed.
//!
//! The rules are a state machine, in [`coordinator`], [`classic`] and [`consumer`]. This file and
//! [`offsets`] are its shell: one lock, one timer task and one log. No client learns of an
//! assignment or a successful commit before it is synced, so a restart takes back neither, and
//! members carry on without a rebalance.

mod assignor;
mod classic;
mod consumer;
mod coordinator;
mod deadlines;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod lag;
mod limits;
mod membership;
mod offsets;
mod re2;
mod request;
mod stored;
#[cfg(test)]
mod tests;
mod turn;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout_at};

pub(crate) use self::classic::{
    Description, JoinReply, JoinRequest, Joined, MemberDescription, SyncRequest, Synced,
};
pub(crate) use self::consumer::{
    ConsumerDescription, HeartbeatReply, HeartbeatRequest, JOINING, PAUSING,
};
use self::coordinator::Coordinator;
pub(crate) use self::lag::Position;
use self::limits::Limits;
pub(crate) use self::membership::Listing;
pub(crate) use self::re2::whole_name_pattern;
pub(crate) use self::request::{CommitRequest, Identity};
pub(crate) use self::stored::{
    Committed, ConsumerMember, GroupOffsets, Member, Offsets, Partitions, Protocol, Subscriber,
    group_by_topic,
};
use self::stored::{Record, Stored};
use self::turn::{Answer, Now, World};
use crate::catalog::Catalog;
use crate::clock::{Clock, Random, UnixMillis};
use crate::config::GroupSettings;
use crate::disk::{self, Disk, Home, Mirror, Quorum, StateFile, StateLog};
use crate::security::acl::Authorizer;
use crate::wire::{ApiError, ErrorCode};

pub(crate) const FILE_NAME: &str = "groups.state";

/// Of the file in a volume's directory. Blocks.
pub(crate) fn check_format(disk: &dyn Disk, dir: &Path) -> disk::Result<()> {
    StateFile::<Stored>::check_format(disk, &dir.join(FILE_NAME))
}

/// Reads a volume's whole copy. Blocks.
pub(crate) fn check_file(disk: &dyn Disk, dir: &Path) -> disk::Result<()> {
    StateFile::<Stored>::read(disk, &dir.join(FILE_NAME)).map(drop)
}

/// The longest that the timer task sleeps, and so the most by which an expiry is late.
const EXPIRY_CHECK_INTERVAL: Duration = Duration::from_secs(10);

/// How many requests may have records on their way to the disk. Others wait for their turn.
const UNSYNCED_CHANGES_MAX: usize = 1024;

/// Clients take this to mean "find the coordinator and try again".
const UNAVAILABLE: ErrorCode = ErrorCode::COORDINATOR_NOT_AVAILABLE;

type Commit = BoxFuture<'static, disk::Result<()>>;

pub(crate) struct Groups {
    coordinator: Mutex<Coordinator>,
    log: StateLog<Stored>,
    catalog: Arc<Catalog>,
    authorizer: Arc<Authorizer>,
    /// The log's count of refusals when the coordinator last agreed with it.
    refusals_seen: AtomicU64,
    offsets_check_interval: Duration,
    clock: Arc<dyn Clock>,
    unsynced_changes: Arc<Semaphore>,
    deadline_moved_up: Notify,
}

/// Gives new volumes these offsets, of groups without members. Blocks.
pub(crate) fn restore(
    quorum: &Arc<Quorum>,
    groups: impl IntoIterator<Item = (Arc<str>, Offsets)>,
) -> disk::Result<()> {
    let records =
        groups.into_iter().map(|(group, offsets)| Record::OffsetsCommitted { group, offsets });
    Mirror::<Stored>::open(quorum, FILE_NAME)?.0.commit(&Vec::from_iter(records), Vec::new)
}

impl Groups {
    /// Blocks while it reads the stored groups.
    pub fn open(
        quorum: &Arc<Quorum>,
        settings: &GroupSettings,
        catalog: Arc<Catalog>,
        authorizer: Arc<Authorizer>,
        clock: Arc<dyn Clock>,
        random: Random,
    ) -> disk::Result<Self> {
        let log = StateLog::open(quorum, FILE_NAME)?;
        let coordinator =
            Coordinator::restore(&log.read(), settings.clone(), Limits::default(), random);
        Ok(Self {
            coordinator: Mutex::new(coordinator),
            log,
            catalog,
            authorizer,
            refusals_seen: 0.into(),
            offsets_check_interval: settings.offsets_check_interval,
            clock,
            unsynced_changes: Arc::new(Semaphore::new(UNSYNCED_CHANGES_MAX)),
            deadline_moved_up: Notify::new(),
        })
    }

    /// Drives every timeout, until it is dropped. The sessions of restored members start here, so
    /// call it when clients can connect.
    pub async fn run(&self) {
        self.step(Coordinator::resume);
        tokio::join!(self.keep_time(), self.keep_expiring_offsets());
    }

    async fn keep_time(&self) {
        loop {
            let latest = Instant::now() + EXPIRY_CHECK_INTERVAL;
            let deadline = self.coordinator.lock().next_deadline().unwrap_or(latest).min(latest);
            _ = timeout_at(deadline, self.deadline_moved_up.notified()).await;
            self.step(Coordinator::handle_timeouts);
        }
    }

    /// Waits for the rest of the group if the member sets off a rebalance or meets one.
    pub async fn join(&self, group: &str, request: JoinRequest) -> Result<JoinReply, ErrorCode> {
        let answer =
            self.change(|coordinator, world| coordinator.join(group, request, world)).await?;
        self.await_answer(answer).await
    }

    /// Waits for the leader's assignment.
    pub async fn sync(&self, group: &str, request: SyncRequest<'_>) -> Result<Synced, ErrorCode> {
        let answer =
            self.change(|coordinator, world| coordinator.sync(group, request, world)).await?;
        self.await_answer(answer).await
    }

    pub fn heartbeat(&self, group: &str, who: Identity, generation: i32) -> Result<(), ErrorCode> {
        self.step(|coordinator, world| coordinator.heartbeat(group, who, generation, world)).0
    }

    /// Waits for the disk only if the heartbeat changes something, or is told an assignment.
    pub async fn consumer_heartbeat(
        &self,
        group: &str,
        request: HeartbeatRequest,
    ) -> Result<HeartbeatReply, ApiError> {
        if self.unsynced_changes.available_permits() == 0 {
            let who = Identity::new(&request.member_id, &request.instance_id);
            self.step(|coordinator, world| coordinator.keep_alive(group, who, world));
        }
        let beat = |coordinator: &mut Coordinator, world: World| {
            Ok(coordinator.consumer_heartbeat(group, request, world))
        };
        let reveals = |reply: &Result<HeartbeatReply, ApiError>| {
            reply.as_ref().is_ok_and(|it| it.assignment.is_some())
        };
        let unsynced = |code| ApiError::new(code, "The group's state could not be stored.");
        self.change_and_maybe_wait(beat, reveals).await.map_err(unsynced)?
    }

    /// Gives one result for each of `leavers`.
    pub async fn leave(
        &self,
        group: &str,
        leavers: &[Identity<'_>],
    ) -> Result<Vec<Result<(), ErrorCode>>, ErrorCode> {
        self.change(|coordinator, world| coordinator.leave(group, leavers, world)).await
    }

    /// Gives a volume a copy of what is stored.
    pub async fn attach(&self, home: Home) -> disk::Result<()> {
        self.log.attach(home).await
    }

    /// Waits for what is queued, and lets go of the volumes that have failed.
    pub async fn flush(&self) {
        _ = self.log.commit(Vec::new()).await;
    }

    /// The time to put in a [`Committed`].
    pub fn now(&self) -> UnixMillis {
        self.clock.now()
    }

    /// Gives one result for each of `groups`.
    pub async fn delete(&self, groups: &[String]) -> Vec<Result<(), ErrorCode>> {
        let delete = |coordinator: &mut Coordinator, _: World| {
            Ok(groups.iter().map(|group| coordinator.delete(group)).collect())
        };
        self.change(delete).await.unwrap_or_else(|error| vec![Err(error); groups.len()])
    }

    pub fn list(&self) -> Vec<Listing> {
        self.coordinator.lock().list()
    }

    pub fn describe(&self, group: &str) -> Result<Description, ApiError> {
        self.coordinator.lock().describe(group)
    }

    pub fn describe_consumers(&self, group: &str) -> Result<ConsumerDescription, ApiError> {
        self.coordinator.lock().describe_consumers(group)
    }

    /// Feeds one event to the state machine. Its records are queued before the lock is released,
    /// so the log has them in the order in which they happened. Returns their commit, if any.
    fn step<T>(&self, event: impl FnOnce(&mut Coordinator, World) -> T) -> (T, Option<Commit>) {
        let mut coordinator = self.coordinator.lock();
        let before = coordinator.next_deadline();
        let refusals = self.log.status().refusals;
        let (catalog, stored) = (self.catalog.read(), self.log.read());
        let now = Now { instant: Instant::now(), wall: self.now() };
        let world = World { now, catalog: &catalog, authorizer: &self.authorizer, stored: &stored };
        // What the log has refused never happened. Members go on as they would after a restart.
        if refusals != self.refusals_seen.load(Relaxed) && self.log.failure().is_none() {
            self.refusals_seen.store(refusals, Relaxed);
            coordinator.start_over(world);
        }
        let result = event(&mut coordinator, world);
        let after = coordinator.next_deadline();
        if after.is_some_and(|after| before.is_none_or(|before| after < before)) {
            self.deadline_moved_up.notify_one();
        }
        let records = coordinator.take_records();
        (result, (!records.is_empty()).then(|| self.log.commit(records).boxed()))
    }

    /// A [`Self::step`] that ends only once all that has happened so far is synced.
    async fn change<T>(
        &self,
        event: impl FnOnce(&mut Coordinator, World) -> Result<T, ErrorCode>,
    ) -> Result<T, ErrorCode> {
        self.change_and_maybe_wait(event, |_| true).await
    }

    /// An event that has no records waits only if its result `reveals` those of earlier ones.
    async fn change_and_maybe_wait<T>(
        &self,
        event: impl FnOnce(&mut Coordinator, World) -> Result<T, ErrorCode>,
        reveals: impl FnOnce(&T) -> bool,
    ) -> Result<T, ErrorCode> {
        let permit =
            self.unsynced_changes.clone().acquire_owned().await.map_err(|_| UNAVAILABLE)?;
        let ((result, refusals), commit) = self.step(|coordinator, world| {
            (event(coordinator, world), self.refusals_seen.load(Relaxed))
        });
        if commit.is_none() && result.as_ref().is_ok_and(|it| !reveals(it)) {
            return result;
        }
        // Commits end in order, so an empty one waits for all before it.
        let commit = commit.unwrap_or_else(|| self.log.commit(Vec::new()).boxed());
        // A task of its own keeps the permit for as long as the records, even if the client goes.
        let synced = tokio::spawn(async move {
            let _permit = permit;
            commit.await
        });
        // If the log has refused an earlier record, the result may rest on what never happened.
        let is_synced = matches!(synced.await, Ok(Ok(())));
        if is_synced && self.log.status().refusals == refusals { result } else { Err(UNAVAILABLE) }
    }

    async fn await_answer<T>(&self, answer: Answer<T>) -> Result<T, ErrorCode> {
        let result = answer.await.unwrap_or(Err(UNAVAILABLE));
        // The event that gave the answer may have been another member's, with records of its own.
        self.change(|_, _| result).await
    }
}
