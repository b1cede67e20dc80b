//! A volume: the logs in one directory, and the three lanes that write, sync and checkpoint them.
//!
//! The first failed write or sync takes the volume offline for the rest of the run. What it had
//! committed can still be read.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use uuid::Uuid;

use super::checkpoint::{Capture, Checkpointer, Record};
use super::files::Files;
use super::journal::Journal;
use super::meter::Meter;
use super::recovery::{self, Expected};
use super::room::Room;
use super::syncer::{self, Run};
use super::writer::{Append, Writer};
use super::{History, Log, LogId, Progress};
use crate::clock::{Random, UnixMillis};
use crate::disk::{self, Fuse, Lane, Result, Space, StorageError, if_present};
use crate::record::Offset;

pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";
const LOGS_DIR: &str = "logs";

pub(crate) struct Volume {
    pub id: i32,
    /// The batches that producers append, and those that consumers are given.
    pub written: Meter,
    pub read: Meter,
    files: Arc<Files>,
    shared: Arc<Shared>,
    writer: Lane<Order>,
}

/// A volume after recovery.
pub(crate) struct Opened {
    pub volume: Arc<Volume>,
    pub stopped_cleanly: bool,
    /// The logs that the volume has data of, whether or not they were asked for.
    pub known: Vec<LogId>,
    /// In the order asked for. A damaged log takes no other with it.
    pub logs: Vec<Result<Arc<Log>>>,
}

struct Shared {
    path: PathBuf,
    fuse: Fuse,
    room: Room,
    checkpoint_wanted: Notify,
    checkpoints_begun: AtomicU64,
    checkpoints_done: AtomicU64,
}

/// The writer's work. A log's appends keep their order, and nothing overtakes an append.
enum Order {
    Append(Append),
    Roll { log: Arc<Log>, base_offset: Offset },
    Checkpoint(Request),
}

struct Request {
    /// Logs that take no more appends from this checkpoint on.
    deleted: Vec<Arc<Log>>,
    records: Vec<Record>,
    done: oneshot::Sender<Result<()>>,
}

impl Volume {
    /// Recovers the `expected` logs. Blocks.
    pub fn open(
        id: i32,
        path: &Path,
        files: &Arc<Files>,
        random: Random,
        expected: &[Expected],
        now: UnixMillis,
    ) -> Result<Opened> {
        let logs_dir = path.join(LOGS_DIR);
        files.disk.create_dir_all(&logs_dir)?;
        let mut checkpointer = Checkpointer::open(&files.disk, &path.join(CHECKPOINT_FILE))?;
        let journal = Journal::open(&*files.disk, path, random)?;
        let stopped_cleanly = checkpointer.state.stopped_cleanly;
        let known = checkpointer.state.logs.keys().copied().collect();
        let logs = recovery::recover(files, &logs_dir, &mut checkpointer, &journal, expected, now)?;

        let shared = Arc::new(Shared {
            path: path.to_owned(),
            fuse: Fuse::new(path),
            room: Room::default(),
            checkpoint_wanted: Notify::new(),
            checkpoints_begun: 0.into(),
            checkpoints_done: 0.into(),
        });
        let syncer = sync_lane(shared.clone(), journal);
        let checkpointer = checkpoint_lane(shared.clone(), checkpointer);
        let writer = write_lane(shared.clone(), syncer, checkpointer);
        let (written, read) = Default::default();
        let volume = Arc::new(Self { id, written, read, files: files.clone(), shared, writer });
        Ok(Opened { volume, stopped_cleanly, known, logs })
    }

    /// An empty log. It touches the disk only when it is first written to.
    pub fn create_log(&self, id: LogId, topic_name: &str, progress: Arc<Progress>) -> Arc<Log> {
        let dir = recovery::log_dir(&self.shared.path.join(LOGS_DIR), id, topic_name);
        Log::new(id, dir, &self.files, progress, (&[], 0), History::default())
    }

    pub fn failure(&self) -> Option<&StorageError> {
        self.shared.fuse.failure()
    }

    /// Blocks.
    pub fn space(&self) -> Result<Space> {
        self.files.disk.space(&self.shared.path)
    }

    pub fn room(&self) -> &Room {
        &self.shared.room
    }

    /// Queues an append. The log's progress tells when it is written and when committed.
    pub fn append(&self, append: Append) {
        self.written.add(append.batch.header.size, append.now);
        self.room().queue(append.batch.header.size);
        self.writer.push(Order::Append(append));
    }

    /// Queues the closing of `log`'s active segment, if it still starts at `base_offset` by then.
    pub fn roll(&self, log: Arc<Log>, base_offset: Offset) {
        self.writer.push(Order::Roll { log, base_offset });
    }

