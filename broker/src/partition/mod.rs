//! Partitions as clients see them: one sequence of offsets over replicas on volumes and a tier.

mod append;
mod arrivals;
mod crew;
mod cut;
mod damage;
mod footprint;
mod producer_ids;
mod read;
mod reads;
mod registry;
mod transactions;
mod volumes;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use tokio::sync::{self, RwLock};

pub(crate) use append::Acks;
pub(crate) use arrivals::Arrivals;
use crew::Backlog;
pub(crate) use crew::{Crew, Replica, Stage};
pub(crate) use cut::{Barrier, Cut};
pub(crate) use footprint::{Amount, Footprint, Place, Placed};
pub(crate) use producer_ids::ProducerIds;
pub(crate) use read::{Read, ReadError};
pub(crate) use reads::{Presence, Reads, Trace};
pub(crate) use registry::{Partitions, Served, Topic};
use transactions::Ending;
pub(crate) use transactions::{Ends, Isolation};
pub(crate) use volumes::{Seat, Volumes};

use crate::catalog::Assignment;
use crate::clock::UnixMillis;
use crate::log::{History, LogId, Meter, Progress, Tail};
use crate::metrics::{Count, Tally};
use crate::record::Offset;
use crate::wire::{ApiError, ErrorCode};

/// Lasts for as long as some replica that is in sync is online, whichever of them leads.
pub(crate) struct Partition {
    pub id: LogId,
    pub progress: Arc<Progress>,
    pub reads: Reads,
    pub written: Meter,
    pub fetched: Meter,
    /// Of records appended, where the other two count bytes.
    pub records: Meter,
    /// Shared by those who copy its segments, to a replica or to the tier. Compaction takes it whole
    /// to replace some, and gives way to them.
    pub copying: RwLock<()>,
    /// Held by whoever uploads its next segment to the tier.
    pub tiering: sync::Mutex<()>,
    pub has_failed_upload: AtomicBool,
    /// Its topic's, once it is served.
    tally: OnceLock<Arc<Tally>>,
    log_start: AtomicI64,
    high_watermark: AtomicI64,
    min_in_sync: AtomicUsize,
    head: Mutex<Head>,
    /// Changed only under the head's lock.
    crew: ArcSwap<Crew>,
    closed: OnceLock<ApiError>,
}

/// The log as it will be once the queued appends are written.
struct Head {
    tail: Tail,
    history: History,
    ending: Ending,
    backlogs: Vec<Backlog>,
    barrier: Weak<Offset>,
}

impl Partition {
    /// The replicas' logs must be equal and at rest, and the leader's among them.
    pub fn new(assignment: &Assignment, replicas: Vec<Replica>, log_start: Offset) -> Arc<Self> {
        let crew = Crew::new(assignment, replicas);
        let log = &crew.replicas[0].log;
        // A crash can keep a roll on one volume and lose it on another.
        let tails = crew.replicas.iter().map(|replica| replica.log.tail());
        let (tail, history) =
            (tails.max_by_key(Tail::base_offset).unwrap_or(log.tail()), log.history());
        for it in crew.replicas.iter().filter(|it| it.log.tail().base_offset() < tail.base_offset())
        {
            it.volume.roll(it.log.clone(), tail.base_offset());
        }
        Arc::new(Self {
            id: log.id,
            progress: log.progress.clone(),
            reads: Reads::default(),
            written: Meter::default(),
            fetched: Meter::default(),
            records: Meter::default(),
            copying: RwLock::default(),
            tiering: sync::Mutex::default(),
            has_failed_upload: false.into(),
            tally: OnceLock::new(),
            log_start: log_start.into(),
            high_watermark: log.committed().into(),
            min_in_sync: 0.into(),
            head: Mutex::new(Head {
                tail,
                history,
                ending: Ending::default(),
                backlogs: Vec::new(),
                barrier: Weak::new(),
            }),
            crew: ArcSwap::from_pointee(crew),
            closed: OnceLock::new(),
        })
    }

    pub fn count(&self, count: Count, amount: usize) {
        self.tally.get().inspect(|tally| tally.add(count, amount as u64));
    }

    /// Not to be held across an `await`.
    pub fn crew(&self) -> Guard<Arc<Crew>> {
        self.crew.load()
    }

    pub fn leader(&self) -> Replica {
        self.crew().replicas[0].clone()
    }

    pub fn leader_id(&self) -> i32 {
        self.crew().replicas[0].volume.id
    }

