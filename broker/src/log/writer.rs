//! The writer: the one thread at a time that appends to a volume's segments.
//!
//! Appends that queued up for the same log go out in one vectored write, straight from the
//! buffers that their requests arrived in.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::sync::Arc;

use super::checkpoint::Capture;
use super::lanes::Splice;
use super::syncer::Run;
use super::{History, Log, LogId, Segment, Slot};
use crate::disk::{File, Result, StorageError};
use crate::record::{Batch, Offset};

/// A durable log goes to the disk in pieces of this size as they fill. Then a sync in place has little
/// left to wait for, and a checkpoint does not hold up the journal's syncs with a whole lap at once.
const WRITEBACK_BYTES: u64 = 256 << 10;

/// A batch that has its offsets, which must follow those of the log's previous append.
pub(crate) struct Append {
    pub log: Arc<Log>,
    pub batch: Batch,
    pub slot: Slot,
    pub durable: bool,
}

#[derive(Default)]
pub(super) struct Writer {
    /// The logs that changed since they were last captured.
    dirty: BTreeMap<LogId, Arc<Log>>,
    /// Of logs with a new segment below what a capture takes in.
    spliced: Vec<Capture>,
    /// What the syncer must take over.
    pub unsynced: Vec<Run>,
    pub rolled: bool,
}

impl Writer {
    /// Writes appends to one log.
    pub fn append(&mut self, appends: &[Append]) -> Result<()> {
        let same = |a: &Append, b: &Append| {
            Arc::ptr_eq(&a.log, &b.log) && a.slot.segment == b.slot.segment
        };
        for run in appends.chunk_by(same).filter(|run| !run[0].log.is_deleted()) {
            let Append { log, slot, .. } = &run[0];
            let mut segment = log.active();
            if slot.segment > segment.base_offset && segment.summary().size > 0 {
                segment = log.roll();
                self.rolled = true;
            }
            self.write(log, segment, run)?;
        }
        Ok(())
    }

    /// Closes the active segment if it ends `at` this offset and holds anything.
    pub fn roll(&mut self, log: &Arc<Log>, at: Offset) {
        let active = log.active().summary();
        if active.end_offset == at && active.size > 0 && !log.is_deleted() {
            log.roll();
            self.dirty.insert(log.id, log.clone());
        }
    }

    pub fn adopt(&mut self, log: &Arc<Log>, history: History) {
        *log.history.lock() = history;
        self.dirty.insert(log.id, log.clone());
    }

    pub fn splice(&mut self, Splice { log, segment, history, done }: Splice) {
        let base_offset = segment.base_offset;
        let replaced = Some(segment).filter(|_| !log.is_deleted()).and_then(|it| log.splice(it));
        if replaced.is_some() {
            history.into_iter().for_each(|history| *log.history.lock() = history);
            self.spliced.push(Capture::since(log, base_offset));
        }
        _ = done.send(replaced);
    }

    pub fn capture(&mut self) -> Vec<Capture> {
        let dirty = std::mem::take(&mut self.dirty).into_values().map(Capture::of);
        self.spliced.drain(..).chain(dirty).collect()
    }

    fn write(&mut self, log: &Arc<Log>, segment: Arc<Segment>, run: &[Append]) -> Result<()> {
        let before = segment.summary();
        let ends = run.iter().map(|append| append.batch.header.end_offset());
        let mut expected = [before.end_offset].into_iter().chain(ends).zip(run);
        if let Some((offset, _)) =
            expected.find(|(offset, it)| it.batch.header.base_offset != *offset)
        {
            let detail =
                format!("a batch was to go at offset {offset}, and has another; this is a bug");
            return Err(StorageError::damaged(segment.file.path(), detail));
        }
        let file = log.write_to(&segment, run.iter().map(|append| &append.batch))?;

        let mut history = log.history.lock();
        for Append { batch, slot, .. } in run {
            segment.add(&batch.header, history.add(&batch.header, &batch.records, *slot), *slot);
        }
        drop(history);
        let after = segment.summary();
        log.mark_written(after.end_offset);
        self.dirty.entry(log.id).or_insert_with(|| log.clone());
        segment.flush_indexes_if_due()?;

        // Relaxed appends queue behind durable ones, such as a transaction's.
        let is_durable = run.iter().any(|append| append.durable);
        let [from, to] = [before.size, after.size].map(|size| size - size % WRITEBACK_BYTES);
        if is_durable && from < to {
            file.start_writeback(from..to);
        }
        if is_durable || log.committed() < before.end_offset {
            self.unsynced.push(Run {
                log: log.clone(),
                is_durable,
                segment,
                positions: before.size..after.size,
                offsets: before.end_offset..after.end_offset,
                batches: run.iter().map(|append| append.batch.clone()).collect(),
            });
        } else {
            log.mark_committed(after.end_offset, after.size - before.size);
        }
        Ok(())
    }
}

impl Log {
    /// Puts `batches` at the end of a segment's file, unknown to readers so far.
    pub(super) fn write_to<'a>(
        &self,
        segment: &Segment,
        batches: impl Iterator<Item = &'a Batch> + Clone,
    ) -> Result<Arc<dyn File>> {
        let position = segment.summary().size;
        let file = if position == 0 {
            self.files.disk.create_dir_all(&self.dir)?;
            segment.file.open_or_create()?
        } else {
            segment.file.open()?
        };
        let headers = Vec::from_iter(batches.clone().map(|batch| batch.header.encode()));
        let parts = headers.iter().zip(batches).flat_map(|(header, it)| [header, &it.records[..]]);
        let mut parts = Vec::from_iter(parts.filter(|it| !it.is_empty()).map(IoSlice::new));
        file.write_vectored_at(position, &mut parts)?;
        Ok(file)
    }
}
