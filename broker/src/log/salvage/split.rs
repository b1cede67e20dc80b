//! Splits damaged segments around their holes, and carries over what those knew of transactions.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{BLOCK_BYTES, copy, finish, staged_path};
use crate::disk::{Disk, File, Result};
use crate::log::checkpoint::Mark;
use crate::log::transactions::Transactions;
use crate::log::{
    Finding, History, Hole, Rewrite, Segment, SegmentFile, Slot, StoredLog, Summary, indexes,
};
use crate::record::{Aborted, Batch, Marker, Offset};

pub(super) struct Salvage {
    pub disk: Arc<dyn Disk>,
    pub log: Arc<StoredLog>,
    pub aside_dir: PathBuf,
    pub last_id: u64,
    /// For the batches that the checkpoint does not have.
    pub tail: Slot,
    pub life: u32,
    pub history: History,
    pub segments: Vec<Summary>,
}

/// One of the segments that a damaged one is split into.
struct Part {
    file: Arc<dyn File>,
    summary: Summary,
    unwritten: Vec<u8>,
}

/// Every method blocks.
impl Salvage {
    pub fn stage(mut self, holes: &[Hole]) -> Result<Mark> {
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
