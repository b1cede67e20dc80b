//! Joins a volume's writer, syncer and checkpointer, each of which runs on a lane of its own.
//!
//! Waking a thread costs more than writing a small batch does. So small durable appends wake only
//! the syncer, which writes them itself before it syncs, and wake nobody while it is busy.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::checkpoint::{Capture, Checkpointer, Record};
use super::journal::Journal;
use super::room::Room;
use super::syncer::{self, Run};
use super::writer::{Append, Writer};
use super::{History, Log, Segment};
use crate::disk::{FileSystem, Fuse, Lane, Pace, Result};
use crate::metrics::Histogram;
use crate::record::Offset;

/// What the writer has in hand stays there if the disk hangs. The rest can be dropped.
const ROUND_BYTES: usize = 16 << 20;
/// From here on, writing while more arrives and while the syncer waits is worth a thread.
const WAKE_BYTES_MIN: usize = if cfg!(test) { 1 << 10 } else { 64 << 10 };

pub(super) struct Lanes {
    pub shared: Arc<Shared>,
    pub writer: Lane<Order>,
    syncer: Lane<()>,
}

pub(super) struct Shared {
    fuse: Arc<Fuse>,
    /// From the writer to the syncer.
    unsynced: Mutex<Vec<Run>>,
    pub room: Room,
    pub sync_time: Histogram,
    pub checkpoint_wanted: Notify,
    checkpoints_begun: AtomicU64,
    checkpoints_done: AtomicU64,
}

/// The writer's work. A log's appends keep their order, and nothing overtakes an append.
pub(super) enum Order {
    Append(Append),
    Roll { log: Arc<Log>, at: Offset },
    Adopt { log: Arc<Log>, history: Box<History> },
    Splice(Box<Splice>),
    Checkpoint(Request),
}

/// Puts a compacted segment in place of others, and answers with those.
pub(super) struct Splice {
    pub log: Arc<Log>,
    pub segment: Arc<Segment>,
    pub history: Option<History>,
    pub done: oneshot::Sender<Option<Vec<Arc<Segment>>>>,
}

pub(super) struct Request {
    /// Logs that take no more appends from this checkpoint on.
    pub deleted: Vec<Arc<Log>>,
    pub records: Vec<Record>,
    pub done: oneshot::Sender<Result<()>>,
}

impl Lanes {
    pub fn start(
        fuse: Arc<Fuse>,
        journal: Journal,
        file_system: Option<FileSystem>,
        checkpointer: Checkpointer,
    ) -> Arc<Self> {
        let (unsynced, room, sync_time, checkpoint_wanted, checkpoints_begun, checkpoints_done) =
            Default::default();
        let shared = Arc::new(Shared {
            fuse,
            unsynced,
            room,
            sync_time,
            checkpoint_wanted,
            checkpoints_begun,
            checkpoints_done,
        });
        Arc::new_cyclic(|lanes| {
            let syncer = sync_lane(shared.clone(), lanes.clone(), journal, file_system);
            let checkpointer = checkpoint_lane(shared.clone(), checkpointer);
            Self {
                writer: write_lane(shared.clone(), syncer.clone(), checkpointer),
                shared,
                syncer,
            }
        })
    }

    pub fn append(&self, append: Append) {
        let is_durable = append.durable;
        if self.writer.hold(Order::Append(append)) >= WAKE_BYTES_MIN {
            self.writer.start();
        } else if is_durable {
            self.syncer.hold(());
            self.syncer.start_soon();
        } else {
            self.writer.start_soon();
        }
    }

    pub fn clear(&self) {
        self.writer.clear();
        let _dropped = std::mem::take(&mut *self.shared.unsynced.lock());
    }
}

fn write_lane(shared: Arc<Shared>, syncer: Lane<()>, checkpointer: Lane<Job>) -> Lane<Order> {
    let mut writer = Writer::default();
    let bytes =
        |order: &Order| if let Order::Append(it) = order { it.batch.header.size } else { 0 };
    Lane::with_rounds_of(ROUND_BYTES, bytes, move |orders| {
        let (mut appends, mut rolls, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        for order in orders {
            match order {
                Order::Append(append) => appends.push(append),
                Order::Roll { log, at } => rolls.push((log, at)),
                Order::Adopt { log, history } => writer.adopt(&log, *history),
                Order::Splice(splice) => writer.splice(*splice),
                Order::Checkpoint(request) => requests.push(request),
            }
        }
        appends.sort_by_key(|append| append.log.id);
        for appends in appends.chunk_by(|a, b| a.log.id == b.log.id) {
            if shared.fuse.attempt(Pace::Prompt, || writer.append(appends)).is_err() {
                appends[0].log.progress.wake_all();
            }
        }
        let taken: u64 = appends.iter().map(|append| append.batch.header.size as u64).sum();
        shared.room.settle(taken.saturating_sub(syncer::bytes(&writer.unsynced)));
        if !writer.unsynced.is_empty() {
            shared.unsynced.lock().append(&mut writer.unsynced);
            syncer.push(());
        }
        if std::mem::take(&mut writer.rolled) {
            shared.checkpoint_wanted.notify_one();
        }
        rolls.into_iter().for_each(|(log, at)| writer.roll(&log, at));
        for request in requests {
            request.deleted.iter().for_each(|log| log.mark_deleted());
            shared.checkpoints_begun.fetch_add(1, SeqCst);
            checkpointer.push((writer.capture(), request));
        }
    })
}

fn sync_lane(
    shared: Arc<Shared>,
    lanes: Weak<Lanes>,
    mut journal: Journal,
    file_system: Option<FileSystem>,
) -> Lane<()> {
    // The journal's other file is free once this many checkpoints are done.
    let mut checkpoints_needed = 0;
    Lane::new(move |_| {
        lanes.upgrade().inspect(|lanes| lanes.writer.help());
        let mut runs = std::mem::take(&mut *shared.unsynced.lock());
        if runs.is_empty() {
            return;
        }
        let finish_lap = || {
            let is_free = shared.checkpoints_done.load(SeqCst) >= checkpoints_needed;
            if is_free {
                checkpoints_needed = shared.checkpoints_begun.load(SeqCst) + 1;
                shared.checkpoint_wanted.notify_one();
            }
            is_free
        };
        // An error from within has blown the fuse already, or only says that it was given up.
        let (fuse, room, time) = (&*shared.fuse, &shared.room, &shared.sync_time);
        let means = (&mut journal, file_system.as_ref());
        let sync = || Ok(syncer::sync((fuse, room, time), means, finish_lap, &mut runs));
        if !matches!(fuse.attempt(Pace::Open, sync), Ok(Ok(()))) {
            runs.iter().for_each(|run| run.log.progress.wake_all());
        }
    })
}

type Job = (Vec<Capture>, Request);

fn checkpoint_lane(shared: Arc<Shared>, mut checkpointer: Checkpointer) -> Lane<Job> {
    Lane::new(move |jobs: Vec<Job>| {
        let (mut captures, mut records, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for (captured, request) in jobs {
            captures.extend(captured);
            records.extend(request.records);
            waiting.push(request.done);
        }
        let outcome = shared.fuse.attempt(Pace::Open, || checkpointer.store(captures, records));
        for done in waiting {
            shared.checkpoints_done.fetch_add(outcome.is_ok().into(), SeqCst);
            _ = done.send(outcome.clone());
        }
    })
}
