//! A volume while it is in use: the logs in one directory, and what can be asked of them.
//!
//! The first failed write or sync blows its fuse for good. What it had committed can still be
//! read. To be written to again it must be opened, and so recovered, anew.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{RwLock, oneshot};

use super::checkpoint::{Checkpointer, Checkpoints, Record, SEGMENTS_AT_ONCE_MIN};
use super::files::Files;
use super::journal::{self, Journal};
use super::lanes::{Lanes, Order, Request};
use super::meter::Meter;
use super::recovery::{self, Expected};
use super::room::Room;
use super::writer::Append;
use super::{History, Log, LogId, Progress};
use crate::clock::{Random, UnixMillis};
use crate::disk::{
    Disk, FileSystem, Fuse, Home, Pace, Result, Space, StateFile, StorageError, if_present,
};
use crate::metrics::Histogram;
use crate::record::Offset;

pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";
/// Each takes a blocking thread, which the lanes of every volume need too.
const SURGERIES_MAX: u32 = 16;
pub(super) const LOGS_DIR: &str = "logs";
/// What a volume's directory has for its logs, besides the checkpoint.
pub(crate) const DATA_FILES: [&str; 3] = [LOGS_DIR, journal::FILE_NAMES[0], journal::FILE_NAMES[1]];

/// Blocks.
pub(crate) fn has_logs(disk: &dyn Disk, volume_dir: &Path) -> Result<bool> {
    Ok(if_present(disk.list(&volume_dir.join(LOGS_DIR)))?.is_some_and(|names| !names.is_empty()))
}

pub(crate) struct Volume {
    pub id: i32,
    pub fuse: Arc<Fuse>,
    /// Whether its logs were found just as their last writer left them.
    pub stopped_cleanly: bool,
    /// The batches that producers append, and those that consumers are given.
    pub written: Meter,
    pub read: Meter,
    pub(super) logs_dir: PathBuf,
    pub(super) files: Arc<Files>,
    pub(super) random: Random,
    /// A damaged log takes no other with it.
    pub(super) logs: Mutex<BTreeMap<LogId, Result<Arc<Log>>>>,
    /// Shared while one log is worked on, and taken whole to remove a topic.
    pub(super) surgery: RwLock<()>,
    last_space: Mutex<Option<Space>>,
    lanes: Arc<Lanes>,
}

impl Volume {
    /// Recovers the `expected` logs, and also returns those others that it has data of. Blocks.
    pub fn open(
        home: &Home,
        files: &Arc<Files>,
        random: Random,
        expected: &[Expected],
        now: UnixMillis,
    ) -> Result<(Arc<Self>, BTreeSet<LogId>)> {
        let logs_dir = home.dir.join(LOGS_DIR);
        files.disk.create_dir_all(&logs_dir)?;
        let mut checkpointer = Checkpointer::open(&files.disk, &home.dir.join(CHECKPOINT_FILE))?;
        let journal = Journal::open(&*files.disk, &home.dir, random.clone())?;
        let stopped_cleanly = checkpointer.state.stopped_cleanly;
        checkpointer.file_system = files.disk.file_system(&logs_dir)?;
        if !stopped_cleanly && expected.len() >= SEGMENTS_AT_ONCE_MIN {
            // It would report an earlier run's failure once more, and recovery sees to that by
            // reading from the disk.
            _ = checkpointer.file_system.as_ref().map(FileSystem::sync);
        }
        if !stopped_cleanly && !expected.is_empty() {
            let (volume, logs) = (home.id, expected.len());
            tracing::info!(volume, logs, "recovering, since the volume was not closed cleanly");
        }
        let logs = recovery::recover(files, &logs_dir, &mut checkpointer, &journal, expected, now)?;

        let mut others = recovery::logs_in(&*files.disk, &logs_dir)?;
        others.extend(checkpointer.state.logs.keys());
        expected.iter().for_each(|it| _ = others.remove(&it.id));
        // The syncer's own, since each is told of a failure only once.
        let file_system = files.disk.file_system(&logs_dir)?;
        let volume = Self {
            id: home.id,
            fuse: home.fuse.clone(),
            stopped_cleanly,
            written: Meter::default(),
            read: Meter::default(),
            last_space: files.disk.space(&logs_dir).ok().into(),
            logs_dir,
            files: files.clone(),
            random,
            logs: logs.into(),
            surgery: RwLock::with_max_readers((), SURGERIES_MAX),
            lanes: Lanes::start(home.fuse.clone(), journal, file_system, checkpointer),
        };
        Ok((volume.into(), others))
    }

    /// Gives a new volume the files that every later opening insists on. Blocks.
    pub fn prepare(files: &Files, home: &Home) -> Result<()> {
        Checkpointer::open(&files.disk, &home.dir.join(CHECKPOINT_FILE)).map(drop)
    }

    /// Of the checkpoint and the journal in a volume's directory. Blocks.
    pub fn check_format(disk: &dyn Disk, dir: &Path) -> Result<()> {
        StateFile::<Checkpoints>::check_format(disk, &dir.join(CHECKPOINT_FILE))?;
        journal::check_format(disk, dir)
    }

    pub fn log(&self, id: LogId) -> Option<Result<Arc<Log>>> {
        let log = self.logs.lock().get(&id).cloned()?;
        Some(log.and_then(|log| log.damage.get().cloned().map_or(Ok(log), Err)))
    }

