//! Start-up: brings each log to a state that holds everything ever acknowledged as durable.
//!
//! The journal is written back into the segments; then each log is read from its checkpoint on
//! and cut at the first bad batch. A log that would end below what is known to have been synced
//! is damaged, not torn: it is left as it is and reported.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Capture, Checkpointer, Mark, Record};
use super::files::Files;
use super::journal::Journal;
use super::walk::{self, Walk};
use super::{Log, LogId, Progress, Segment, Summary};
use crate::clock::UnixMillis;
use crate::disk::{Disk, Result, StorageError, if_present, parent};
use crate::record::Offset;

/// A log that the catalog places on this volume.
pub(crate) struct Expected {
    pub id: LogId,
    pub topic_name: String,
    /// Everything below is deleted or in the tier, and need not be on the disk.
    pub floor: Offset,
    pub index_interval_bytes: u64,
    pub progress: Arc<Progress>,
}

pub(super) fn log_dir(logs_dir: &Path, id: LogId, topic_name: &str) -> PathBuf {
    logs_dir.join(id.topic.to_string()).join(format!("{topic_name}-{}", id.partition))
}

pub(super) fn recover(
    files: &Arc<Files>,
    logs_dir: &Path,
    checkpointer: &mut Checkpointer,
    journal: &Journal,
    expected: &[Expected],
    now: UnixMillis,
) -> Result<Vec<Result<Arc<Log>>>> {
    let journaled = if checkpointer.state.stopped_cleanly {
        HashMap::new()
    } else {
        redo(files, logs_dir, journal, expected)?
    };

    let (mut logs, mut captures, mut records) = (Vec::new(), Vec::new(), vec![Record::Running]);
    for expected in expected {
        let mut mark = checkpointer.state.logs.get(&expected.id).cloned().unwrap_or_default();
        let synced = mark.synced.max(journaled.get(&expected.id).copied().unwrap_or(0));
        mark.synced = synced.max(expected.floor);
        let dir = log_dir(logs_dir, expected.id, &expected.topic_name);
        let log = recover_log(files, dir, expected, mark, now);
        match &log {
            Ok(log) if log.written() > log.checkpointed() => {
                captures.push(Capture::of(log.clone()))
            }
            Ok(_) => {}
            Err(StorageError::Damaged { .. }) => {
                records.push(Record::Synced { log: expected.id, offset: synced });
            }
            Err(error) => return Err(error.clone()),
        }
        logs.push(log);
    }
    // This syncs what was kept before any of it is served, and frees the journal.
    checkpointer.store(captures, records)?;
    Ok(logs)
}

/// Restores the bytes that the journal holds, and returns how far it vouches for each log.
fn redo(
    files: &Arc<Files>,
    logs_dir: &Path,
    journal: &Journal,
    expected: &[Expected],
) -> Result<HashMap<LogId, Offset>> {
    let expected: HashMap<_, _> = expected.iter().map(|log| (log.id, log)).collect();
    let mut synced = HashMap::new();
    let mut segments = BTreeMap::new();
    journal.replay(|entry, bytes| {
        let Some(log) = expected.get(&entry.log).filter(|log| entry.end_offset > log.floor) else {
            return Ok(());
        };
        let reached = synced.entry(log.id).or_insert(0);
        *reached = entry.end_offset.max(*reached);
        if bytes.is_empty() {
            return Ok(());
        }
        let segment = segments.entry((log.id, entry.segment)).or_insert_with(|| {
            let dir = log_dir(logs_dir, log.id, &log.topic_name);
            files.lazy(Segment::path(&dir, entry.segment, "log"))
        });
        let file = match if_present(segment.open())? {
            Some(file) => file,
            None => {
                files.disk.create_dir_all(parent(segment.path()))?;
                segment.open_or_create()?
            }
        };
        let holds_it = file.read_vec(entry.position, bytes.len()).is_ok_and(|held| held == bytes);
        if holds_it { Ok(()) } else { file.write_at(entry.position, bytes) }
    })?;
    for segment in segments.values() {
        segment.open()?.sync()?;
        segment.path().ancestors().skip(1).take(3).try_for_each(|dir| files.disk.sync_dir(dir))?;
    }
    Ok(synced)
}

