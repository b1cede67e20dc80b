//! The writer: the one thread at a time that appends to a volume's segments.
//!
//! Appends that queued up for the same log go out in one vectored write, straight from the
//! buffers that their requests arrived in.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::sync::Arc;

use super::checkpoint::Capture;
use super::syncer::Run;
use super::{Layout, Log, LogId, Segment};
use crate::clock::UnixMillis;
use crate::disk::Result;
use crate::record::{Batch, Offset};

/// A batch that has its offsets, which must follow those of the log's previous append.
pub(crate) struct Append {
    pub log: Arc<Log>,
    pub batch: Batch,
    pub layout: Layout,
    pub durable: bool,
    pub now: UnixMillis,
}

#[derive(Default)]
pub(super) struct Writer {
    /// The logs that changed since they were last captured.
    dirty: BTreeMap<LogId, Arc<Log>>,
    /// What the syncer must take over.
    pub unsynced: Vec<Run>,
    pub rolled: bool,
}

impl Writer {
    /// Writes appends to one log.
    pub fn append(&mut self, mut appends: &[Append]) -> Result<()> {
        while let Some(Append { log, batch, layout, now, .. }) = appends.first() {
            if log.is_deleted() {
                break;
            }
            let mut segment = log.active();
            if segment.summary().must_roll_before(&batch.header, layout, *now) {
                segment = log.roll();
                self.rolled = true;
            }
            let (run, rest) = appends.split_at(1 + fitting_after_first(&segment, appends));
            self.write(log, segment, run)?;
            appends = rest;
        }
        Ok(())
    }

    /// Closes the active segment if it still starts at `base_offset` and holds anything.
    pub fn roll(&mut self, log: &Arc<Log>, base_offset: Offset) {
        let active = log.active().summary();
        if active.base_offset == base_offset && active.size > 0 {
            log.roll();
            self.dirty.insert(log.id, log.clone());
        }
    }

    pub fn capture(&mut self) -> Vec<Capture> {
        std::mem::take(&mut self.dirty).into_values().map(Capture::of).collect()
    }

    fn write(&mut self, log: &Arc<Log>, segment: Arc<Segment>, run: &[Append]) -> Result<()> {
        let before = segment.summary();
        let file = if before.size == 0 {
            log.files.disk.create_dir_all(&log.dir)?;
            segment.file.open_or_create()?
        } else {
            segment.file.open()?
        };
        let headers: Vec<_> = run.iter().map(|append| append.batch.header.encode()).collect();
        let mut parts: Vec<_> = (headers.iter().zip(run))
            .flat_map(|(header, append)| {
                [IoSlice::new(header), IoSlice::new(&append.batch.records)]
            })
            .collect();
        file.write_vectored_at(before.size, &mut parts)?;

        let mut history = log.history.lock();
        for Append { batch, layout, now, .. } in run {
            segment.add(&batch.header, layout.index_interval_bytes, *now);
            history.add(&batch.header, *now);
        }
        drop(history);
        let after = segment.summary();
        log.mark_written(after.end_offset);
        self.dirty.entry(log.id).or_insert_with(|| log.clone());
        segment.flush_indexes_if_due()?;

        // Just after a topic turns relaxed, its appends still queue behind the durable ones.
        if run.iter().any(|append| append.durable) || log.committed() < before.end_offset {
            self.unsynced.push(Run {
                log: log.clone(),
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

/// How many of `appends` fit in `segment` once the first is in it.
fn fitting_after_first(segment: &Segment, appends: &[Append]) -> usize {
    let mut summary = segment.summary();
    let fits = |pair: &&[Append]| {
        let (taken, next) = (&pair[0], &pair[1]);
        summary.add(&taken.batch.header, taken.layout.index_interval_bytes, taken.now);
        !summary.must_roll_before(&next.batch.header, &next.layout, next.now)
    };
    appends.windows(2).take_while(fits).count()
}