    /// From now on the log, if it has one, counts as damaged. What is queued for it is still written.
    pub fn condemn(&self, id: LogId, damage: &StorageError) {
        match self.logs.lock().get_mut(&id) {
            Some(Ok(log)) => _ = log.damage.set(damage.clone()),
            Some(Err(earlier)) => *earlier = damage.clone(),
            None => {}
        }
    }

    pub fn log_ids(&self) -> Vec<LogId> {
        self.logs.lock().keys().copied().collect()
    }

    /// Of all its segments, those of replicas that are behind included.
    pub fn log_bytes(&self) -> u64 {
        let logs = Vec::from_iter(self.logs.lock().values().flatten().cloned());
        logs.iter().map(|log| log.bytes()).sum()
    }

    /// The log of a new partition. It touches the disk only when it is first written to.
    pub fn create_log(&self, id: LogId, topic_name: &str, progress: Arc<Progress>) -> Arc<Log> {
        self.empty_log((id, topic_name), progress, 0, History::default())
    }

    /// A log that has no records here below `end_offset`. The disk is not told of it.
    pub fn empty_log(
        &self,
        (id, topic_name): (LogId, &str),
        progress: Arc<Progress>,
        end_offset: Offset,
        history: History,
    ) -> Arc<Log> {
        let dir = recovery::log_dir(&self.logs_dir, id, topic_name);
        self.keep(Log::new((id, 0), dir, &self.files, progress, (&[], end_offset), history))
    }

    /// For a log that has never been written to.
    pub fn forget_log(&self, id: LogId) {
        self.logs.lock().remove(&id);
    }

    pub(super) fn keep(&self, log: Arc<Log>) -> Arc<Log> {
        self.logs.lock().insert(log.id, Ok(log.clone()));
        log
    }

    pub fn failure(&self) -> Option<&StorageError> {
        self.fuse.failure()
    }

    /// Blocks.
    pub fn space(&self) -> Result<Space> {
        let space = self.files.disk.space(&self.logs_dir);
        *self.last_space.lock() = space.clone().ok();
        space
    }

    /// What [`Self::space`] last found, for those who must not wait for a disk that may hang.
    pub fn last_space(&self) -> Option<Space> {
        *self.last_space.lock()
    }

    pub fn room(&self) -> &Room {
        &self.lanes.shared.room
    }

    pub fn sync_time(&self) -> &Histogram {
        &self.lanes.shared.sync_time
    }

    /// Queues an append. The log's progress tells when it is written and when committed.
    pub fn append(&self, append: Append, now: UnixMillis) {
        if self.fuse.is_intact() {
            append.log.queued.store(append.batch.header.end_offset(), Release);
            self.written.add(append.batch.header.size, now);
            self.room().queue(append.batch.header.size);
            self.lanes.append(append);
        }
    }

    /// For whoever waits for an append to be written, which may else wait for a sync under way.
    pub fn hurry(&self) {
        self.lanes.writer.start_soon();
    }

    /// Queues the closing of `log`'s active segment, if that ends `at` this offset by then.
    pub fn roll(&self, log: Arc<Log>, at: Offset) {
        self.push(Order::Roll { log, at });
    }

    /// Gives a log that has been copied the memory of its original. No append may be queued.
    pub fn adopt(&self, log: Arc<Log>, history: History) {
        self.push(Order::Adopt { log, history: history.into() });
    }

    /// Syncs and records everything queued so far.
    pub async fn checkpoint(&self) -> Result<()> {
        self.checkpoint_with(Vec::new(), Vec::new()).await
    }

    /// Checkpoints at every `interval`, and sooner when a segment or the journal is full. Ends
    /// once the fuse has blown.
    pub async fn keep_checkpointing(&self, interval: Duration) {
        let checkpoints = async {
            while self.fuse.is_intact() {
                let wanted = self.lanes.shared.checkpoint_wanted.notified();
                _ = tokio::time::timeout(interval, wanted).await;
                _ = self.checkpoint().await;
            }
        };
        _ = self.fuse.unless_blown(checkpoints).await;
        // What waits behind a write that hangs holds memory that other volumes need.
        self.lanes.clear();
        self.logs.lock().values().flatten().for_each(|log| log.progress.wake_all());
    }

    /// The last checkpoint, after which nothing may be appended.
    pub async fn stop(&self) -> Result<()> {
        self.checkpoint().await?;
        let mut open = Vec::from_iter(self.logs.lock().values().flatten().map(|it| it.active()));
        open.retain(|segment| segment.summary().size > 0);
        let flush = move || open.iter().try_for_each(|it| if_present(it.flush_indexes()).map(drop));
        self.fuse.write(Pace::Open, flush).await?;
        self.checkpoint_with(Vec::new(), vec![Record::Stopped]).await
    }

    pub(super) async fn checkpoint_with(
        &self,
        deleted: Vec<Arc<Log>>,
        records: Vec<Record>,
    ) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        self.push(Order::Checkpoint(Request { deleted, records, done }));
        self.fuse.unless_blown(outcome).await?.unwrap_or_else(|_| {
            let cut_short = std::io::ErrorKind::Interrupted;
            let cut_short = StorageError::io("checkpoint", &self.logs_dir, cut_short);
            Err(self.failure().cloned().unwrap_or(cut_short))
        })
    }

    pub(super) fn push(&self, order: Order) {
        if self.fuse.is_intact() {
            self.lanes.writer.push(order);
        }
    }
}
