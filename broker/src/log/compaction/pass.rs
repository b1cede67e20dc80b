//! One pass over a log, in steps that each read a little.
//!
//! It learns the keys of the dirty offsets, and then rewrites the segments from the first on. In
//! that order a record goes before the tombstone or marker that stands for it, so a pass can end
//! after any segment.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::keys::Keys;
use super::plan;
use super::sieve::{Sieve, Verdict};
use super::source::{Source, Sourced};
use crate::clock::{Clock, Random};
use crate::config::TopicConfig;
use crate::disk::Result;
use crate::log::draft::PIECE_BYTES;
use crate::log::summary::Rewrite;
use crate::log::{Log, Piece, Segment, Summary};
use crate::record::{Batch, NO_TIMESTAMP, Offset};

pub(crate) struct Pass {
    log: Arc<Log>,
    config: TopicConfig,
    random: Random,
    last_id: u64,
    /// Those that no group has taken yet.
    segments: Vec<Arc<Segment>>,
    sieve: Sieve,
    source: Source,
    phase: Phase,
}

enum Phase {
    Learning,
    /// Looks whether a segment that is compacted already would change at all.
    Trying {
        segment: Arc<Segment>,
        with_records_before: HashSet<i64>,
    },
    Rewriting {
        outline: Box<Summary>,
        rewrite: Rewrite,
    },
    Done,
}

impl Pass {
    /// `None` unless one is due. Only closed segments that end by `stable_offset` are touched.
    pub fn new(
        log: &Arc<Log>,
        stable_offset: Offset,
        config: &TopicConfig,
        key_bytes: usize,
        random: &Random,
        clock: &dyn Clock,
    ) -> Option<Self> {
        let is_fit = |segment: &Arc<Segment>| {
            let Summary { closed, end_offset, .. } = segment.summary();
            closed && end_offset <= stable_offset && !segment.is_damaged.load(Relaxed)
        };
        let segments = Vec::from_iter(log.segments_from(0).into_iter().take_while(is_fit));
        let (mut summaries, now) = (summaries(&segments), clock.now());
        for it in summaries.iter_mut().filter(|it| it.max_timestamp != NO_TIMESTAMP) {
            it.max_timestamp = clock.translate(it.max_timestamp, it.last_write);
        }
        let dirty = plan::dirty_offsets(&summaries, config, now)?;
        let (source, keys) = (Source::new(log, &segments, dirty.start), Keys::within(key_bytes));
        let sieve = Sieve::new(dirty, keys, config.compaction.delete_retention_ms, now);
        let (log, config, random) = (log.clone(), config.clone(), random.clone());
        let last_id = log.last_rewrite_id();
        Some(Self { log, config, random, last_id, segments, sieve, source, phase: Phase::Learning })
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }

    /// The segment that the last step read.
    pub fn segment(&self) -> Option<&Arc<Segment>> {
        self.source.segment()
    }

