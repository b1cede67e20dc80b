//! Makes a damaged log whole: with the batches of another copy, or else with gaps in their place.
//!
//! A gap is a segment of one batch without records. So the log stays dense, no read crosses a gap,
//! and a replica that still has the old segment can tell that it differs.
//!
//! The bad bytes are set aside first. The new segments are synced under names that end with the
//! log's next life, the checkpoint begins that life, and recovery puts them into place.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{Mark, Record};
use super::recovery::{Expected, recover_log};
use super::scan::{Finding, Hole, SegmentFile};
use super::stored::{StoredLog, StoredVolume};
use super::summary::Rewrite;
use super::surgery::{Meant, aside_dir};
use super::transactions::Transactions;
use super::{History, Segment, Slot, Summary, Volume, indexes};
use crate::clock::UnixMillis;
use crate::disk::{Disk, File, Pace, Result, if_present, parent};
use crate::record::{Aborted, Batch, Marker, Offset};

const STAGED: &str = "salvaged";
const BLOCK_BYTES: usize = 1 << 20;

pub(super) fn staged_path(path: &Path, life: u32) -> PathBuf {
    path.with_added_extension(format!("{STAGED}-{life:x}"))
}

/// Puts the segments that were staged for this life in place, and removes those of any other.
/// Says whether `dir`, which has these `names`, had either.
pub(super) fn finish(disk: &dyn Disk, dir: &Path, names: &[String], life: u32) -> Result<bool> {
    let names = BTreeSet::from_iter(names.iter().filter(|name| name.contains(STAGED)));
    for staged in names.iter().map(|name| dir.join(name)) {
        let path = staged.with_extension("");
        if staged == staged_path(&path, life) {
            for extension in indexes::EXTENSIONS {
                if_present(disk.remove_file(&path.with_extension(extension)))?;
            }
            // A power cut may keep half of a rename, and so neither name.
            copy(disk, &staged, 0..disk.open(&staged)?.len()?, &path)?;
        }
        disk.remove_file(&staged)?;
    }
    if names.is_empty() { Ok(false) } else { disk.sync_dir(dir).map(|()| true) }
}

/// Durably, and in place of whatever `to` holds.
fn copy(disk: &dyn Disk, from: &Path, positions: Range<u64>, to: &Path) -> Result<()> {
    let (source, target) = (disk.open(from)?, disk.open_or_create(to)?);
    target.set_len(0)?;
    for start in positions.clone().step_by(BLOCK_BYTES) {
        let len = BLOCK_BYTES.min((positions.end - start) as usize);
        target.write_at(start - positions.start, &source.read_vec(start, len)?)?;
    }
    target.sync()?;
    disk.sync_dir(parent(to))
}

impl SegmentFile {
    /// The same segment of another replica.
    pub fn twin_in(&self, log: &StoredLog) -> Self {
        Self { path: Segment::path(&log.dir, &self.summary, "log"), ..self.clone() }
    }

    /// Writes those batches of a copy that fall into `holes`, each at its position. Blocks.
    pub fn mend(
        &self,
        disk: &dyn Disk,
        holes: &[Hole],
        copy: impl IntoIterator<Item = Result<Finding>>,
    ) -> Result<()> {
        let (dir, mut file) = (parent(&self.path), None);
        for finding in copy {
            let Finding::Batch { position, batch: Batch { header, records } } = finding? else {
                continue;
            };
            let hole = holes.get(holes.partition_point(|it| it.offsets.end < header.end_offset()));
            let is_lacking = hole.is_some_and(|it| it.offsets.start <= header.base_offset);
            if !is_lacking || !self.summary.is_of_its_kind(&header) {
                continue;
            }
            let file = match &file {
                Some(file) => file,
                None => {
                    disk.create_dir_durably(dir)?;
                    file.insert(disk.open_or_create(&self.path)?)
                }
            };
            file.write_at(position, &[&header.encode()[..], &records].concat())?;
        }
        file.map_or(Ok(()), |file| file.sync().and_then(|()| disk.sync_dir(dir)))
    }
}

impl Volume {
    pub async fn stored(&self) -> Result<StoredVolume> {
        let (disk, dir) = (self.files.disk.clone(), parent(&self.logs_dir).to_owned());
        self.fuse.run(Pace::Open, move || StoredVolume::read(&*disk, &dir)).await
    }