    /// Syncs and records everything queued so far.
    pub async fn checkpoint(&self) -> Result<()> {
        self.checkpoint_with(Vec::new(), Vec::new()).await
    }

    /// Checkpoints at every `interval`, and sooner when a segment or the journal is full.
    pub async fn keep_checkpointing(&self, interval: Duration) {
        while self.failure().is_none() {
            _ = tokio::time::timeout(interval, self.shared.checkpoint_wanted.notified()).await;
            _ = self.checkpoint().await;
        }
    }

    /// Removes all that the volume holds of a topic, of which `logs` are open.
    pub async fn remove_topic(&self, topic: Uuid, logs: Vec<Arc<Log>>) -> Result<()> {
        self.checkpoint_with(logs.clone(), vec![Record::TopicRemoved { topic }]).await?;
        let (disk, logs_dir) = (self.files.disk.clone(), self.shared.path.join(LOGS_DIR));
        disk::run(move || {
            logs.iter().for_each(|log| log.await_last_sync());
            if_present(disk.remove_dir_all(&logs_dir.join(topic.to_string())))?;
            disk.sync_dir(&logs_dir)
        })
        .await
    }

    /// The last checkpoint, after which nothing may be appended.
    pub async fn stop(&self) -> Result<()> {
        self.checkpoint_with(Vec::new(), vec![Record::Stopped]).await
    }

    async fn checkpoint_with(&self, deleted: Vec<Arc<Log>>, records: Vec<Record>) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        self.writer.push(Order::Checkpoint(Request { deleted, records, done }));
        let interrupted = std::io::ErrorKind::Interrupted;
        outcome.await.map_err(|_| StorageError::io("checkpoint", &self.shared.path, interrupted))?
    }
}

fn write_lane(shared: Arc<Shared>, syncer: Lane<Run>, checkpointer: Lane<Job>) -> Lane<Order> {
    let mut writer = Writer::default();
    Lane::new(move |orders| {
        let (mut appends, mut rolls, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        for order in orders {
            match order {
                Order::Append(append) => appends.push(append),
                Order::Roll { log, base_offset } => rolls.push((log, base_offset)),
                Order::Checkpoint(request) => requests.push(request),
            }
        }
        appends.sort_by_key(|append| append.log.id);
        for appends in appends.chunk_by(|a, b| a.log.id == b.log.id) {
            if shared.fuse.attempt(|| writer.append(appends)).is_err() {
                appends[0].log.progress.wake_all();
            }
        }
        let taken: u64 = appends.iter().map(|append| append.batch.header.size as u64).sum();
        shared.room.settle(taken.saturating_sub(syncer::bytes(&writer.unsynced)));
        syncer.extend(writer.unsynced.drain(..));
        if std::mem::take(&mut writer.rolled) {
            shared.checkpoint_wanted.notify_one();
        }
        rolls.into_iter().for_each(|(log, base_offset)| writer.roll(&log, base_offset));
        for request in requests {
            request.deleted.iter().for_each(|log| log.mark_deleted());
            shared.checkpoints_begun.fetch_add(1, SeqCst);
            checkpointer.push((writer.capture(), request));
        }
    })
}

fn sync_lane(shared: Arc<Shared>, mut journal: Journal) -> Lane<Run> {
    // The journal's other file is free once this many checkpoints are done.
    let mut checkpoints_needed = 0;
    Lane::new(move |mut runs: Vec<Run>| {
        let finish_lap = || {
            let is_free = shared.checkpoints_done.load(SeqCst) >= checkpoints_needed;
            if is_free {
                checkpoints_needed = shared.checkpoints_begun.load(SeqCst) + 1;
                shared.checkpoint_wanted.notify_one();
            }
            is_free
        };
        if shared.fuse.attempt(|| syncer::sync(&mut journal, finish_lap, &mut runs)).is_err() {
            runs.iter().for_each(|run| run.log.progress.wake_all());
        }
        shared.room.settle(syncer::bytes(&runs));
    })
}

type Job = (Vec<Capture>, Request);

fn checkpoint_lane(shared: Arc<Shared>, mut checkpointer: Checkpointer) -> Lane<Job> {
    Lane::new(move |jobs: Vec<Job>| {
        for (captures, Request { records, done, .. }) in jobs {
            let outcome = shared.fuse.attempt(|| checkpointer.store(captures, records));
            shared.checkpoints_done.fetch_add(outcome.is_ok().into(), SeqCst);
            _ = done.send(outcome);
        }
    })
}