    /// Goes on for a while, and may come to the next piece of a new segment. Blocks.
    pub fn step(&mut self) -> Result<Option<Piece>> {
        let (mut batches, mut read_bytes) = (Vec::new(), 0);
        let sieve = &mut self.sieve;
        while read_bytes < PIECE_BYTES {
            let mut count = |batch: &Sourced| read_bytes += batch.header.size;
            match &mut self.phase {
                Phase::Done => break,
                Phase::Learning if self.source.offset >= sieve.dirty.end => {
                    let end = sieve.dirty.end;
                    self.segments.retain(|segment| segment.base_offset < end);
                    self.begin_group();
                    break;
                }
                Phase::Learning => {
                    self.source.next(|batch| sieve.learn(&batch).inspect(|()| count(&batch)))?;
                }
                Phase::Trying { segment, with_records_before } => {
                    let end_offset = segment.summary().end_offset;
                    let changes = self.source.next(|batch| {
                        count(&batch);
                        let (verdict, _) = sieve.sift(&batch)?;
                        Ok(!matches!(ending_at(end_offset, verdict, &batch), Verdict::Kept))
                    })?;
                    match changes {
                        Some(false) => continue,
                        Some(true) => {
                            sieve.with_records = std::mem::take(with_records_before);
                            let group = [segment.clone()];
                            self.begin_rewriting(&group);
                        }
                        None => self.begin_group(),
                    }
                    break;
                }
                Phase::Rewriting { outline, rewrite } => {
                    let taken = self.source.next(|batch| {
                        count(&batch);
                        let (verdict, horizon) = sieve.sift(&batch)?;
                        rewrite.horizon = rewrite.horizon.into_iter().chain(horizon).min();
                        let Sourced { header, records, .. } = batch;
                        Ok(match ending_at(outline.end_offset, verdict, &batch) {
                            Verdict::Kept => {
                                Some(Batch { header, records: Bytes::copy_from_slice(records) })
                            }
                            Verdict::Changed(changed) => Some(changed),
                            Verdict::Dropped => None,
                        })
                    })?;
                    let Some(kept) = taken else { break };
                    if let Some(batch) = kept.as_ref().filter(|it| it.header.record_count > 0) {
                        rewrite.records_end = batch.header.end_offset();
                    }
                    batches.extend(kept);
                }
            }
        }
        Ok(self.piece_of(batches))
    }

    fn piece_of(&mut self, batches: Vec<Batch>) -> Option<Piece> {
        let Phase::Rewriting { outline, rewrite } = &mut self.phase else { return None };
        outline.rewrite = Some(*rewrite);
        let piece = (!batches.is_empty()).then(|| Piece { outline: **outline, batches })?;
        if piece.is_last() {
            self.begin_group();
        }
        Some(piece)
    }

    fn begin_group(&mut self) {
        let len = plan::group_len(&summaries(&self.segments), &self.config);
        let group = Vec::from_iter(self.segments.drain(..len));
        let may_stay = |Summary { rewrite, end_offset, .. }| {
            rewrite.is_some_and(|it: Rewrite| {
                it.clean_end == end_offset.min(self.sieve.dirty.end) && !it.is_due(self.sieve.now)
            })
        };
        match &group[..] {
            [] => self.phase = Phase::Done,
            [only] if may_stay(only.summary()) => {
                self.source = Source::new(&self.log, &group, only.base_offset);
                let with_records_before = self.sieve.with_records.clone();
                self.phase = Phase::Trying { segment: only.clone(), with_records_before };
            }
            _ => self.begin_rewriting(&group),
        }
    }

    /// `group` must not be empty.
    fn begin_rewriting(&mut self, group: &[Arc<Segment>]) {
        let [first, last] = [0, group.len() - 1].map(|index| group[index].summary());
        let mut outline = Summary::empty(first.base_offset);
        outline.end_offset = last.end_offset;
        (outline.first_write, outline.last_write) = (first.first_write, last.last_write);
        outline.index_interval_bytes = self.config.index_interval_bytes;
        self.last_id += 1 + (self.random.u64() >> 32);
        let rewrite = Rewrite {
            id: self.last_id,
            clean_end: last.end_offset.min(self.sieve.dirty.end),
            records_end: first.base_offset,
            horizon: None,
        };
        self.source = Source::new(&self.log, group, first.base_offset);
        self.phase = Phase::Rewriting { outline: outline.into(), rewrite };
    }
}

/// A segment keeps its last batch, if need be without records, so that every offset in it has a
/// batch at or after it. A marker is never emptied, since some clients could not read that.
fn ending_at(end_offset: Offset, verdict: Verdict, Sourced { header, .. }: &Sourced) -> Verdict {
    match verdict {
        Verdict::Dropped if header.end_offset() < end_offset => Verdict::Dropped,
        Verdict::Dropped if header.is_control() || header.record_count == 0 => Verdict::Kept,
        Verdict::Dropped => Verdict::Changed(header.emptied()),
        other => other,
    }
}

fn summaries(segments: &[Arc<Segment>]) -> Vec<Summary> {
    segments.iter().map(|segment| segment.summary()).collect()
}
