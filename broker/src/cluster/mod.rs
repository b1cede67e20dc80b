//! The volumes as a cluster of brokers: which are online, and which replicas lead and are in sync.
//!
//! Nothing here reacts to one event. Whatever happens, [`reconcile`] compares the catalog with the
//! volumes as they are, records the difference in one commit, and then acts on it.
//!
//! - [`survey`], [`founding`] and [`rescue`] start it; [`admission`] and [`membership`] let volumes in and out;
//! - [`ground`] readies volumes for a restore;
//! - [`roll_call`] and [`election`] have the rules, and [`moves`] takes operators' wishes;
//! - [`plan`] asks the placement policy for moves, from a [`snapshot`] of the load;
//! - [`catch_up`], [`scrub`] and [`watch`] work in the background.

mod admission;
mod candidates;
mod catch_up;
mod census;
mod election;
mod founding;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod ground;
mod identity;
mod listening;
mod membership;
mod moves;
mod opening;
mod places;
mod plan;
mod ports;
mod preflight;
mod reconcile;
mod rescue;
mod roll_call;
mod scrub;
mod second_copy;
mod serving;
mod sighting;
mod snapshot;
mod status;
mod survey;
mod tending;
mod throttle;
mod vitals;
mod watch;
mod witness;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{self, Semaphore};
use tokio::time::{Instant, sleep, timeout};

pub(crate) use census::{Census, Counted};
pub(crate) use founding::Founding;
pub(crate) use ground::Ground;
pub(crate) use identity::Fault;
pub(crate) use listening::Listening;
pub(crate) use membership::VolumeError;
pub(crate) use moves::{Election, Reassignment};
pub(crate) use plan::{
    GoalReport, Intent, Obstacle, Occasion, Plan, PlanError, PlannedMove, Skipped, Waivers,
    balancedness,
};
pub(crate) use ports::{Accepted, Endpoint, ListenError, Ports, bound_to, listen};
pub(crate) use preflight::preflight;
pub(crate) use scrub::ScrubReport;
pub(crate) use snapshot::{Load, PartitionView, Snapshot, VolumeView};
pub(crate) use status::{VolumeState, VolumeStatus};
pub(crate) use survey::{Refusal, Survey};
pub(crate) use vitals::{Vitals, VolumeVitals};

use witness::Testimony;

use crate::catalog::{Place, Record};
pub(crate) use crate::config::VolumeWishes as NewVolume;
use crate::disk::{self, Fuse, Home, Lock, Quorum, Stamp};
use crate::group::Groups;
use crate::lifecycle::Core;
use crate::log::{Files, LogId};
use crate::txn::Transactions;

/// How many partitions are copied to one volume at a time: for moves, and as many for the rest.
const COPIES_PER_VOLUME: usize = 5;
/// Between two rounds of reconciling. A failover may have to wait for it.
const PAUSE_MAX: Duration = Duration::from_millis(100);

pub(crate) struct Cluster {
    pub core: Arc<Core>,
    pub ports: Ports,
    groups: Arc<Groups>,
    transactions: Arc<Transactions>,
    quorum: Arc<Quorum>,
    files: Arc<Files>,
    witness: witness::Witness,
    /// The start went on from a catalog that may be older than the logs.
    is_forced: bool,
    posts: Mutex<BTreeMap<i32, Post>>,
    /// The replicas that a task is copying or removing. Nothing else may touch their logs.
    tended: Mutex<HashSet<(i32, LogId)>>,
    throttles: throttle::Throttles,
    scrubbing: sync::Mutex<()>,
    is_running: AtomicBool,
    /// An election waits for a log's appends to end, which nothing announces.
    is_restless: AtomicBool,
    _data_dir_lock: Lock,
}

