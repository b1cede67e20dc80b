//! What becomes of topics and segments: gather facts, ask a policy, and act on its checked answer.
//!
//! Every act is recorded in the catalog before anything is removed, so it can be interrupted at
//! any point: the next pass, in this run or another, finishes it.

mod acls;
mod at_once;
mod broker_configs;
mod compaction;
mod deletion;
mod evict;
mod facts;
mod gate;
mod grace;
mod handover;
mod hotset;
mod in_use;
mod kept;
mod placement;
mod preview;
mod removal;
mod reserve;
mod retention;
mod retired;
mod shortage;
mod sweep;
mod tails;
mod tasks;
mod tenure;
mod topics;
mod undelete;
mod upload;
mod users;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use futures_util::future::join_all;
use ottla_policy_sdk::{Commit, HotsetAction};
use parking_lot::Mutex;
use tokio::sync::{self, Notify, Semaphore};
use tokio::time::{Instant, sleep_until};

pub(crate) use at_once::PassError;
pub(crate) use deletion::Deletion;
pub(crate) use in_use::InUse;
pub(crate) use placement::Ongoing;
pub(crate) use tails::SMALL_UPLOAD_BYTES;
pub(crate) use tasks::Tasks;
pub(crate) use tenure::{Hold, Tenure};
pub(crate) use topics::{NewTopic, TOPIC_NAME_BYTES_MAX, Topics, check_topic_name};
pub(crate) use undelete::{Restored, UndeleteError};

use crate::catalog::{Catalog, Right};
use crate::clock::{Clock, Random, UnixMillis};
use crate::config::Settings;
use crate::disk::{self, StorageError};
use crate::log::LogId;
use crate::metrics::Metrics;
use crate::partition::{Partitions, Topic};
use crate::policy::Policies;
use crate::security::acl::Authorizer;
use crate::tier::{ObjectId, Store, TierError};

/// As in Kafka. It leaves a moment to stop a broker that was started with a wrong retention.
const FIRST_RETENTION_DELAY: Duration = Duration::from_secs(30);

type Commits = HashMap<LogId, Vec<Commit>>;

/// The parts of a broker that the layers from here up work with.
pub(crate) struct Core {
    pub settings: Arc<Settings>,
    pub catalog: Arc<Catalog>,
    pub authorizer: Arc<Authorizer>,
    pub partitions: Partitions,
    /// Held from reading assignments, through recording new ones, until those are served.
    pub assigning: sync::Mutex<()>,
    /// Fires when replicas or leaders may have to change.
    pub unsettled: Notify,
    /// Asks the group coordinator what has been committed, which is all that is known of it here.
    pub commits: Box<dyn Fn() -> Commits + Send + Sync>,
    pub policies: Policies,
    pub gate: gate::Gate,
    pub retired: retired::Retired,
    pub store: Arc<Store>,
    pub tenure: Tenure,
    /// The bytes of the segments that are on their way to the store.
    pub claimed_by_uploads: AtomicU64,
    pub clock: Arc<dyn Clock>,
    pub random: Random,
    pub metrics: Metrics,
    pub tasks: Tasks,
}

impl Core {
    /// Whether this is a restored copy that is only read.
    pub fn is_drill(&self) -> bool {
        self.catalog.read().tenancy.right == Right::Drill
    }
}

pub(crate) struct Lifecycle {
    core: Arc<Core>,
    /// Held from checking a change of topics or configs until it is served.
    changing: Arc<sync::Mutex<()>>,
    /// The latest wishes of the hotset policy, for each partition that has a task seeing to them.
    errands: Mutex<HashMap<LogId, HotsetAction>>,
    errand_slots: Semaphore,
    errand_ended: Notify,
    /// Held through a hotset or retention pass, since a caller can ask for one out of turn.
    passing: sync::Mutex<()>,
    compacting: sync::Mutex<()>,
    /// Loose in the catalog, but not to be swept.
    uploading: Arc<Mutex<HashSet<ObjectId>>>,
    sweep_wanted: Arc<Notify>,
    sweeping: sync::Mutex<()>,
    /// Held by whoever moves a log's start or ends a grace, from gathering the facts to the act.
    moving_starts: sync::Mutex<()>,
    grace_begun: Notify,
    /// The logs that could not be compacted, and when they are tried again.
    compaction_put_off: Mutex<HashMap<LogId, UnixMillis>>,
    handovers: Arc<Mutex<handover::Handovers>>,
}

