//! Start-up: brings each log to a state that holds everything ever acknowledged as durable.
//!
//! The journal is written back into the segments; then each log is read from its checkpoint on
//! and cut at the first bad batch. A log that would end below what is known to have been synced
//! is damaged, not torn: it is left as it is and reported.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::checkpoint::{Capture, Checkpointer, Mark, Record};
use super::files::Files;
use super::journal::{Entry, Journal};
use super::walk::{self, Walk};
use super::{Log, LogId, Progress, Segment, Slot, Summary, indexes, salvage};
use crate::clock::UnixMillis;
use crate::disk::{Disk, File, Result, StorageError, if_present};
use crate::record::{HEADER_BYTES, Header, Offset};

/// A log that the catalog places on this volume.
pub(crate) struct Expected {
    pub id: LogId,
    pub topic_name: String,
    /// Everything below is deleted or in the tier, and need not be on the disk.
    pub floor: Offset,
    /// If not, the log may end below the floor without being damaged. It is then of no use.
    pub is_in_sync: bool,
    /// The partition's, unless the catalog may be older than the log.
    pub leader_epoch: Option<i32>,
    pub index_interval_bytes: u64,
    /// How old a record may be that the backup lacks. Only checkpoints keep the times of writes.
    pub unsaved_since: Option<UnixMillis>,
    pub progress: Arc<Progress>,
}

pub(super) fn log_dir(logs_dir: &Path, id: LogId, topic_name: &str) -> PathBuf {
    logs_dir.join(id.topic.to_string()).join(format!("{topic_name}-{}", id.partition))
}

/// The logs that have a directory.
pub(super) fn logs_in(disk: &dyn Disk, logs_dir: &Path) -> Result<BTreeSet<LogId>> {
    let mut logs = BTreeSet::new();
    for (name, topic) in disk.list(logs_dir)?.iter().filter_map(|it| Some((it, it.parse().ok()?))) {
        let names = disk.list(&logs_dir.join(name))?;
        let partitions = names.iter().filter_map(|name| name.rsplit_once('-')?.1.parse().ok());
        logs.extend(partitions.map(|partition| LogId { topic, partition }));
    }
    Ok(logs)
}

pub(super) fn recover(
    files: &Arc<Files>,
    logs_dir: &Path,
    checkpointer: &mut Checkpointer,
    journal: &Journal,
    expected: &[Expected],
    now: UnixMillis,
) -> Result<BTreeMap<LogId, Result<Arc<Log>>>> {
    let entries =
        if checkpointer.state.stopped_cleanly { Vec::new() } else { journal.entries()? };
    let journaled: HashMap<_, _> = entries
        .chunk_by(|a, b| (a.0.log, a.0.life) == (b.0.log, b.0.life))
        .map(|entries| ((entries[0].0.log, entries[0].0.life), entries))
        .collect();

    let (mut logs, mut captures, mut records) =
        (BTreeMap::new(), Vec::new(), vec![Record::Running]);
    for expected in expected {
        let mut mark = checkpointer.state.logs.get(&expected.id).cloned().unwrap_or_default();
        let entries = journaled.get(&(expected.id, mark.life)).copied().unwrap_or_default();
        let synced = mark.synced.max(entries.last().map_or(0, |(last, _)| last.end_offset));
        if !expected.is_in_sync && synced.max(mark.end_offset()) < expected.floor {
            continue;
        }
        let dir = log_dir(logs_dir, expected.id, &expected.topic_name);
        let unneeded = expected.floor.max(mark.compacted_end());
        redo(&*files.disk, &dir, entries, unneeded, mark.end_offset())?;
        mark.synced = synced.max(expected.floor);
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
        logs.insert(expected.id, log);
    }
    // This syncs what was kept before any of it is served, and frees the journal.
    checkpointer.store(captures, records)?;
    Ok(logs)
}

/// Writes one log's journal entries back to its segments, durably.
fn redo(
    disk: &dyn Disk,
    dir: &Path,
    entries: &[(Entry, Bytes)],
    unneeded: Offset,
    checkpointed: Offset,
) -> Result<()> {
    for entries in entries.chunk_by(|a, b| a.0.segment == b.0.segment) {
        let path = Segment::path(dir, &Summary::empty(entries[0].0.segment), "log");
        let mut len = len_if_present(disk, &path)?;
        let mut file = None;
        for (entry, bytes) in entries {
            let end = entry.position + bytes.len() as u64;
            let is_there = entry.end_offset <= checkpointed && end <= len;
            let may_be_gone = entry.end_offset <= unneeded.min(checkpointed);
            // A hole would disguise the loss of what came before.
            if bytes.is_empty() || may_be_gone || is_there || entry.position > len {
                continue;
            }
            let file = match &file {
                Some(file) => file,
                None => {
                    file.insert(disk.create_dir_all(dir).and_then(|()| disk.open_or_create(&path))?)
                }
            };
            file.write_at(entry.position, bytes)?;
            len = len.max(end);
        }
        if let Some(file) = file {
            file.sync()?;
            dir.ancestors().take(3).try_for_each(|dir| disk.sync_dir(dir))?;
        }
    }
    Ok(())
}

