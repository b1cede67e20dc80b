//! One log's part of a cut, on its way to becoming that log's restore point.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::backlog::is_backed_up;
use crate::backup::points::is_plain;
use crate::backup::{Backup, Point, Saved, SegmentCopy};
use crate::lifecycle::{InUse, MoveError};
use crate::log::{Log, Segment, Summary};
use crate::partition::{Barrier, Cut, Partition, Topic};
use crate::record::Offset;

/// Copies that no point lists yet.
pub(super) type Fresh = Vec<(SegmentCopy, InUse)>;

pub(super) struct Part {
    pub partition: Arc<Partition>,
    pub is_plain: bool,
    pub fresh: Fresh,
    is_copied: bool,
    point: Point,
    cut_at: Instant,
    barrier: Option<Barrier>,
    /// Whether compaction was let past the cut too soon, so that the copies may not add up to it.
    has_given_way: bool,
}

impl Part {
    /// Rolls the partition.
    pub fn cut(topic: &Topic, partition: Arc<Partition>, fresh: Fresh, backup: &Backup) -> Self {
        let (time, Cut { end_offset, history, barrier }) =
            (backup.core.clock.now(), partition.cut());
        let is_plain = is_plain(backup.saved.lock().point(partition.id), end_offset, &history);
        let point = Point { end_offset, time, history, copies: Vec::new() };
        let (is_copied, cut_at) = (topic.config.copied, Instant::now());
        let barrier = is_copied.then_some(barrier);
        Self { partition, is_plain, fresh, is_copied, point, cut_at, barrier, has_given_way: false }
    }

    /// Whether its topic has been deleted or has opted out, so that no cut needs it.
    pub fn is_given_up(&self, backup: &Backup) -> bool {
        let topic = backup.core.partitions.topic_by_id(self.partition.id.topic);
        !topic.is_ok_and(|it| is_backed_up(&it))
    }

    /// Fails if the part can never be uploaded.
    pub fn topic(&self, backup: &Backup) -> Result<Arc<Topic>, MoveError> {
        self.partition.closed().map_or(Ok(()), |_| Err(MoveError::Closed))?;
        let topic = backup.core.partitions.topic_by_id(self.partition.id.topic).ok();
        let is_as_it_was = |it: &Arc<Topic>| is_backed_up(it) && it.config.copied == self.is_copied;
        topic.filter(is_as_it_was).ok_or(MoveError::Overtaken)
    }

    pub fn give_way_after(&mut self, patience: Duration) {
        self.has_given_way |= self.barrier.take_if(|_| self.cut_at.elapsed() > patience).is_some();
    }

    pub async fn upload(mut self, backup: &Backup) -> (Self, Result<(), MoveError>) {
        let outcome = match self.topic(backup) {
            Ok(topic) if self.is_copied => self.copy(&topic, backup).await,
            Ok(_) => backup.lifecycle.upload_through(&self.partition, self.point.end_offset).await,
            Err(error) => Err(error),
        };
        self.barrier.take_if(|_| outcome.is_ok());
        (self, outcome)
    }

    /// Compaction goes on below the cut meanwhile. The segments of any one moment will do.
    async fn copy(&mut self, topic: &Arc<Topic>, backup: &Backup) -> Result<(), MoveError> {
        'moments: loop {
            let leader = self.partition.leader();
            let kept_start = backup.core.catalog.read().extent(self.partition.id).kept_start();
            let segments = segments_between(&leader.log, kept_start..self.point.end_offset);
            let summaries = Vec::from_iter(segments.iter().map(|it| it.summary()));
            self.fresh.retain(|(copy, _)| summaries.iter().any(|it| copy.is_copy_of(it)));
            let earlier = self.earlier_copies(&backup.saved.lock()).to_vec();
            self.point.copies.clear();

            for (segment, summary) in segments.into_iter().zip(&summaries) {
                let fresh = self.fresh.iter().map(|it| &it.0).find(|it| it.is_copy_of(summary));
                if let Some(&copy) = fresh.or(copy_of(&earlier, summary)) {
                    self.point.copies.push(copy);
                    continue;
                }
                let source = (leader.clone(), segment.clone());
                match backup.lifecycle.copy(topic, &self.partition, source).await {
                    Ok((remote, in_use)) => {
                        let copy = SegmentCopy { segment: remote, rewrite: summary.rewrite };
                        self.point.copies.push(copy);
                        self.fresh.push((copy, in_use));
                    }
                    Err(_) if !leader.log.holds(&segment) => continue 'moments,
                    Err(error) => return Err(error),
                }
            }
            // Compaction may have dropped aborted records, and their markers, since the cut.
            if let Some(compacted) = summaries.iter().rfind(|it| it.rewrite.is_some()) {
                self.point.history.transactions.forget_below(compacted.end_offset);
            }
            return Ok(());
        }
    }

    fn earlier_copies<'a>(&self, saved: &'a Saved) -> &'a [SegmentCopy] {
        let Point { end_offset, history, .. } = &self.point;
        let earlier = saved.point(self.partition.id).filter(|it| it.leads_to(*end_offset, history));
        earlier.map_or(&[], |it| &it.copies)
    }

    /// Once it is uploaded: whether all that its point lists is safe from the sweep. A topic that
    /// has opted out for a moment has given up its earlier copies.
    pub fn stands(&self, saved: &Saved) -> bool {
        let earlier = self.earlier_copies(saved);
        let is_kept = |copy: &SegmentCopy| {
            self.fresh.iter().any(|it| it.0 == *copy)
                || copy_at(earlier, base_of(copy)) == Some(copy)
        };
        let reaches_cut = |last: &SegmentCopy| last.segment.end_offset == self.point.end_offset;
        !self.has_given_way
            && self.point.copies.last().is_none_or(reaches_cut)
            && self.point.copies.iter().all(is_kept)
    }

    /// It must stand.
    pub fn publish(&mut self, saved: &mut Saved) {
        // Later uploads may have taken a plain log's point further already.
        let is_further = |it: &Point| it.copies.is_empty() && it.end_offset > self.point.end_offset;
        if !saved.point(self.partition.id).is_some_and(is_further) {
            saved.points.insert(self.partition.id, Arc::new(std::mem::take(&mut self.point)));
        }
    }
}

/// Those that hold any of `offsets`.
pub(super) fn segments_between(log: &Log, offsets: Range<Offset>) -> Vec<Arc<Segment>> {
    let mut segments =
        if offsets.is_empty() { Vec::new() } else { log.segments_from(offsets.start) };
    segments.retain(|it| it.base_offset < offsets.end);
    segments
}

pub(super) fn copy_of<'a>(copies: &'a [SegmentCopy], summary: &Summary) -> Option<&'a SegmentCopy> {
    copy_at(copies, summary.base_offset).filter(|it| it.is_copy_of(summary))
}

fn copy_at(copies: &[SegmentCopy], base_offset: Offset) -> Option<&SegmentCopy> {
    copies.get(copies.binary_search_by_key(&base_offset, base_of).ok()?)
}

fn base_of(copy: &SegmentCopy) -> Offset {
    copy.segment.object.base_offset
}
