//! The syncer: group commit for every log on a volume.
//!
//! A round takes all that was written while the last one waited for the disk. Logs with little
//! to sync share one write and one sync of the journal. A log with much is synced in place,
//! which spares the disk from writing it twice. Hundreds of those share one sync of the file system.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use super::checkpoint::SEGMENTS_AT_ONCE_MIN;
use super::journal::{Entry, Journal};
use super::room::Room;
use super::{Log, Segment};
use crate::disk::{FileSystem, Fuse, Pace, Result, if_present};
use crate::metrics::Histogram;
use crate::record::{Batch, Offset};

/// From about here, writing the bytes again costs more than one more sync does.
const IN_PLACE_BYTES_MIN: u64 = if cfg!(test) { 512 } else { 128 << 10 };
/// A copy or a draft is synced this often, so that no one sync holds up producers for long.
pub(crate) const BULK_SYNC_BYTES: u64 = 16 << 20;

/// Consecutive batches that are written to a segment and not yet synced.
pub(super) struct Run {
    pub log: Arc<Log>,
    /// If not, it only waits for the runs before it.
    pub is_durable: bool,
    pub segment: Arc<Segment>,
    pub positions: Range<u64>,
    pub offsets: Range<Offset>,
    pub batches: Vec<Batch>,
}

impl Run {
    fn entry(&self) -> Entry {
        Entry {
            log: self.log.id,
            life: self.log.life,
            end_offset: self.offsets.end,
            segment: self.segment.base_offset,
            position: self.positions.start,
        }
    }
}

pub(super) fn bytes(runs: &[Run]) -> u64 {
    runs.iter().map(|run| run.positions.end - run.positions.start).sum()
}

/// Makes `runs` durable and lets their producers and consumers know. When the journal's lap is
/// full, `finish_lap` says whether the next may begin.
///
/// Each sync is an attempt of its own, so that a long round is not taken for a hang.
pub(super) fn sync(
    (fuse, room, time): (&Fuse, &Room, &Histogram),
    (journal, file_system): (&mut Journal, Option<&FileSystem>),
    finish_lap: impl FnOnce() -> bool,
    runs: &mut [Run],
) -> Result<()> {
    runs.sort_by_key(|run| (run.log.id, run.log.life));
    let count = runs.len();
    let logs = runs.chunk_by_mut(|a, b| Arc::ptr_eq(&a.log, &b.log));
    let (durable, relaxed): (Vec<_>, Vec<_>) =
        logs.partition(|runs| runs.iter().any(|run| run.is_durable));
    // Were these synced too, more would queue behind them meanwhile, and so on for ever.
    relaxed.into_iter().for_each(|runs| commit(runs, room));
    let (mut journaled, mut in_place): (Vec<_>, Vec<_>) = durable.into_iter().partition(|runs| {
        // After relaxed appends there is an unsynced stretch that the journal never saw.
        let follows_on = runs[0].offsets.start <= runs[0].log.protected();
        follows_on && bytes(runs) < IN_PLACE_BYTES_MIN
    });

    let journaled_bytes = journaled.iter().map(|runs| bytes(runs)).sum();
    if !journal.has_room(count, journaled_bytes) && finish_lap() {
        journal.start_next_lap();
    }
    let has_room = journal.has_room(count, journaled_bytes);
    if !has_room {
        in_place.append(&mut journaled);
    }
    // A sync that hangs must not sit on the memory that other volumes' producers need.
    for run in journaled.iter_mut().flat_map(|runs| runs.iter_mut()) {
        journal.add(run.entry(), &std::mem::take(&mut run.batches));
    }
    in_place.iter_mut().flat_map(|runs| runs.iter_mut()).for_each(|run| run.batches.clear());

    let at_once = file_system.filter(|_| in_place.len() >= SEGMENTS_AT_ONCE_MIN);
    if at_once.is_none() && in_place.len() + journaled.len() > 1 {
        // The disk works on all of these at once while the syncs below wait for them in turn.
        for run in in_place.iter().flat_map(|runs| runs.iter()) {
            let start = || {
                let file = if_present(run.segment.file.open())?;
                Ok(file.map(|file| file.start_writeback(run.positions.clone())))
            };
            fuse.attempt(Pace::Prompt, start)?;
        }
    }
    if !journaled.is_empty() {
        fuse.attempt(Pace::Prompt, || journal.write().and_then(|()| time.of(|| journal.sync())))?;
        journaled.into_iter().for_each(|runs| commit_synced(runs, room));
    }
    if let Some(file_system) = at_once {
        fuse.attempt(Pace::Prompt, || time.of(|| file_system.sync()))?;
    }
    for runs in in_place {
        let last = &runs[runs.len() - 1];
        fuse.attempt(Pace::Prompt, || {
            match at_once {
                Some(_) => last.log.mark_synced(last.offsets.end)?,
                None => time.of(|| last.log.sync())?,
            }
            if has_room {
                // This moves the mark below which recovery never cuts. It is true whenever it
                // reaches the disk, so it needs no sync.
                journal.add(last.entry(), &[]);
                journal.write()?;
            }
            Ok(())
        })?;
        commit_synced(runs, room);
    }
    Ok(())
}

fn commit_synced(runs: &[Run], room: &Room) {
    let Run { log, offsets, .. } = &runs[runs.len() - 1];
    log.protected.fetch_max(offsets.end, Release);
    commit(runs, room);
}

fn commit(runs: &[Run], room: &Room) {
    // First, or the producer's next batch could find these counted twice.
    room.settle(bytes(runs));
    let Run { log, offsets, .. } = &runs[runs.len() - 1];
    log.mark_committed(offsets.end, bytes(runs));
}