/// Why a segment could not be moved between the disk and the store.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MoveError {
    #[error(transparent)]
    Disk(#[from] StorageError),
    #[error(transparent)]
    Tier(#[from] TierError),
    #[error(transparent)]
    Footer(#[from] serde_json::Error),
    #[error("the disk of the tier's directory is too full for another segment")]
    NoRoom,
    #[error("another broker has taken the tier over")]
    Fenced,
    #[error("the partition has gone offline, or has been deleted")]
    Closed,
    #[error("a segment is damaged")]
    Damaged,
    #[error("the topic, its replicas or its segments have changed")]
    Overtaken,
}

impl Lifecycle {
    pub fn new(core: Arc<Core>) -> Arc<Self> {
        Arc::new(Self {
            changing: Arc::default(),
            errands: Mutex::default(),
            uploading: Arc::default(),
            errand_slots: Semaphore::new(core.settings.tier.upload_concurrency),
            errand_ended: Notify::new(),
            passing: sync::Mutex::default(),
            compacting: sync::Mutex::default(),
            sweep_wanted: Arc::default(),
            sweeping: sync::Mutex::default(),
            moving_starts: sync::Mutex::default(),
            grace_begun: Notify::new(),
            compaction_put_off: Mutex::default(),
            handovers: Mutex::new(handover::Handovers::new(&core)).into(),
            core,
        })
    }

    pub fn start(self: &Arc<Self>) {
        self.core.tasks.spawn(self.clone().keep_passing());
        self.core.tasks.spawn(self.clone().keep_sweeping());
        self.core.tasks.spawn(self.clone().keep_ending_graces());
        self.core.tasks.spawn(self.clone().keep_compacting());
    }

    /// The passes take turns, so neither acts on facts that the other is changing.
    async fn keep_passing(self: Arc<Self>) {
        let settings = &self.core.settings;
        let mut hotset = Instant::now();
        let mut retention = hotset + settings.retention_check_interval.min(FIRST_RETENTION_DELAY);
        loop {
            let is_retention_due = retention < hotset;
            sleep_until(retention.min(hotset)).await;
            match is_retention_due {
                true => retention = Instant::now() + settings.retention_check_interval,
                false => hotset = Instant::now() + settings.tier_task_interval,
            }
            if self.core.tenure.fence().is_some() {
                // What it has on its disks may be the only copy, and is left for the operator.
                return;
            }
            let pass = async {
                let _passing = self.passing.lock().await;
                self.roll_aged_segments(|_| true).await;
                if is_retention_due {
                    self.retention_pass().await
                } else {
                    self.hotset_pass().await.map(drop)
                }
            };
            if let Err(error) = pass.await {
                tracing::error!(%error, "a pass over the logs was cut short");
            }
        }
    }

    /// Closes the segments that have been open too long, which an idle partition never would.
    async fn roll_aged_segments(&self, is_wanted: impl Fn(&Topic) -> bool) {
        let now = self.core.clock.now();
        let mut rolled = false;
        for topic in self.core.partitions.topics().iter().filter(|it| is_wanted(it)) {
            for partition in topic.online() {
                let active = partition.leader().log.active().summary();
                if active.is_aged(partition.layout(&topic.config).segment_ms, now) {
                    partition.roll(active.base_offset);
                    rolled = true;
                }
            }
        }
        if rolled {
            self.checkpoint().await;
        }
    }

    /// Runs work that blocks, or that grows with the number of segments.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Core) -> T + Send + 'static,
    ) -> T {
        let core = self.core.clone();
        disk::run(move || work(&core)).await
    }

    /// Every volume that still works afterwards has been checkpointed.
    pub async fn checkpoint(&self) {
        let volumes = self.core.partitions.volumes.all_working();
        join_all(volumes.iter().map(|volume| volume.checkpoint())).await;
    }
}
