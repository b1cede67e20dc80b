//! One partition's log on one volume: its segments, and how far writing and syncing have come.
//!
//! Only the volume's writer appends. The locks that other threads take are never held across I/O.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::files::Files;
use super::{History, LogId, Segment, Summary, Tail};
use crate::disk::{Result, StorageError, parent};
use crate::record::{Aborted, Offset};

/// Wakes those who wait for a partition. All of its replicas share one.
#[derive(Default)]
pub(crate) struct Progress {
    pub written: Notify,
    pub committed: Notify,
    /// Where the partition ended when it last went offline, if it has since the start.
    pub closed_at: Mutex<Option<Offset>>,
}

impl Progress {
    pub fn wake_all(&self) {
        self.written.notify_waiters();
        self.committed.notify_waiters();
    }
}

pub(crate) struct Log {
    pub id: LogId,
    /// Changes whenever the log is cut back, and is 0 until then.
    pub(super) life: u32,
    pub(super) dir: PathBuf,
    pub(super) files: Arc<Files>,
    pub progress: Arc<Progress>,
    /// Never empty: the last one is active.
    segments: Mutex<VecDeque<Arc<Segment>>>,
    pub(super) history: Mutex<History>,
    pub(super) queued: AtomicI64,
    written: AtomicI64,
    committed: AtomicI64,
    committed_bytes: AtomicU64,
    /// Up to here a power cut loses nothing: the batches are synced in place or in the journal.
    pub(super) protected: AtomicI64,
    pub(super) checkpointed: AtomicI64,
    deleted: AtomicBool,
    /// What no copy could mend.
    pub(super) damage: OnceLock<StorageError>,
    /// Held during a sync, since of two at once only one would learn of a write error.
    synced: Mutex<Result<Synced>>,
    /// Held while a draft changes files.
    drafting: Mutex<()>,
}

struct Synced {
    end_offset: Offset,
    parents: bool,
}

impl Log {
    /// A log whose `summaries` are synced, as a checkpoint's are. It continues at `end_offset`.
    pub(super) fn new(
        (id, life): (LogId, u32),
        dir: PathBuf,
        files: &Arc<Files>,
        progress: Arc<Progress>,
        (summaries, end_offset): (&[Summary], Offset),
        history: History,
    ) -> Arc<Self> {
        let fresh =
            summaries.last().is_none_or(|last| last.closed).then(|| Summary::empty(end_offset));
        let segments = summaries.iter().copied().chain(fresh);
        let parents = summaries.iter().any(|summary| summary.size > 0);
        Arc::new(Self {
            id,
            life,
            segments: Mutex::new(segments.map(|it| Segment::new(files, &dir, it)).collect()),
            dir,
            files: files.clone(),
            progress,
            history: Mutex::new(history),
            queued: end_offset.into(),
            written: end_offset.into(),
            committed: end_offset.into(),
            committed_bytes: 0.into(),
            protected: end_offset.into(),
            checkpointed: end_offset.into(),
            deleted: false.into(),
            damage: OnceLock::new(),
            synced: Mutex::new(Ok(Synced { end_offset, parents })),
            drafting: Mutex::default(),
        })
    }

    /// The first offset on this disk.
    pub fn start_offset(&self) -> Offset {
        self.segments.lock()[0].base_offset
    }

    /// The end of what is in the page cache.
    pub fn written(&self) -> Offset {
        self.written.load(Acquire)
    }

    /// The end of what is as safe as its topic asks: synced if durable, else written.
    pub fn committed(&self) -> Offset {
        self.committed.load(Acquire)
    }

    /// Whether no append is on its way.
    pub fn is_at_rest(&self) -> bool {
        self.committed() >= self.queued.load(Acquire)
    }

    /// Grows with `committed`, from an arbitrary start.
    pub fn committed_bytes(&self) -> u64 {
        self.committed_bytes.load(Acquire)
    }

    /// The end of what a power cut cannot take.
    pub fn protected(&self) -> Offset {
        self.protected.load(Acquire)
    }