    /// Whether it is still being served, and by the volume that clients know as `broker_id`.
    pub fn check_leader(&self, broker_id: i32) -> Result<(), ApiError> {
        match self.closed() {
            Some(reason) => Err(reason.clone()),
            None if self.leader_id() == broker_id => Ok(()),
            None => {
                Err(ApiError::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "another broker leads it"))
            }
        }
    }

    pub fn leader_epoch(&self) -> i32 {
        self.crew().leader_epoch
    }

    /// Nothing is appended after this. Those who wait, and all who come later, get `reason`.
    pub fn close(&self, reason: ApiError) {
        let head = self.head.lock();
        // Whoever sees it closed must not find an earlier end: a cut would go on without this log.
        self.closed.get_or_init(|| {
            *self.progress.closed_at.lock() = Some(head.tail.end_offset());
            reason
        });
        drop(head);
        self.progress.wake_all();
    }

    pub fn closed(&self) -> Option<&ApiError> {
        self.closed.get()
    }

    /// The first offset that can be read, on the disk or in the tier.
    pub fn log_start(&self) -> Offset {
        self.log_start.load(Acquire)
    }

    /// The catalog must have recorded `offset` already.
    pub fn set_log_start(&self, offset: Offset) {
        self.log_start.store(offset, Release);
    }

    /// The first offset that can be read from the disk.
    pub fn local_start(&self) -> Offset {
        self.leader().log.start_offset().max(self.log_start())
    }

    /// The end of what consumers see.
    pub fn high_watermark(&self) -> Offset {
        self.committed();
        self.high_watermark.load(Acquire)
    }

    /// The end of what the whole crew has committed. The high watermark follows it, except while too
    /// few replicas are in sync (KIP-966).
    fn committed(&self) -> Offset {
        let (known, crew) = (self.high_watermark.load(Acquire), self.crew());
        let committed = crew.replicas.iter().map(|it| it.log.committed()).min().unwrap_or(known);
        if committed > known && crew.has_in_sync(self.min_in_sync.load(Acquire)) {
            self.high_watermark.fetch_max(committed, AcqRel);
        }
        committed.max(known)
    }

    fn set_min_in_sync(&self, count: usize) {
        self.committed();
        if self.min_in_sync.swap(count, AcqRel) != count {
            self.progress.wake_all();
        }
    }

    /// Compares the leader epoch that a request carries with the real one.
    pub fn check_leader_epoch(&self, epoch: i32) -> Result<(), ApiError> {
        let current = self.leader_epoch();
        let code = match epoch {
            _ if epoch == -1 || epoch == current => return Ok(()),
            _ if epoch < current => ErrorCode::FENCED_LEADER_EPOCH,
            _ => ErrorCode::UNKNOWN_LEADER_EPOCH,
        };
        Err(ApiError::new(code, format!("the leader epoch is {current}")))
    }

    /// The leader epoch in which `offset` was, or will be, written.
    pub fn epoch_at(&self, offset: Offset) -> i32 {
        let head = self.head.lock();
        let written = head.history.epoch_at(offset).filter(|_| offset < head.tail.end_offset());
        written.unwrap_or(self.leader_epoch())
    }

    /// The last epoch up to `epoch` that the log has, and the offset at which it ends (KIP-279).
    pub fn end_of_epoch(&self, epoch: i32) -> Option<(i32, Offset)> {
        let (end_offset, current) = (self.leader().log.written(), self.leader_epoch());
        if epoch == current {
            return Some((epoch, end_offset));
        }
        let (known, next_start) = self.head.lock().history.end_of_epoch(epoch);
        let is_past = (0..current).contains(&epoch);
        is_past.then(|| (known.unwrap_or(epoch), next_start.unwrap_or(end_offset)))
    }

    /// Queues the closing of the active segment, if it still starts at `base_offset`.
    pub fn roll(&self, base_offset: Offset) {
        let mut head = self.head.lock();
        if head.tail.base_offset() == base_offset {
            self.roll_head(&mut head);
        }
    }

    fn roll_head(&self, head: &mut Head) {
        if self.closed().is_none() {
            head.tail.roll();
            let at = head.tail.base_offset();
            self.crew().replicas.iter().for_each(|it| it.volume.roll(it.log.clone(), at));
        }
    }

    pub fn expire_producers(&self, silent_since: UnixMillis) {
        self.prune(|history| history.expire_producers(silent_since));
    }

    /// For a partition that has no aborted record below `offset`, on any replica or in the tier.
    pub fn forget_aborted(&self, offset: Offset) {
        self.prune(|history| history.transactions.forget_below(offset));
    }

    fn prune(&self, prune: impl Fn(&mut History)) {
        prune(&mut self.head.lock().history);
        self.crew().replicas.iter().for_each(|it| it.log.prune(&prune));
    }
}