    /// Opens a log anew, with gaps for its `holes`. Nobody may have used it since it was `stored`.
    /// Replicas that have the same holes and `label` come out the same.
    pub async fn salvage(
        &self,
        expected: Expected,
        stored: Arc<StoredLog>,
        holes: Vec<Hole>,
        label: u64,
        now: UnixMillis,
    ) -> Result<()> {
        let (id, dir) = (expected.id, stored.dir.clone());
        let rewrites = stored.mark.segments.iter().filter_map(|it| it.rewrite);
        let salvage = Salvage {
            disk: self.files.disk.clone(),
            aside_dir: aside_dir(parent(&self.logs_dir), label),
            last_id: rewrites.map(|it| it.id).max().unwrap_or(0) + (label >> 32),
            tail: Slot {
                segment: 0,
                index_interval_bytes: expected.index_interval_bytes,
                time: now,
            },
            life: self.new_life(),
            history: stored.mark.history.clone(),
            segments: Vec::new(),
            log: stored,
        };
        // A want of room for this must not take the volume's other logs with it.
        let mark = self.fuse.run(Pace::Open, move || salvage.stage(&holes)).await?;
        let Mark { segments, history, synced, life } = mark.clone();
        let records = vec![
            Record::Rewound { log: id, life, segments, history },
            Record::Synced { log: id, offset: synced },
        ];
        self.let_go(Meant::Log(id), records).await?;
        let files = self.files.clone();
        let recover = move || Ok(recover_log(&files, dir, &expected, mark, now));
        let log = self.fuse.write(Pace::Open, recover).await?;
        self.logs.lock().insert(id, log.clone());
        // The checkpoint has yet to hear of what lay beyond the damage.
        log.map(|log| self.adopt(log.clone(), log.history()))?;
        self.checkpoint().await
    }
}

struct Salvage {
    disk: Arc<dyn Disk>,
    log: Arc<StoredLog>,
    aside_dir: PathBuf,
    last_id: u64,
    /// For the batches that the checkpoint does not have.
    tail: Slot,
    life: u32,
    history: History,
    segments: Vec<Summary>,
}

/// One of the segments that a damaged one is split into.
struct Part {
    file: Arc<dyn File>,
    summary: Summary,
    unwritten: Vec<u8>,
}

/// Every method blocks.
impl Salvage {
    fn stage(mut self, holes: &[Hole]) -> Result<Mark> {
        let (disk, log) = (self.disk.clone(), self.log.clone());
        let files = log.segments(&*disk)?;
        let is_damaged = |file: &SegmentFile| holes.iter().any(|hole| hole.path == file.path);
        let last_damaged = files.iter().rposition(is_damaged);
        for (index, file) in files.iter().enumerate() {
            if is_damaged(file) || !file.summary.closed && Some(index) < last_damaged {
                self.split(file).inspect_err(|_| {
                    let names = disk.list(&log.dir).unwrap_or_default();
                    _ = finish(&*disk, &log.dir, &names, log.mark.life);
                })?;
            } else if file.summary.size > 0 {
                self.segments.push(file.summary);
            }
        }
        let Self { mut segments, history, life, .. } = self;
        segments.extend(segments.is_empty().then(|| Summary::empty(log.checkpointed())));
        let synced = segments.iter().map(|it| it.end_offset).fold(log.mark.synced, Offset::max);
        Ok(Mark { segments, history, synced, life })
    }

    fn split(&mut self, file: &SegmentFile) -> Result<()> {
        self.disk.create_dir_durably(&self.log.dir)?;
        let (mut part, mut base_offset) = (None, file.offsets.start);
        let (mut seen, mut gaps) = (Transactions::default(), Vec::new());
        let checkpointed = self.log.checkpointed();
        for finding in file.scan(&*self.disk)? {
            let hole = match finding? {
                Finding::Batch { batch, .. } => {
                    let part = match &mut part {
                        Some(part) => part,
                        None => part.insert(self.begin(file, base_offset)?),
                    };
                    self.append(file, part, &batch, &mut seen)?;
                    continue;
                }
                Finding::Hole(hole) if hole.is_torn => break,
                Finding::Hole(hole) => hole,
            };
            part.take().map_or(Ok(()), |part| self.close(part))?;
            self.set_aside(&hole)?;
            let Hole { offsets, may_hide_marker, .. } = hole;
            if may_hide_marker {
                seen.abort_open(offsets.end - 1);
            }
            if offsets.end > checkpointed {
                self.history.producers.allow_skips();
                let aborted =
                    may_hide_marker.then(|| self.history.transactions.abort_open(offsets.end - 1));
                aborted.iter().flatten().for_each(|it| warn_of_unknown_outcome(&self.log, it));
            }
            for start in offsets.clone().step_by(i32::MAX as usize) {
                let end = offsets.end.min(start.saturating_add(i32::MAX.into()));
                let gap = Batch::gap(start..end, self.history.epoch_at(start).unwrap_or(0));
                let mut part = self.begin(file, start)?;
                self.append(file, &mut part, &gap, &mut seen)?;
                self.close(part)?;
            }
            base_offset = offsets.end;
            gaps.push(offsets);
        }
        part.map_or(Ok(()), |part| self.close(part))?;
        if file.summary.rewrite.is_none() {
            self.keep_aborts(file, &gaps, &seen)?;
        }
        self.disk.sync_dir(&self.log.dir)
    }

