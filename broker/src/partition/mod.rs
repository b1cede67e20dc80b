//! Partitions as clients see them: one sequence of offsets over replicas on volumes and a tier.

mod append;
mod producer_ids;
mod read;
mod reads;
mod registry;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;

pub(crate) use append::Acks;
pub(crate) use producer_ids::ProducerIds;
pub(crate) use read::{Read, ReadError, Source};
pub(crate) use reads::{Presence, Reads};
pub(crate) use registry::{Partitions, Topic};

use crate::catalog::Assignment;
use crate::clock::UnixMillis;
use crate::disk;
use crate::log::{History, Log, LogId, Meter, Progress, Volume};
use crate::record::Offset;
use crate::wire::{ApiError, ErrorCode};

pub(crate) struct Partition {
    pub id: LogId,
    pub leader_epoch: i32,
    /// The leader first. All are in sync.
    pub replicas: Vec<Replica>,
    pub progress: Arc<Progress>,
    pub reads: Reads,
    pub written: Meter,
    log_start: AtomicI64,
    head: Mutex<Head>,
}

pub(crate) struct Replica {
    pub volume: Arc<Volume>,
    pub log: Arc<Log>,
}

/// The log as it will be once the queued appends are written.
struct Head {
    end_offset: Offset,
    history: History,
}

impl Partition {
    /// There must be at least one replica, and their logs must share one [`Progress`].
    fn new(assignment: &Assignment, mut replicas: Vec<Replica>, log_start: Offset) -> Arc<Self> {
        replicas.sort_by_key(|replica| replica.volume.id != assignment.leader);
        let log = &replicas[0].log;
        Arc::new(Self {
            id: log.id,
            leader_epoch: assignment.leader_epoch,
            head: Mutex::new(Head { end_offset: log.written(), history: log.history() }),
            log_start: log_start.into(),
            progress: log.progress.clone(),
            reads: Reads::default(),
            written: Meter::default(),
            replicas,
        })
    }

    pub fn leader(&self) -> &Replica {
        &self.replicas[0]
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

    /// The end of what every replica has committed, and so of what consumers see.
    pub fn high_watermark(&self) -> Offset {
        self.replicas.iter().map(|replica| replica.log.committed()).min().unwrap_or(0)
    }

    /// Compares the leader epoch that a request carries with the real one.
    pub fn check_leader_epoch(&self, epoch: i32) -> Result<(), ApiError> {
        let code = match epoch {
            _ if epoch < 0 || epoch == self.leader_epoch => return Ok(()),
            _ if epoch < self.leader_epoch => ErrorCode::FENCED_LEADER_EPOCH,
            _ => ErrorCode::UNKNOWN_LEADER_EPOCH,
        };
        Err(ApiError::new(code, format!("the leader epoch is {}", self.leader_epoch)))
    }

    /// The leader epoch in which `offset` was, or will be, written.
    pub fn epoch_at(&self, offset: Offset) -> i32 {
        let head = self.head.lock();
        let written = head.history.epoch_at(offset).filter(|_| offset < head.end_offset);
        written.unwrap_or(self.leader_epoch)
    }

    /// The last epoch up to `epoch` that the log has, and the offset at which it ends (KIP-279).
    pub fn end_of_epoch(&self, epoch: i32) -> Option<(i32, Offset)> {
        let end_offset = self.leader().log.written();
        if epoch == self.leader_epoch {
            return Some((epoch, end_offset));
        }
        let (known, next_start) = self.head.lock().history.end_of_epoch(epoch);
        let is_past = (0..self.leader_epoch).contains(&epoch);
        is_past.then(|| (known.unwrap_or(epoch), next_start.unwrap_or(end_offset)))
    }

    /// Queues the closing of the active segment, if it still starts at `base_offset` by then.
    pub fn roll(&self, base_offset: Offset) {
        self.replicas.iter().for_each(|it| it.volume.roll(it.log.clone(), base_offset));
    }

    /// Removes the segments that end by `offset` from every disk, and says if there were any. Blocks.
    pub fn remove_local(&self, offset: Offset) -> disk::Result<bool> {
        self.replicas.iter().try_fold(false, |any, it| Ok(it.log.remove_below(offset)? > 0 || any))
    }

    pub fn expire_producers(&self, silent_since: UnixMillis) {
        self.head.lock().history.producers.expire(silent_since);
        self.replicas.iter().for_each(|replica| replica.log.expire_producers(silent_since));
    }
}