fn recover_log(
    files: &Arc<Files>,
    dir: PathBuf,
    expected: &Expected,
    mark: Mark,
    now: UnixMillis,
) -> Result<Arc<Log>> {
    let disk = &*files.disk;
    let names = if_present(disk.list(&dir))?.unwrap_or_default();
    let on_disk: BTreeSet<Offset> =
        names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect();

    // Removals are not synced, so a power cut may undo some and keep later ones.
    let was_removed = |it: &Summary| {
        it.size > 0 && it.end_offset <= expected.floor && !on_disk.contains(&it.base_offset)
    };
    let kept = mark.segments.rsplit(was_removed).next().unwrap_or_default();
    kept.iter().try_for_each(|summary| check_length(disk, &dir, summary))?;
    let end_offset = mark.segments.last().map_or(0, |last| last.end_offset);
    let progress = expected.progress.clone();
    let log = Log::new(expected.id, dir, files, progress, (kept, end_offset), mark.history);

    let mut torn = Vec::new();
    let mut segment = log.active();
    while on_disk.contains(&segment.base_offset) {
        let damage = read_tail(&log, &segment, expected.index_interval_bytes, now)?;
        torn.extend(damage.map(|damage| (segment.clone(), damage)));
        let summary = segment.summary();
        if summary.size == 0 || !on_disk.contains(&summary.end_offset) {
            break;
        }
        segment = log.roll();
    }

    let end_offset = segment.summary().end_offset;
    if end_offset < mark.synced {
        let lost = format!("offsets {end_offset} to {} were synced", mark.synced - 1);
        return Err(match torn.pop() {
            Some((_, StorageError::Damaged { path, detail })) => {
                StorageError::damaged(&path, format!("{detail}; {lost}"))
            }
            _ => StorageError::damaged(segment.file.path(), format!("{lost} and are missing")),
        });
    }
    for (segment, damage) in torn {
        tracing::warn!("cutting a torn tail that was never synced: {damage}");
        let file = segment.file.open()?;
        file.set_len(segment.summary().size)?;
        file.sync()?;
    }
    remove_strays(disk, &log, &names)?;
    if segment.base_offset < end_offset && end_offset <= expected.floor {
        // It was closed and uploaded as it is, so it must not grow again.
        log.roll();
    }
    log.mark_written(end_offset);
    log.mark_committed(end_offset, 0);
    Ok(log)
}

fn check_length(disk: &dyn Disk, dir: &Path, summary: &Summary) -> Result<()> {
    let path = Segment::path(dir, summary.base_offset, "log");
    let len = if_present(disk.open(&path))?.map_or(Ok(0), |file| file.len())?;
    if len >= summary.size {
        return Ok(());
    }
    let (size, first, last) = (summary.size, summary.base_offset, summary.end_offset - 1);
    let detail = format!("it has {len} of the {size} bytes synced, offsets {first} to {last}");
    Err(StorageError::damaged(&path, detail))
}

/// Takes in the good batches after those that `segment` knows, and returns what stopped them.
fn read_tail(
    log: &Log,
    segment: &Segment,
    index_interval_bytes: u64,
    now: UnixMillis,
) -> Result<Option<StorageError>> {
    let (file, known) = (segment.file.open()?, segment.summary());
    let positions = known.size..file.len()?;
    let mut walk = Walk::new(file, positions, walk::Expected::BaseOffset(known.end_offset));
    loop {
        match walk.next_checked() {
            Ok(Some((header, _))) => {
                segment.add(&header, index_interval_bytes, now);
                log.history.lock().add(&header, now);
                segment.flush_indexes_if_due()?;
            }
            Ok(None) => return Ok(None),
            Err(damage @ StorageError::Damaged { .. }) => return Ok(Some(damage)),
            Err(error) => return Err(error),
        }
    }
}

/// Removes what is left of evicted segments, and segments that lie beyond a cut.
fn remove_strays(disk: &dyn Disk, log: &Log, names: &[String]) -> Result<()> {
    let kept = log.start_offset()..=log.active().base_offset;
    let is_stray = |name: &&String| {
        matches!(name.split_once('.'), Some((offset, "log" | "index" | "timeindex"))
            if offset.parse().is_ok_and(|offset: Offset| !kept.contains(&offset)))
    };
    let strays: Vec<_> = names.iter().filter(is_stray).collect();
    strays.iter().try_for_each(|name| disk.remove_file(&log.dir.join(name)))?;
    if strays.is_empty() { Ok(()) } else { disk.sync_dir(&log.dir) }
}