/// What is known of a volume besides its logs, whether or not it is open.
struct Post {
    place: Place,
    /// Held by whoever brings it online or takes it offline.
    turn: Arc<sync::Mutex<()>>,
    lock: Option<Lock>,
    /// The latest, which outlives the volume's closing in case some write still hangs.
    home: Option<Home>,
    /// Why it is not online, if its fuse does not say.
    absence: Option<String>,
    /// Its catalog has come at least this far.
    seen: Stamp,
    /// It may lack what the catalog says it has, so it must leave every in-sync set.
    is_distrusted: bool,
    needs_identity: bool,
    /// Appends wait too long for it.
    is_slow: bool,
    /// It was given up only for being late.
    returns_by_itself: bool,
    is_watched: bool,
    moves: Arc<Semaphore>,
    catch_ups: Arc<Semaphore>,
}

impl Post {
    fn fuse(&self) -> Option<&Arc<Fuse>> {
        self.home.as_ref().map(|home| &home.fuse)
    }

    fn new(place: Place) -> Self {
        let [moves, catch_ups] = [(); 2].map(|()| Semaphore::new(COPIES_PER_VOLUME).into());
        Self {
            place,
            turn: Arc::default(),
            lock: None,
            home: None,
            absence: None,
            seen: Stamp::default(),
            is_distrusted: false,
            needs_identity: false,
            is_slow: false,
            returns_by_itself: false,
            is_watched: false,
            moves,
            catch_ups,
        }
    }
}

impl Cluster {
    /// Starts the work that never ends.
    pub fn start(self: &Arc<Self>) {
        self.is_running.store(true, SeqCst);
        self.watch_new_volumes();
        let tasks = &self.core.tasks;
        tasks.spawn(self.clone().keep_reconciling());
        tasks.spawn(self.clone().keep_timing());
        tasks.spawn(self.clone().keep_pulsing());
        tasks.spawn(self.clone().keep_scrubbing());
        tasks.spawn(self.clone().keep_repairing());
        tasks.spawn(self.clone().keep_rebalancing_leaders());
    }

    /// Syncs every volume, once the tasks have ended. Fails only if that works on none.
    pub async fn stop(&self) -> disk::Result<()> {
        let volumes = self.core.partitions.volumes.all_working();
        // The watchdog has ended too.
        let patience = self.core.settings.replication.lag_time_max * 6;
        let stops = volumes.iter().map(|volume| async {
            if volumes.len() == 1 {
                _ = volume.stop().await;
            } else if timeout(patience, volume.stop()).await.is_err() {
                volume.fuse.pull();
            }
        });
        join_all(stops).await;
        // A start forgives a volume one commit. These also wait for what the stopped tasks had
        // queued, which must not outlive the locks.
        let pulses = async { self.pulse().await.and(self.pulse().await) };
        let outcome = timeout(patience, pulses).await.unwrap_or(Ok(()));
        if outcome.is_ok() {
            self.testify().await;
        }
        if self.core.partitions.volumes.all_working().is_empty() { outcome } else { Ok(()) }
    }

    async fn keep_reconciling(self: Arc<Self>) {
        loop {
            let (assigning, started) = (self.core.assigning.lock().await, Instant::now());
            _ = self.reconcile(&assigning, Default::default()).await;
            drop(assigning);
            // A round looks at every partition, so thousands of small events are taken together.
            sleep(started.elapsed().min(PAUSE_MAX)).await;
            let wanted = self.core.unsettled.notified();
            match self.is_restless.swap(false, SeqCst) {
                true => _ = timeout(PAUSE_MAX, wanted).await,
                false => wanted.await,
            }
        }
    }

    async fn pulse(&self) -> disk::Result<()> {
        self.core.catalog.commit(vec![Record::Pulse]).await
    }

    /// Only right after a commit, when the stamp is that of a majority.
    async fn testify(&self) {
        let testimony = Testimony::of(&self.core.catalog.read(), self.core.catalog.status().held);
        self.witness.record(testimony, &self.quorum).await;
    }

    fn post<T>(&self, id: i32, work: impl FnOnce(&mut Post) -> T) -> Option<T> {
        self.posts.lock().get_mut(&id).map(work)
    }
}