    /// The end of what recovery will not need to read. Only such data may leave the disk.
    pub fn checkpointed(&self) -> Offset {
        self.checkpointed.load(Acquire)
    }

    pub fn is_deleted(&self) -> bool {
        self.deleted.load(Acquire)
    }

    pub fn is_condemned(&self) -> bool {
        self.damage.get().is_some()
    }

    pub fn history(&self) -> History {
        self.history.lock().clone()
    }

    /// The leader epoch in which `offset` was written, or else the last one.
    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.history.lock().epoch_at(offset)
    }

    /// Its history without the producers.
    pub(super) fn epochs(&self) -> History {
        self.history.lock().epochs_only()
    }

    /// Where appends go on from what is written.
    pub fn tail(&self) -> Tail {
        Tail(self.active().summary())
    }

    /// Has its history forget what is of no more use.
    pub fn prune(&self, prune: impl FnOnce(&mut History)) {
        prune(&mut self.history.lock());
    }

    /// The aborted transactions that overlap some stable `offsets` of one of its segments. Blocks.
    pub fn aborted(&self, segment: &Segment, offsets: Range<Offset>) -> Result<Vec<Aborted>> {
        if segment.summary().rewrite.is_some() {
            return Ok(Vec::new());
        }
        let spanning = self.history.lock().transactions.spanning(&offsets);
        Ok(Aborted::within(&offsets, segment.aborted(&offsets)?.into_iter().chain(spanning)))
    }

    /// The segment that holds `offset`, or would, and all later ones.
    pub fn segments_from(&self, offset: Offset) -> Vec<Arc<Segment>> {
        let segments = self.segments.lock();
        let first = segments.partition_point(|it| it.base_offset <= offset).saturating_sub(1);
        segments.range(first..).cloned().collect()
    }

    /// Of all its segments on this disk.
    pub fn bytes(&self) -> u64 {
        self.segments_from(0).iter().map(|segment| segment.summary().size).sum()
    }

    /// `None` if `offset` has left this disk.
    pub fn segment_at(&self, offset: Offset) -> Option<Arc<Segment>> {
        let segments = self.segments.lock();
        let index = segments.partition_point(|it| it.base_offset <= offset).checked_sub(1)?;
        Some(segments[index].clone())
    }

    /// Not so once the segment has been removed or replaced.
    pub fn holds(&self, segment: &Arc<Segment>) -> bool {
        self.segment_at(segment.base_offset).is_some_and(|it| Arc::ptr_eq(&it, segment))
    }

    pub(super) fn compacted(&self) -> Vec<Summary> {
        let segments = self.segments.lock();
        segments.iter().map(|it| it.summary()).filter(|it| it.rewrite.is_some()).collect()
    }

    /// 0 if no segment is compacted.
    pub fn compacted_end(&self) -> Offset {
        self.compacted().last().map_or(0, |last| last.end_offset)
    }

    /// Of two replicas, the one that was compacted last has the higher.
    pub fn last_rewrite_id(&self) -> u64 {
        self.compacted().iter().filter_map(|it| Some(it.rewrite?.id)).max().unwrap_or(0)
    }

    pub fn active(&self) -> Arc<Segment> {
        let segments = self.segments.lock();
        segments[segments.len() - 1].clone()
    }

    /// Removes the closed, checkpointed segments that end by `offset`, and counts them. Blocks.
    pub fn remove_below(&self, offset: Offset) -> Result<usize> {
        let offset = offset.min(self.checkpointed());
        let mut segments = self.segments.lock();
        let count = segments.partition_point(|it| it.base_offset <= offset).saturating_sub(1);
        // Readers stop finding the segments before their files go.
        let removed: Vec<_> = segments.drain(..count).collect();
        drop(segments);
        removed.iter().try_for_each(|it| it.remove_unless_disowned()).map(|()| count)
    }

    /// Closes the active segment, which must not be empty, and returns the next.
    pub(super) fn roll(&self) -> Arc<Segment> {
        let closed = self.active();
        closed.close();
        let next =
            Segment::new(&self.files, &self.dir, Summary::empty(closed.summary().end_offset));
        self.segments.lock().push_back(next.clone());
        next
    }

    /// Puts a closed segment in place of those with its offsets and returns them, unless it would
    /// cut one in two or leave a hole. Past the log's end, no append may be on its way.
    pub(super) fn splice(&self, new: Arc<Segment>) -> Option<Vec<Arc<Segment>>> {
        let Summary { base_offset, end_offset, .. } = new.summary();
        let written = self.written();
        if written == base_offset && self.active().base_offset < written {
            self.roll();
        }
        let mut segments = self.segments.lock();
        let [first, after] =
            [base_offset, end_offset].map(|at| segments.partition_point(|it| it.base_offset < at));
        let starts_at =
            |index: usize, at| segments.get(index).is_some_and(|it| it.base_offset == at);
        let takes_the_end = after == segments.len() && end_offset >= written;
        let fits = (first == 0 || starts_at(first, base_offset))
            && (takes_the_end || starts_at(after, end_offset));
        let is_there = |it: &Arc<Segment>| it.file.path() == new.file.path();
        if !fits || first == after || segments.iter().any(is_there) {
            return None;
        }
        if takes_the_end {
            segments.push_back(Segment::new(&self.files, &self.dir, Summary::empty(end_offset)));
            self.queued.fetch_max(end_offset, Release);
            self.mark_written(end_offset);
            self.mark_committed(end_offset, 0);
        }
        let replaced = segments.drain(first..after).collect();
        segments.insert(first, new);
        Some(replaced)
    }

    /// For work on files that are none of its segments'.
    pub(super) fn unless_deleted(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _drafting = self.drafting.lock();
        if self.is_deleted() { Ok(()) } else { work() }
    }

    pub(super) fn mark_written(&self, end_offset: Offset) {
        self.written.store(end_offset, Release);
        self.progress.written.notify_waiters();
    }

    pub(super) fn mark_committed(&self, end_offset: Offset, added_bytes: u64) {
        self.committed.store(end_offset, Release);
        self.committed_bytes.fetch_add(added_bytes, Release);
        self.progress.committed.notify_waiters();
    }

    pub(super) fn mark_deleted(&self) {
        self.deleted.store(true, Release);
        self.progress.wake_all();
    }

    /// For a deleted log: once this returns, it never touches its files again.
    pub(super) fn await_last_write(&self) {
        drop(self.synced.lock());
        drop(self.drafting.lock());
        self.segments_from(0).iter().for_each(|segment| _ = segment.disown_files());
    }

    /// Syncs, in place, all that is written, and the names that lead to it.
    pub(super) fn sync(&self) -> Result<()> {
        let mut state = self.synced.lock();
        let synced = state.as_mut().map_err(|failure| failure.clone())?;
        let outcome = if self.is_deleted() { Ok(()) } else { self.sync_from(synced) };
        outcome.inspect_err(|failure| *state = Err(failure.clone()))
    }

    /// Notes that a sync of the whole file system, begun when it ended at `end_offset`, is done.
    pub(super) fn mark_synced(&self, end_offset: Offset) -> Result<()> {
        let mut state = self.synced.lock();
        let synced = state.as_mut().map_err(|failure| failure.clone())?;
        synced.end_offset = synced.end_offset.max(end_offset);
        self.protected.fetch_max(end_offset, Release);
        Ok(())
    }

    fn sync_from(&self, synced: &mut Synced) -> Result<()> {
        let end_offset = self.written();
        let mut has_new_file = false;
        for segment in self.segments_from(synced.end_offset) {
            if segment.base_offset.max(synced.end_offset) < end_offset {
                segment.file.open()?.sync()?;
                has_new_file |= segment.base_offset >= synced.end_offset;
            }
        }
        if has_new_file {
            let disk = &self.files.disk;
            disk.sync_dir(&self.dir)?;
            if !std::mem::replace(&mut synced.parents, true) {
                disk.sync_dir(parent(&self.dir))?;
                disk.sync_dir(parent(parent(&self.dir)))?;
            }
        }
        synced.end_offset = end_offset;
        self.protected.fetch_max(end_offset, Release);
        Ok(())
    }
}
