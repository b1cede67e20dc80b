//! Checks what a consumer is given.

use std::collections::BTreeSet;
use std::ops::Range;

use super::log::{Content, Entry, Safety};
use super::{LogId, Model, Moment, Offset, WriteId, flips};
use crate::broker::simulation::notes::{Breach, Event, add, fail, trace};

pub struct Fetched {
    pub asked: Moment,
    pub from: Offset,
    pub log_start: Offset,
    pub high_watermark: Offset,
    pub batches: Vec<Batch>,
    /// For `read_committed`: each aborted transaction's first offset and producer.
    pub aborted: Option<BTreeSet<(Offset, i64)>>,
}

pub struct Batch {
    pub end: Offset,
    pub leader_epoch: i32,
    pub producer_id: i64,
    pub is_transactional: bool,
    /// With `None` for a marker.
    pub records: Vec<(Offset, Option<WriteId>)>,
}

impl Model {
    /// Returns the offset from which to go on.
    pub fn fetched(&mut self, log: LogId, mut fetched: Fetched) -> Offset {
        let Fetched { asked, from, log_start, high_watermark, .. } = fetched;
        trace!(
            "model: {} spans {log_start}..{high_watermark}, and gave {from}..{:?}; aborted: {:?}",
            self.logs[log],
            fetched.batches.last().map_or(from, |last| last.end),
            fetched.aborted
        );
        self.starts_at(log, log_start, asked);
        let mut beyond = self.logs[log].entries.range(high_watermark..);
        if let Some((offset, entry)) = beyond.find(|(_, it)| self.must_show(it, asked)) {
            let name = &self.logs[log];
            fail(Breach::Lost, format!("{name} ends at {high_watermark}; {offset} had {entry:?}"));
        }

        let (mut next, mut aborting) = (from, BTreeSet::new());
        for batch in &fetched.batches {
            let begun = fetched
                .aborted
                .iter_mut()
                .flat_map(|it| it.extract_if(..(batch.end, i64::MIN), |_| true));
            aborting.extend(begun.map(|(_, producer_id)| producer_id));
            for &(offset, write) in batch.records.iter().filter(|(offset, _)| *offset >= from) {
                self.check_gap(log, next..offset, asked);
                self.read(log, offset, write.map_or(Content::Marker, Content::Record), batch);
                match write {
                    None => _ = aborting.remove(&batch.producer_id),
                    Some(write) if fetched.aborted.is_some() => {
                        let is_skipped =
                            batch.is_transactional && aborting.contains(&batch.producer_id);
                        self.read_committed(write, is_skipped);
                    }
                    Some(_) => {}
                }
                next = offset + 1;
            }
            self.check_gap(log, next..batch.end, asked);
            next = batch.end;
        }
        next
    }

    pub fn starts_at(&mut self, log: LogId, start: Offset, asked: Moment) {
        let name = &self.logs[log];
        let (deleted_below, since) = name.deleted_below;
        if since < asked && start < deleted_below {
            fail(Breach::Resurrected, format!("{name} starts at {start}, not {deleted_below}"));
        }
        let gone = name.excused_below..start.max(name.excused_below);
        gone.clone().for_each(|offset| self.out_of_range(log, offset, asked));
        if gone.end > name.deleted_below.0.max(gone.start) {
            add(Event::RecordsDeletedByPolicy, 1);
        }
        self.logs[log].excused_below = gone.end;
    }

    pub fn out_of_range(&self, log: LogId, offset: Offset, asked: Moment) {
        let name = &self.logs[log];
        if let Some(entry) = name.entries.get(&offset).filter(|it| self.must_show(it, asked))
            && !self.may_be_deleted(log, offset, entry)
        {
            fail(Breach::Deleted, format!("{name} no longer has offset {offset}: {entry:?}"));
        }
    }

    fn must_show(&self, entry: &Entry, asked: Moment) -> bool {
        entry.since < asked && entry.safety > Safety::OnLeader && self.holds(entry)
    }

    fn check_gap(&self, log: LogId, gap: Range<Offset>, asked: Moment) {
        let name = &self.logs[log];
        if gap.end < gap.start {
            return fail(
                Breach::Reordered,
                format!("{name} goes back from {} to {}", gap.start, gap.end),
            );
        }
        if name.topic.tombstone_ms.is_none() && !gap.is_empty() {
            return fail(Breach::Lost, format!("{name} has a gap at {gap:?}"));
        }
        for (&offset, entry) in name.entries.range(gap).filter(|it| self.must_show(it.1, asked)) {
            if !self.may_be_compacted(log, (offset, entry), |_| true) {
                fail(Breach::Deleted, format!("{name} was compacted over {offset}: {entry:?}"));
            }
        }
    }

    fn read(&mut self, log: LogId, offset: Offset, content: Content, batch: &Batch) {
        add(Event::CheckedRecord, 1);
        if matches!(content, Content::Record(write) if self.writes[write].record.log != log) {
            return fail(Breach::Garbled, format!("{} has another's {content:?}", self.logs[log]));
        }
        self.learn(log, offset, content, self.full_safety(log, content));
        // Where an unsynced record is lost, consumers can tell by the epoch. No CRC covers that.
        let (name, epoch) = (&mut self.logs[log], batch.leader_epoch);
        let first = *name.ever_read.entry((offset, epoch)).or_insert(content);
        if first != content && flips() == 0 {
            let detail =
                format!("{name} at {offset} had {first:?}, then {content:?}, in epoch {epoch}");
            fail(Breach::OffsetReused, detail);
        }
    }
}