    /// No part's index can tell of an abort that reaches into a gap, so the history must. The old
    /// index knows which those are. Without it, whatever may have lost its marker counts as aborted.
    fn keep_aborts(
        &mut self,
        file: &SegmentFile,
        gaps: &[Range<Offset>],
        seen: &Transactions,
    ) -> Result<()> {
        let open = &self.log.mark.history.transactions.open;
        let has_ended =
            |it: &Aborted| open.start_of(it.producer_id).is_none_or(|at| at > it.first_offset);
        let indexed = indexes::aborts_of(&self.disk, &self.log.dir, &file.summary)?;
        let aborted = indexed.unwrap_or_else(|| {
            let mut doubtful = seen.spanning(&(0..Offset::MAX));
            doubtful.retain(|it| it.first_offset < file.summary.end_offset && has_ended(it));
            let is_unmarked = |it: &&Aborted| gaps.iter().any(|gap| gap.contains(&it.last_offset));
            doubtful
                .iter()
                .filter(is_unmarked)
                .for_each(|it| warn_of_unknown_outcome(&self.log, it));
            doubtful
        });
        let cut = aborted.into_iter().filter(|it| gaps.iter().any(|gap| it.overlaps(gap)));
        self.history.transactions.remember(cut);
        Ok(())
    }

    fn set_aside(&self, Hole { path, positions, offsets, .. }: &Hole) -> Result<()> {
        if positions.is_empty() {
            return Ok(());
        }
        let dir = self.aside_dir.join(self.log.dir.file_name().unwrap_or_default());
        let name = format!("{:020}-{:020}.damaged", offsets.start, offsets.end - 1);
        self.disk.create_dir_durably(&dir)?;
        copy(&*self.disk, path, positions.clone(), &dir.join(&name))?;
        let (from, to) = (path.display(), dir.join(name));
        tracing::warn!(
            "bytes {} to {} of {from} are set aside as {}",
            positions.start,
            positions.end - 1,
            to.display()
        );
        Ok(())
    }

    fn begin(&mut self, whole: &SegmentFile, base_offset: Offset) -> Result<Part> {
        let mut summary = Summary::empty(base_offset);
        self.last_id += 1;
        let renewed = |old| Rewrite { id: self.last_id, records_end: base_offset, ..old };
        summary.rewrite = whole.summary.rewrite.map(renewed);
        let path = staged_path(&Segment::path(&self.log.dir, &summary, "log"), self.life);
        Ok(Part { file: self.disk.open_or_create(&path)?, summary, unwritten: Vec::new() })
    }

    fn append(
        &mut self,
        SegmentFile { summary: whole, .. }: &SegmentFile,
        part: &mut Part,
        Batch { header, records }: &Batch,
        seen: &mut Transactions,
    ) -> Result<()> {
        let segment = part.summary.base_offset;
        let is_known = whole.size > 0 && header.base_offset < whole.end_offset;
        let slot = Slot { segment, ..if is_known { whole.slot_of(header) } else { self.tail } };
        if header.end_offset() > self.log.checkpointed() {
            self.history.add(header, records, slot);
        }
        let abort = seen.add(header, Marker::of(header, records), segment);
        part.summary.add(header, abort.filter(|_| whole.rewrite.is_none()), slot);
        if let Some(rewrite) = part.summary.rewrite.as_mut().filter(|_| header.record_count > 0) {
            rewrite.records_end = header.end_offset();
        }
        part.unwritten.extend(header.encode());
        part.unwritten.extend_from_slice(records);
        if part.unwritten.len() >= BLOCK_BYTES { part.flush() } else { Ok(()) }
    }

    fn close(&mut self, mut part: Part) -> Result<()> {
        part.flush()?;
        part.file.sync()?;
        let mut summary = part.summary;
        summary.close();
        summary
            .rewrite
            .iter_mut()
            .for_each(|it| it.clean_end = it.clean_end.min(summary.end_offset));
        self.segments.push(summary);
        Ok(())
    }
}

impl Part {
    fn flush(&mut self) -> Result<()> {
        self.file.write_at(self.summary.size - self.unwritten.len() as u64, &self.unwritten)?;
        self.unwritten.clear();
        Ok(())
    }
}

fn warn_of_unknown_outcome(
    log: &StoredLog,
    &Aborted { producer_id, first_offset, last_offset }: &Aborted,
) {
    tracing::warn!(
        log = %log.dir.display(), producer_id, first_offset, last_offset,
        "a transaction may have lost its marker, so these of its records count as aborted"
    );
}