fn len_if_present(disk: &dyn Disk, path: &Path) -> Result<u64> {
    if_present(disk.open(path))?.map_or(Ok(0), |file| file.len())
}

pub(super) fn recover_log(
    files: &Arc<Files>,
    dir: PathBuf,
    expected: &Expected,
    mark: Mark,
    now: UnixMillis,
) -> Result<Arc<Log>> {
    let disk = &*files.disk;
    let mut names = if_present(disk.list(&dir))?.unwrap_or_default();
    if salvage::finish(disk, &dir, &names, mark.life)? {
        names = disk.list(&dir)?;
    }
    let stems = BTreeSet::from_iter(names.iter().filter_map(|name| name.strip_suffix(".log")));
    let is_on_disk = |summary: &Summary| stems.contains(&*summary.stem());

    let kept = &mark.kept(expected.floor, is_on_disk)[..];
    kept.iter().try_for_each(|summary| check_length(disk, &dir, summary))?;
    let end_offset = mark.end_offset();
    let start_offset = kept.first().map_or(end_offset, |first| first.base_offset);
    if start_offset > expected.floor {
        let (first, last) = (expected.floor, start_offset - 1);
        let detail =
            format!("offsets {first} to {last} are not here, and not in the catalog's tier");
        return Err(StorageError::damaged(&dir, detail));
    }
    let progress = expected.progress.clone();
    let log =
        Log::new((expected.id, mark.life), dir, files, progress, (kept, end_offset), mark.history);

    let mut torn = Vec::new();
    let mut segment = log.active();
    while is_on_disk(&segment.summary()) {
        let is_undated = segment.summary().size == 0;
        let damage = read_tail(&log, &segment, expected, now)?;
        if let Some(since) = expected.unsaved_since.filter(|_| is_undated) {
            segment.backdate(since);
        }
        torn.extend(damage.map(|damage| (segment.clone(), damage)));
        let summary = segment.summary();
        if summary.size == 0 || !is_on_disk(&Summary::empty(summary.end_offset)) {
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
    let path = Segment::path(dir, summary, "log");
    let len = len_if_present(disk, &path)?;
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
    &Expected { leader_epoch, index_interval_bytes, .. }: &Expected,
    now: UnixMillis,
) -> Result<Option<StorageError>> {
    let (file, known) = (segment.file.open()?, segment.summary());
    let positions = known.size..file.len()?;
    if !positions.is_empty() {
        file.settle(positions.start)?;
    }
    let slot = Slot { segment: segment.base_offset, index_interval_bytes, time: now };
    let mut walk = Walk::new(file.clone(), positions, walk::Expected::BaseOffset(known.end_offset));
    loop {
        match walk.next_checked() {
            Ok(Some((mut header, batch))) => {
                if header.leader_epoch != log.history.lock().last_epoch() {
                    let ceiling =
                        epoch_ceiling(&*file, segment.summary().size, header, leader_epoch)?;
                    header.leader_epoch =
                        log.history.lock().likeliest_epoch(header.leader_epoch, ceiling);
                }
                let abort = log.history.lock().add(&header, &batch[HEADER_BYTES..], slot);
                segment.add(&header, abort, slot);
                segment.flush_indexes_if_due()?;
            }
            Ok(None) => return Ok(None),
            Err(damage @ StorageError::Damaged { .. }) => return Ok(Some(damage)),
            Err(error) => return Err(error),
        }
    }
}

/// For the batch at `position`: the higher epoch of the next two, since either may be the damaged
/// one. The partition's `present` epoch stands in for those that the file lacks.
fn epoch_ceiling(
    file: &dyn File,
    mut position: u64,
    mut header: Header,
    present: Option<i32>,
) -> Result<Option<i32>> {
    let mut highest = i32::MIN;
    for _ in 0..2 {
        position += header.size as u64;
        let is_there = position + HEADER_BYTES as u64 <= file.len()?;
        let next = is_there.then(|| file.read_vec(position, HEADER_BYTES)).transpose()?;
        header = match next.and_then(|it| Header::parse(&it).ok()) {
            Some(next) if next.base_offset == header.end_offset() => next,
            _ => return Ok(present.map(|it| it.max(highest))),
        };
        highest = highest.max(header.leader_epoch);
    }
    Ok(Some(highest))
}

/// Removes what is left of evicted and replaced segments, drafts, and segments that lie beyond a cut.
fn remove_strays(disk: &dyn Disk, log: &Log, names: &[String]) -> Result<()> {
    let kept = BTreeSet::from_iter(log.segments_from(0).iter().map(|it| it.summary().stem()));
    let is_stray = |name: &&String| {
        name.rsplit_once('.').is_some_and(|(stem, extension)| {
            let (offset, id) = stem.split_once('.').unwrap_or((stem, "0"));
            let is_ours = offset.parse::<Offset>().is_ok() && u64::from_str_radix(id, 16).is_ok();
            is_ours
                && (extension == "log" || indexes::EXTENSIONS.contains(&extension))
                && !kept.contains(stem)
        })
    };
    let strays: Vec<_> = names.iter().filter(is_stray).collect();
    strays.iter().try_for_each(|name| disk.remove_file(&log.dir.join(name)))?;
    if strays.is_empty() { Ok(()) } else { disk.sync_dir(&log.dir) }
}
